"""The state that the gate view displays, for one camera or for all cameras."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q, QuerySet
from django.utils import timezone

from recognition.entries import decisions, visits
from recognition.models import Camera, Entry, Feed, Match, PlateList, Registration, Worker

MAX_WATCH_ALERTS, MAX_ABREAST_VEHICLES, MAX_EARLIER_ENTRIES = 12, 4, 5


@dataclass(frozen=True)
class Arrival:
    """A vehicle's card. Its methods query on demand, so that an unchanged poll skips them."""

    entry: Entry
    is_at_gate: bool

    def get_registrations(self) -> QuerySet[Registration]:
        return Registration.objects.filter(key=self.entry.key)

    def find_similar_visits(self) -> list[Entry]:
        return visits.find_similar_open_visits(self.entry)


@dataclass(frozen=True)
class GateStatus:
    arrivals: list[Arrival]  # the latest live passage, and those abreast of it
    earlier_entries: list[Entry]
    watch_matches: list[Match]  # unacknowledged, newest first
    has_workers: bool
    feed_failures: list[tuple[str, str, datetime | None]]


def get_watch_alerts(camera: Camera | None = None, extra_entry_id: int = 0) -> list[Match]:
    """Returns the newest unacknowledged watch matches at `camera`, and those of entry `extra_entry_id` at any."""
    matches = Match.objects.filter_unacknowledged().filter(plate_list__kind=PlateList.Kind.WATCH)
    if camera:
        matches = matches.filter(Q(entry__camera=camera) | Q(entry=extra_entry_id))
    return list(matches.select_related("plate_list", "entry__camera", "entry__best").order_by("-id")[:MAX_WATCH_ALERTS])


def get_gate_status(camera: Camera | None, extra_entry_id: int = 0) -> GateStatus:
    """Returns the status of `camera`, or of all cameras if it is None."""
    entries = Entry.objects.filter(camera=camera) if camera else Entry.objects.all()
    live_times = entries.filter(live_at__isnull=False).order_by("-live_at").values_list("pk", "live_at")
    latest = list(live_times[:MAX_ABREAST_VEHICLES])
    current_ids = [pk for pk, live_at in latest if live_at == latest[0][1]]
    earlier = entries.filter_passages().filter(at__lte=timezone.now()).order_newest_first()
    earlier_ids = [*earlier.exclude(pk__in=current_ids).values_list("pk", flat=True)[:MAX_EARLIER_ENTRIES]]
    rows = Entry.objects.prefetch_row_data().in_bulk(current_ids + earlier_ids)
    return GateStatus(
        arrivals=[Arrival(rows[pk], decisions.is_at_gate(rows[pk])) for pk in sorted(current_ids) if pk in rows],
        earlier_entries=[rows[pk] for pk in earlier_ids if pk in rows],
        watch_matches=get_watch_alerts(camera, extra_entry_id),
        has_workers=Worker.objects.filter_alive().exists(),
        feed_failures=Feed.objects.list_failures(camera),
    )
