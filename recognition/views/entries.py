"""An entry's page, and the forms that amend an entry."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.entries import manual_entries, observations, visits
from recognition.models import Entry, Observation, Registration, Verdict
from recognition.models.vehicle_labels import COLOUR_LABELS, VEHICLE_TYPE_LABELS
from recognition.views.gate import GateForm, PlateField

MAX_ENTRY_PHOTOS = 24
MERGE_CANDIDATE_COUNT, MAX_MERGE_CANDIDATE_GAP = 3, timedelta(hours=1)  # on each side in time
MAX_ID = 10**18


class CorrectionForm(forms.Form):
    text = PlateField()


class NoteForm(forms.Form):
    note = forms.CharField(label=_("Note"), max_length=200)


class VehicleForm(forms.Form):
    vehicle_type = forms.ChoiceField(label=_("Type"), required=False, choices=[("", "?"), *VEHICLE_TYPE_LABELS.items()])
    colour = forms.ChoiceField(label=_("Colour"), required=False, choices=[("", "?"), *COLOUR_LABELS.items()])

    @classmethod
    def from_entry(cls, entry: Entry) -> "VehicleForm":
        return cls(initial={"vehicle_type": entry.vehicle_type, "colour": entry.vehicle_colour}, auto_id=False)


class MoveForm(GateForm):
    is_foreground = forms.BooleanField(label=_("It was at the gate, not in the background"), required=False)


class DecisionForm(forms.Form):
    outcome = forms.ChoiceField(choices=Entry.Decision.choices[:2])
    expected_key = forms.CharField(required=False)


class MergeForm(forms.Form):
    other_pk = forms.IntegerField(min_value=1, max_value=MAX_ID)


class SplitForm(forms.Form):
    reading_id = forms.IntegerField(min_value=1, max_value=MAX_ID)


class UndoForm(forms.Form):
    observation_id = forms.IntegerField(min_value=1, max_value=MAX_ID)


# By URL segment. Each function takes the entry's id, the user, and the form's fields.
AMENDMENTS: dict[str, tuple[type[forms.Form], Callable[..., Entry]]] = {
    "note": (NoteForm, observations.add_note),
    "vehicle": (VehicleForm, observations.correct_vehicle),
    "move": (MoveForm, observations.move_entry),
    "decide": (DecisionForm, observations.decide_entry),
    "merge": (MergeForm, observations.merge_entries),
    "split": (SplitForm, observations.split_entry),
    "reopen": (forms.Form, observations.reopen_visit),
    "withdraw": (forms.Form, observations.withdraw_typed_plate),
    "undo": (UndoForm, observations.undo_observation),
}


def _list_merge_candidates(entry: Entry) -> list[Entry]:
    span = entry.at - MAX_MERGE_CANDIDATE_GAP, entry.at + MAX_MERGE_CANDIDATE_GAP
    nearby = Entry.objects.exclude_dismissed().filter(camera=entry.camera_id, at__range=span).exclude(pk=entry.pk)
    earlier = nearby.filter(at__lte=entry.at).order_newest_first().prefetch_row_data()[:MERGE_CANDIDATE_COUNT]
    later = nearby.filter(at__gt=entry.at).order_by("at", "id").prefetch_row_data()[:MERGE_CANDIDATE_COUNT]
    return [*reversed(earlier), *later]


@require_permission(Permission.VIEW_HISTORY)
def show_entry(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    entry = get_object_or_404(Entry.objects.prefetch_row_data(), pk=pk)
    readings = entry.readings.select_related("photo", "verdict").order_by("-at", "-id")
    verdicts = Verdict.objects.filter(photo__readings__entry=entry).select_related("by").order_by("at").distinct()
    boxes = {(reading.photo_id, reading.subject_box) for reading in readings.exclude(verdict=None)}
    position = {"camera": entry.camera.name, "is_foreground": entry.is_foreground}
    position["direction"] = "" if entry.direction == entry.camera.direction else entry.direction
    context = {
        "entry": entry,
        "readings": readings[:MAX_ENTRY_PHOTOS],
        "photo_count": readings.count(),
        "verdicts": [verdict for verdict in verdicts if (verdict.photo_id, tuple(verdict.box)) in boxes],
        "registrations": Registration.objects.filter(key=entry.key),
        "observations": observations.list_observations(entry).exclude(kind=Observation.Kind.DEPARTURE).exclude(by=None),
        "similar_visits": visits.find_similar_open_visits(entry),
        "merge_candidates": _list_merge_candidates(entry) if Permission.REVIEW in request.user.permissions else [],
        "forms": {"note": NoteForm(), "vehicle": VehicleForm.from_entry(entry), "move": MoveForm(initial=position)},
        "next_url": "",
    }
    return render(request, "history/entry.html", context)


def _redirect_back(request: AuthenticatedRequest, entry: Entry) -> HttpResponse:
    """Redirects to the local address in `next`, or else to `entry`."""
    next_url = request.POST.get("next") or request.GET.get("next", "")
    is_local = next_url.startswith("/") and url_has_allowed_host_and_scheme(next_url, allowed_hosts=None)
    return redirect(next_url if is_local else entry)


def _apply_form(request: AuthenticatedRequest, entry: Entry, form: forms.Form, function: Callable[..., Entry]) -> Any:
    """Returns the amended entry, or None after adding the error to `form`."""
    try:
        return function(entry.pk, user=request.user, **form.cleaned_data) if form.is_valid() else None
    except ValidationError as error:
        form.add_error(None, error)
        return None


@require_POST
@require_permission(Permission.OPERATE_GATE)
def amend_entry(request: AuthenticatedRequest, pk: int, action: str) -> HttpResponse:
    if action in {"merge", "split"} and Permission.REVIEW not in request.user.permissions:
        raise PermissionDenied
    entry, (form_class, function) = get_object_or_404(Entry, pk=pk), AMENDMENTS[action]
    amended = _apply_form(request, entry, form := form_class(request.POST), function)
    for errors in form.errors.values():
        messages.error(request, " ".join(map(str, errors)))
    return _redirect_back(request, amended or entry)


@require_permission(Permission.OPERATE_GATE)
def correct_entry(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    entry = get_object_or_404(Entry, pk=pk)
    form = CorrectionForm(request.POST or None, initial={"text": entry.text})
    if corrected := _apply_form(request, entry, form, manual_entries.correct_plate):
        return _redirect_back(request, corrected)
    return render(request, "gate/correction.html", {"entry": entry, "form": form})
