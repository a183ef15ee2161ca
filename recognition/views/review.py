"""The review queue, as single items or as a grid."""

from datetime import timedelta
from http import HTTPStatus
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.models import User
from recognition.accounts.roles import Permission, require_permission
from recognition.entries import observations, review_queue
from recognition.models import Entry, Observation, Reading, Verdict
from recognition.models.photo import Purpose
from recognition.review import verdicts
from recognition.views.entries import VehicleForm
from recognition.views.gate import parse_ids

BATCH_SIZE = 6
GRID_SIZE = 24
MAX_UNDO_DEPTH, MAX_UNDO_AGE = 50, timedelta(hours=12)
GRID_BATCH_SESSION_KEY = "grid_verdicts"  # [reading id, verdict id] for the last confirmed batch


class VerdictForm(forms.Form):
    outcome = forms.ChoiceField(choices=[*Verdict.Outcome.choices, ("undo", "")])
    text = forms.CharField(required=False, max_length=40)
    seen = forms.IntegerField(required=False)


def _serialise_item(reading: Reading) -> dict[str, Any]:
    entry = reading.entry
    context = {"reading": reading, "characters": review_queue.mark_disputed_characters(reading)}
    html = render_to_string("review/_item.html", context | {"vehicle_form": entry and VehicleForm.from_entry(entry)})
    candidates = [text for text, _confidence in reading.candidates]
    item = {"id": reading.pk, "seen": reading.verdict_id, "text": reading.text, "candidates": candidates, "html": html}
    return item | {"url": (entry or reading.photo).get_absolute_url()}


def _list_undoable_verdicts(user: User) -> list[dict[str, int]]:
    """Returns the user's latest verdicts, oldest first, so that a reload keeps the undo stack."""
    latest = Verdict.objects.filter(by=user).order_by("-id").values_list("reading", "pk", "at")[:MAX_UNDO_DEPTH]
    min_time = timezone.now() - MAX_UNDO_AGE
    return [{"id": reading_id, "seen": pk} for reading_id, pk, at in reversed(latest) if reading_id and at > min_time]


@require_permission(Permission.REVIEW)
def show_review_queue(request: AuthenticatedRequest, pk: int | None = None) -> HttpResponse:
    """If `pk` is given, that reading is the first item, whether or not it is queued."""
    first = [get_object_or_404(Reading, pk=pk, photo__purpose=Purpose.GATE)] if pk else []
    remaining = review_queue.reserve_readings(
        request.user, BATCH_SIZE, review_queue.get_pending_readings().exclude(pk=pk or 0)
    )
    batch = {
        "items": [*map(_serialise_item, first + remaining)],
        "waiting": review_queue.get_pending_readings().count(),
        "undoable": _list_undoable_verdicts(request.user),
        "return_after": pk if "return" in request.GET else None,
    }
    return render(request, "review/review.html", {"batch": batch})


@require_POST
@require_permission(Permission.REVIEW)
def fetch_review_batch(request: AuthenticatedRequest) -> JsonResponse:
    readings = review_queue.get_pending_readings().exclude(
        pk__in=parse_ids(request.POST.get("have", "").split(",")[:5000])
    )
    return JsonResponse(
        {
            "items": [*map(_serialise_item, review_queue.reserve_readings(request.user, BATCH_SIZE, readings))],
            "waiting": review_queue.get_pending_readings().count(),
        }
    )


@require_POST
@require_permission(Permission.REVIEW)
def submit_verdict(request: AuthenticatedRequest, pk: int) -> JsonResponse:
    """Records or undoes a verdict. Returns 400 for invalid input, and 409 if the form's `seen` is stale."""
    form = VerdictForm(request.POST)
    try:
        if not form.is_valid():
            raise ValidationError(form.errors.as_text())
        outcome, text, expected_verdict_id = (form.cleaned_data[name] for name in form.fields)
        if outcome == "undo":
            reading = verdicts.undo_verdict(pk, request.user, expected_verdict_id)
        else:
            reading = verdicts.submit_verdict(pk, outcome, text, request.user, expected_verdict_id)
    except Reading.DoesNotExist:
        raise Http404 from None
    except ValidationError as error:
        return JsonResponse({"problem": " ".join(error.messages)}, status=HTTPStatus.BAD_REQUEST)
    except verdicts.VerdictConflictError as conflict:
        return JsonResponse(
            {"problem": str(conflict), "item": _serialise_item(conflict.reading)}, status=HTTPStatus.CONFLICT
        )
    return JsonResponse({"item": _serialise_item(reading), "waiting": review_queue.get_pending_readings().count()})


@require_POST
@require_permission(Permission.REVIEW)
def correct_vehicle(request: AuthenticatedRequest, pk: int) -> JsonResponse:
    """Corrects the vehicle of the reading's entry, or with `undo` undoes the user's latest such correction."""
    entry, form = get_object_or_404(Entry, readings=pk), VehicleForm(request.POST)
    try:
        if "undo" in request.POST:
            own = observations.list_observations(entry).filter(kind=Observation.Kind.VEHICLE, by=request.user)
            observation_id = own.filter(undone_at=None).values_list("pk", flat=True).last()
            observations.undo_observation(entry.pk, observation_id or 0, request.user)
        elif form.is_valid():
            observations.correct_vehicle(entry.pk, user=request.user, **form.cleaned_data)
        else:
            raise ValidationError(form.errors.as_text())
    except ValidationError as error:
        return JsonResponse({"problem": " ".join(error.messages)}, status=HTTPStatus.BAD_REQUEST)
    return JsonResponse({"item": _serialise_item(Reading.objects.get(pk=pk))})


def _confirm_grid_batch(request: AuthenticatedRequest) -> None:
    batch = []
    for pk in parse_ids(request.POST.getlist("reading")[:GRID_SIZE]):
        text = request.POST.get(f"text-{pk}", "")
        try:
            reading = verdicts.submit_verdict(pk, Verdict.Outcome.PLATE, text, request.user, expected_verdict_id=None)
            batch.append([pk, reading.verdict_id])
        except ValidationError as error:
            messages.error(request, " ".join(error.messages))
        except (verdicts.VerdictConflictError, Reading.DoesNotExist) as conflict:
            messages.error(request, f"{text[:40]}: {conflict}")
    if batch:
        request.session[GRID_BATCH_SESSION_KEY] = batch
    messages.success(request, _("Confirmed: %s.") % len(batch))


def _undo_grid_batch(request: AuthenticatedRequest) -> None:
    undone_count = 0
    for pk, verdict_id in request.session.pop(GRID_BATCH_SESSION_KEY, []):
        try:
            verdicts.undo_verdict(pk, request.user, verdict_id)
            undone_count += 1
        except (verdicts.VerdictConflictError, Reading.DoesNotExist) as conflict:
            messages.error(request, str(conflict))
    messages.success(request, _("Undone: %s.") % undone_count)


@require_permission(Permission.REVIEW)
def review_in_grid(request: AuthenticatedRequest) -> HttpResponse:
    if request.method == "POST":
        (_undo_grid_batch if "undo" in request.POST else _confirm_grid_batch)(request)
        return redirect("review-grid")
    pending = review_queue.get_pending_readings()
    readings = review_queue.reserve_readings(request.user, GRID_SIZE, pending.exclude(model_text=""))
    context = {
        "items": [(reading, review_queue.mark_disputed_characters(reading)) for reading in readings],
        "pending_count": pending.count(),
        "undoable_count": len(request.session.get(GRID_BATCH_SESSION_KEY, [])),
    }
    return render(request, "review/grid.html", context)
