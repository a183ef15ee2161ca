"""The guard's pages: the gate view, its alerts, and manual entries."""

from datetime import datetime

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.engine.image import MAX_PHOTO_BYTES
from recognition.entries import gate_status, manual_entries
from recognition.entries.search import IsoDateTimeField
from recognition.models import Camera, Entry, Match
from recognition.plate_text import parse_plate_text
from recognition.register import matching
from recognition.web.polling import render_polling_page


def parse_ids(values: list[str]) -> list[int]:
    """Returns the decimal strings in `values` as integers, truncated to 18 digits. Ignores other strings."""
    return [int(value[:18]) for value in values if value.isdecimal()]


def get_row_state(entry: Entry) -> tuple[object, ...]:
    """Returns the mutable values that an entry's row or card displays, for the polling fingerprint."""
    names = "pk", "text", "state", "best_id", "paired_at", "inside", "direction", "decision", "reason", "note"
    vehicle = entry.vehicle_type, entry.vehicle_colour, entry.has_type_mismatch, entry.is_foreground, entry.camera.name
    return *(getattr(entry, name) for name in names), *vehicle, [match.pk for match in entry.current_matches]


def _select_camera(request: AuthenticatedRequest, cameras: list[Camera]) -> Camera | None:
    """Returns the camera with the id `gate` or the name `camera`. Rewrites the query to the id, which never changes."""
    query = request.GET.copy()
    name, ids = query.pop("camera", [""])[-1], parse_ids(query.getlist("gate"))
    camera = next((item for item in cameras if item.pk in ids or (not ids and item.name == name)), None)
    if camera:
        query["gate"] = str(camera.pk)
        request.GET = query  # type: ignore[assignment]
    return camera


def _acknowledge_posted_alerts(request: AuthenticatedRequest) -> None:
    if match_ids := parse_ids(request.POST.getlist("match")):
        matching.acknowledge_matches(Match.objects.filter(pk__in=match_ids), request.user)


@require_permission(Permission.OPERATE_GATE)
def show_gate(request: AuthenticatedRequest) -> HttpResponse:
    _acknowledge_posted_alerts(request)
    cameras = list(Camera.objects.all())
    camera = _select_camera(request, cameras)
    is_unknown = not camera and bool(request.GET.get("gate") or request.GET.get("camera"))
    typed_id = max(parse_ids(request.GET.getlist("typed")), default=0)
    status = None if is_unknown else gate_status.get_gate_status(camera, typed_id)
    state = status and (
        str(camera),
        [(get_row_state(arrival.entry), arrival.is_at_gate) for arrival in status.arrivals],
        [*map(get_row_state, status.earlier_entries)],
        [match.pk for match in status.watch_matches],
        status.has_workers,
        status.feed_failures,
    )
    gate_url = reverse("gate", query={"gate": camera.pk} if camera else {})
    context = {
        "cameras": cameras,
        "camera": camera,
        "status": status,
        "next_url": gate_url,
        "max_bytes": MAX_PHOTO_BYTES,
    }
    return render_polling_page(request, "gate/gate.html", "gate/_status.html", context, state)


@require_permission(Permission.OPERATE_GATE)
def show_alerts(request: AuthenticatedRequest) -> HttpResponse:
    """The watch alerts of all gates, for pages other than the gate view."""
    _acknowledge_posted_alerts(request)
    matches, template = gate_status.get_watch_alerts(), "gate/_alerts.html"
    return render_polling_page(request, template, template, {"matches": matches}, [match.pk for match in matches])


class PlateField(forms.CharField):
    widget = forms.TextInput({"autofocus": True, "autocomplete": "off", "class": "plate-input"})

    def __init__(self) -> None:
        super().__init__(label=_("Plate"), max_length=40)

    def clean(self, value: object) -> str:
        return parse_plate_text(super().clean(value))


class GateForm(forms.Form):
    camera = forms.ModelChoiceField(
        Camera.objects.all(), label=_("Gate"), to_field_name="name", empty_label=_("Choose one")
    )
    direction = forms.ChoiceField(
        label=_("Direction"), required=False, choices=[("", _("As the gate")), *Camera.Direction.choices[:2]]
    )


class ManualEntryForm(GateForm):
    field_order = ["text"]
    text = PlateField()
    at = IsoDateTimeField(label=_("Time"), required=False, help_text=_("Only if the vehicle passed earlier."))
    note = forms.CharField(label=_("Note"), required=False, max_length=200)

    def clean_at(self) -> datetime:
        return manual_entries.validate_passage_time(self.cleaned_data["at"])


@require_permission(Permission.OPERATE_GATE)
def create_manual_entry(request: AuthenticatedRequest) -> HttpResponse:
    default_camera = manual_entries.ensure_default_camera()
    viewed_camera = _select_camera(request, list(Camera.objects.all()))
    initial_camera = default_camera or viewed_camera
    form = ManualEntryForm(request.POST or None, initial={"camera": initial_camera and initial_camera.name})
    similar_entries, answers = [], parse_ids(request.POST.getlist("same_as"))  # 0 means another vehicle
    if form.is_valid() and not answers:
        similar_entries = manual_entries.find_similar_entries(
            *(form.cleaned_data[name] for name in ("camera", "text", "at"))
        )
    if form.is_valid() and not similar_entries:
        try:
            entry = manual_entries.create_entry(user=request.user, same_as=max(answers, default=0), **form.cleaned_data)
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(
                request, _("The entry is saved: %(plate)s, %(gate)s.") % {"plate": entry, "gate": entry.camera}
            )
            query = (
                {"gate": viewed_camera.pk, "typed": entry.pk} if viewed_camera else {}
            )  # shows its alert at any gate
            return redirect(reverse("gate", query=query))
    return render(request, "gate/manual_entry.html", {"form": form, "similar_entries": similar_entries})
