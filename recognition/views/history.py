"""Entry search, the plate page, exports and the daily register."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from recognition.accounts import audit
from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.models import User
from recognition.accounts.roles import Permission, require_permission
from recognition.entries import audited_search
from recognition.entries.search import EntrySearchForm, NameChoiceField, get_day_start
from recognition.models import Camera, Entry, Registration
from recognition.plate_text import compute_plate_key, parse_plate_text
from recognition.register import matching

MAX_PRINTED_ENTRIES = 10_000


def _build_search_context(search: EntrySearchForm, user: User) -> dict[str, Any]:
    return {"search": search, "page": audited_search.search_entries(search, user) if search.is_valid() else None}


@require_permission(Permission.VIEW_HISTORY)
def search_history(request: AuthenticatedRequest) -> HttpResponse:
    template = "history/_results.html" if request.htmx else "history/search.html"
    search = EntrySearchForm(request.GET)
    is_filtered = any(request.GET.get(name) for name in search.fields if name not in {"plate", "before"})
    return render(request, template, {**_build_search_context(search, request.user), "is_filtered": is_filtered})


@require_permission(Permission.REVIEW)
def export_history(request: AuthenticatedRequest, extension: str) -> HttpResponseBase:
    search = EntrySearchForm(request.GET)
    history_redirect = redirect(f"{reverse('history')}?{request.GET.urlencode()}")
    if not search.is_valid():
        return history_redirect
    try:
        return audited_search.export_entries(search, extension, request.user)
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
        return history_redirect


@require_permission(Permission.VIEW_HISTORY)
def show_plate(request: AuthenticatedRequest, typed: str) -> HttpResponse:
    try:
        text = parse_plate_text(typed)
    except ValidationError:
        raise Http404 from None
    context = {
        "text": text,
        "registrations": Registration.objects.filter(key=compute_plate_key(text)),
        "listings": matching.get_active_listings(compute_plate_key(text)),
        **_build_search_context(
            EntrySearchForm({"plate": text, "match": "exact", "before": request.GET.get("before")}), request.user
        ),
    }
    return render(request, "history/plate.html", context)


class DayForm(forms.Form):
    day = forms.DateField(
        label=gettext_lazy("Day"), widget=forms.DateInput({"type": "date"}), input_formats=["%Y-%m-%d"]
    )
    camera = NameChoiceField(Camera.objects.all(), gettext_lazy("Gate"))

    def clean_day(self) -> Any:
        if not 1970 <= self.cleaned_data["day"].year < 9999:
            raise ValidationError(self.fields["day"].error_messages["invalid"])
        return self.cleaned_data["day"]


@require_permission(Permission.VIEW_HISTORY)
def show_daily_register(request: AuthenticatedRequest) -> HttpResponse:
    form = DayForm({"day": timezone.localdate().isoformat(), **request.GET.dict()})
    rows: list[tuple[Entry, str]] = []
    if form.is_valid():
        day, camera = form.cleaned_data["day"], form.cleaned_data["camera"]
        entries = Entry.objects.filter_passages().filter(
            at__gte=get_day_start(day), at__lt=get_day_start(day + timedelta(days=1))
        )
        entries = entries.filter(camera=camera) if camera else entries
        if entries.count() > MAX_PRINTED_ENTRIES:
            form.add_error(
                None, _("That is over %s entries. Choose one gate, or export the day.") % f"{MAX_PRINTED_ENTRIES:,}"
            )
        else:
            audit.record_action(
                request.user, audit.Action.EXPORT, f"Daily register: {audit.format_fields(form.cleaned_data)}"
            )
            owners: dict[str, list[str]] = {}
            for key, owner in Registration.objects.filter(key__in=entries.values("key")).values_list("key", "owner"):
                owners.setdefault(key, []).append(owner)
            ordered_entries = entries.order_by("at", "id").prefetch_related("camera")
            rows = [(entry, " / ".join(filter(None, owners.get(entry.key, [])))) for entry in ordered_entries]
    return render(request, "history/daily.html", {"form": form, "rows": rows})
