"""Entry search. The history page, the API and the exports share these filters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import CharField, Lookup, Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from recognition.engine.regions import get_countries
from recognition.models import Camera, Entry, PlateList, SeenPlate
from recognition.models.entry import EntryQuerySet
from recognition.models.vehicle_labels import COLOUR_LABELS, VEHICLE_TYPE_LABELS
from recognition.plate_text import compute_plate_key, fold_confusable_characters, normalise_plate_text
from recognition.register import matching

PAGE_SIZE = 50
MAX_LOOKUP_KEYS = 600  # with more matching keys, scanning entries in time order fills a page faster
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


@CharField.register_lookup
class LikeLookup(Lookup):
    lookup_name = "like"

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        left, left_values = self.process_lhs(compiler, connection)
        right, right_values = self.process_rhs(compiler, connection)
        return f"{left} LIKE {right}", (*left_values, *right_values)


def build_like_pattern(query: str) -> str:
    """Converts `query` to a LIKE pattern: a substring match, or a whole-key match if it contains * or ?."""
    return re.sub(r"\*+", "%", query).replace("?", "_") if re.search(r"[*?]", query) else f"%{query}%"


def get_day_start(day: date) -> datetime:
    """Returns midnight of `day` in the site's time zone."""
    return timezone.make_aware(datetime.combine(day, time()))


def _build_cursor_filter(at: datetime, pk: int) -> Q:
    """Matches the entries that sort before (`at`, `pk`)."""
    return Q(at__lte=at) & (Q(at__lt=at) | Q(id__lt=pk))


def _build_choices(values: Any) -> list[tuple[str, str]]:
    return [("", str(_("Any"))), *((value, value) for value in dict.fromkeys(values) if value)]


class CaseInsensitiveChoiceField(forms.ChoiceField):
    def to_python(self, value: Any) -> Any:
        return next((key for key, _label in self.choices if key.lower() == str(value).lower()), value or "")  # type: ignore[union-attr,misc]


class NameChoiceField(forms.ModelChoiceField):  # type: ignore[type-arg]
    """An optional model choice, matched by `name` without regard to case."""

    def __init__(self, queryset: Any, label: Any) -> None:
        super().__init__(queryset, label=label, to_field_name="name", required=False, empty_label=_("Any"))

    def to_python(self, value: Any) -> Any:
        matching_rows = (instance for instance in self.queryset if instance.name.casefold() == value.casefold())  # type: ignore[union-attr]
        return (next(matching_rows, None) if value else None) or super().to_python(value)


class IsoDateTimeField(forms.DateTimeField):
    """A date or a datetime, in ISO format only, because 01/02 is ambiguous."""

    widget = forms.DateTimeInput({"type": "datetime-local"}, "%Y-%m-%dT%H:%M")
    input_formats = ["%Y-%m-%dT%H:%M"]
    default_error_messages = {"invalid": _("Give a date as 2027-01-31, or a time as 2027-01-31T14:30.")}

    def to_python(self, value: Any) -> datetime | None:
        parsed: datetime | None = super().to_python(value)
        if parsed and not 1970 <= parsed.year < 9999:
            raise ValidationError(self.error_messages["invalid"], code="invalid")
        return parsed


class ExclusiveEndField(IsoDateTimeField):
    """Converts an inclusive end to an exclusive one, at the input's precision: a day, a minute or a microsecond."""

    def clean(self, value: Any) -> datetime | None:
        until: datetime | None = super().clean(value)
        raw_value = (value or "").strip()
        step = (
            timedelta(days=1)
            if len(raw_value) <= 10
            else timedelta(minutes=1)
            if len(raw_value) <= 16
            else _MICROSECOND
        )
        return until + step if until else None


class DateAndTimeWidget(forms.MultiWidget):
    """A date input with an optional time input. A datetime-local input cannot submit a date alone."""

    def __init__(self) -> None:
        time_of_day = forms.TimeInput({"type": "time", "aria-label": _("Time of day, if it matters")})
        super().__init__({"": forms.DateInput({"type": "date"}), "time": time_of_day})

    def decompress(self, value: Any) -> list[str]:
        return (value or "").split("T", 1)

    def id_for_label(self, id_: str) -> str:
        return f"{id_}_0"

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        day, time_of_day = super().value_from_datadict(data, files, name)
        return f"{day or ''}T{time_of_day}" if time_of_day else day


@dataclass(frozen=True)
class SearchPage:
    entries: list[Entry]
    next_cursor: str | None  # the `before` of the next page
    is_near: bool


class EntrySearchForm(forms.Form):
    plate = forms.CharField(label=_("Plate"), required=False, max_length=40)
    match = CaseInsensitiveChoiceField(
        label=_("Match"),
        required=False,
        choices=[("", _("Best")), ("exact", _("Whole plate")), ("part", _("Any part")), ("near", _("Look-alikes too"))],
    )
    since = IsoDateTimeField(label=_("From"), required=False, widget=DateAndTimeWidget)
    until = ExclusiveEndField(label=_("To"), required=False, widget=DateAndTimeWidget)
    camera = NameChoiceField(Camera.objects.all(), _("Gate"))
    direction = CaseInsensitiveChoiceField(
        label=_("Direction"), required=False, choices=[("", _("Any")), *Camera.Direction.choices]
    )
    ownership = CaseInsensitiveChoiceField(
        label=_("Ownership"),
        required=False,
        choices=lambda: _build_choices(
            form.ownership for country in get_countries().values() for form in country.formats
        ),
    )
    region = CaseInsensitiveChoiceField(
        label=_("Region"),
        required=False,
        choices=lambda: _build_choices(area for country in get_countries().values() for area in country.areas.values()),
    )
    list = NameChoiceField(PlateList.objects.all(), _("List"))
    state = CaseInsensitiveChoiceField(
        label=_("Review state"), required=False, choices=[("", _("Any")), *Entry.State.choices]
    )
    vehicle_type = CaseInsensitiveChoiceField(
        label=_("Vehicle type"), required=False, choices=[("", _("Any")), *VEHICLE_TYPE_LABELS.items()]
    )
    vehicle_colour = CaseInsensitiveChoiceField(
        label=_("Colour"), required=False, choices=[("", _("Any")), *COLOUR_LABELS.items()]
    )
    inside = CaseInsensitiveChoiceField(
        label=_("Visit"), required=False, choices=[("", _("Any")), ("true", _("Still inside"))]
    )
    before = forms.RegexField(r"^\d{1,17}-\d{1,18}$", required=False, widget=forms.HiddenInput)

    def clean_plate(self) -> str:
        query = normalise_plate_text(self.cleaned_data["plate"])
        if not re.fullmatch(r"[0-9A-Z*?]*", query):
            raise ValidationError(_("Search with letters and digits. ? stands for one character and * for any number."))
        return compute_plate_key(query)

    def clean_match(self) -> str:
        if self.cleaned_data["match"] == "exact" and self.cleaned_data.get("plate") == "":
            raise ValidationError(_("Give the whole plate to look for."))
        return self.cleaned_data["match"]

    def _filter_entries(self) -> EntryQuerySet:
        filters = self.cleaned_data
        names = "camera", "direction", "ownership", "region", "state", "vehicle_type", "vehicle_colour"
        conditions = {name: filters[name] for name in names}
        conditions |= {"inside": bool(filters["inside"]), "at__gte": filters["since"], "at__lt": filters["until"]}
        entries = Entry.objects.all() if filters["state"] else Entry.objects.exclude_dismissed()
        entries = entries.filter(**{name: value for name, value in conditions.items() if value})
        if filters["list"]:
            keys = matching.build_list_keys_query(filters["list"])
            entries = entries.filter(key__in=_fetch_keys_within_limit(keys) or keys)
        return entries.order_newest_first()

    def find_entries(self) -> tuple[EntryQuerySet, bool]:
        """Returns (entries, is_near). By default, near matches are returned only if there is no literal match."""
        entries, query, match = self._filter_entries(), self.cleaned_data["plate"], self.cleaned_data["match"]
        if not query or match == "exact":
            return entries.filter(key=query) if query else entries, False
        literal_filter = Q(key__like=build_like_pattern(query))
        similar_keys = SeenPlate.objects.filter(
            shape__like=build_like_pattern(fold_confusable_characters(query))
        ).values_list("key", flat=True)
        # A superset of the literal matches, so one scan serves both.
        if (lookup_keys := _fetch_keys_within_limit(similar_keys)) is not None:
            near_matches = entries.filter(key__in=lookup_keys)
            literal_matches = entries.filter(
                key__in=[*SeenPlate.objects.filter(literal_filter, key__in=lookup_keys).values_list("key", flat=True)]
            )
        else:
            near_matches = entries.filter(key__in=similar_keys)
            lookup_keys = _fetch_keys_within_limit(
                SeenPlate.objects.filter(literal_filter).values_list("key", flat=True)
            )
            literal_matches = entries.filter(literal_filter if lookup_keys is None else Q(key__in=lookup_keys))
        # For LIMIT 1 in time order, Postgres would scan the time index instead of the key index.
        first = (literal_matches if lookup_keys is None else literal_matches.order_by("key")).values_list("pk")[:1]
        if match == "near" or (not match and not first):
            return near_matches, True
        return literal_matches, False

    def get_page(self) -> SearchPage:
        entries, is_near = self.find_entries()
        if before := self.cleaned_data["before"]:
            microseconds, pk = map(int, before.split("-"))
            entries = entries.filter(_build_cursor_filter(_EPOCH + microseconds * _MICROSECOND, pk))
        rows = [*entries.prefetch_row_data()[: PAGE_SIZE + 1]]
        last = rows[PAGE_SIZE - 1] if len(rows) > PAGE_SIZE else None
        next_cursor = f"{(last.at - _EPOCH) // _MICROSECOND}-{last.pk}" if last else None
        return SearchPage(rows[:PAGE_SIZE], next_cursor, is_near and bool(rows))


def _fetch_keys_within_limit(keys: Any) -> list[str] | None:
    """Evaluates the query `keys`. Returns None if it has more than MAX_LOOKUP_KEYS rows."""
    fetched_keys = list(keys[: MAX_LOOKUP_KEYS + 1])
    return fetched_keys if len(fetched_keys) <= MAX_LOOKUP_KEYS else None


def iter_entry_values(entries: EntryQuerySet, *fields: str) -> Iterator[tuple[Any, ...]]:
    """Yields `fields` of every entry, newest first, in constant memory and without a long transaction."""
    rows = entries.order_newest_first().values_list("at", "id", *fields)
    batch = list(rows[:2000])
    while batch:
        yield from (row[2:] for row in batch)
        batch = list(rows.filter(_build_cursor_filter(*batch[-1][:2]))[:2000])
