"""The grid, which verifies a screenful of suggested labels at once."""

import json
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache

from annotation.formats.records import PLATE, BoxLabel, DatasetError
from annotation.labels import batch_verification, leases, ranking, suggestions, usefulness, work_queue
from annotation.labels.operations import OperationConflictError
from annotation.labels.serializers import ContentSerializer, parse_payload, serialise_content
from annotation.models import get_training_photos
from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.models import Photo
from recognition.models.vehicle_labels import COLOUR_LABELS, VEHICLE_TYPE_LABELS
from recognition.photos import thumbnails
from recognition.views.gate import parse_ids

TILE_COUNT = 14  # two rows of seven fit a 1366 x 768 screen
MAX_PASSED_PHOTOS = 5000
# Session keys: the ids of the photos that the grid has moved past, and the (id, revision) pairs of the last batch.
PASSED_KEY, LAST_BATCH_KEY = "grid_passed", "grid_last_batch"


def _get_crop_url(photo: Photo, plate: BoxLabel) -> str:
    """Prefers a reading's stored crop, because a close-up decodes the original."""
    if reading := next((item for item in photo.readings.all() if item.plate == plate.box), None):
        return reverse("picture", args=[photo.pk, thumbnails.get_crop_name(reading)])
    return f"{reverse('annotate', args=[photo.pk])}close-up/{'-'.join(map(str, plate.box.round_edges()))}/"


def _describe_vehicle(vehicle: BoxLabel) -> str:
    names = COLOUR_LABELS.get(vehicle.vehicle_colour), VEHICLE_TYPE_LABELS.get(vehicle.vehicle_type)
    return " ".join(map(str, filter(None, names))).capitalize()


def _build_tile(photo: Photo) -> dict[str, Any]:
    """A suggestion that is unsure, disputed or without a plate is often wrong, so it starts unchecked."""
    annotation, rank = getattr(photo, "annotation", None), getattr(photo, "rank", None)
    content = suggestions.build_initial_content(annotation, suggestions.get_suggestions(photo))
    plates = {key: box_label for key, box_label in content.boxes_by_id.items() if box_label.kind == PLATE}
    return {
        "photo": photo,
        "content": json.dumps(serialise_content(content)),
        "box_labels": content.box_labels,
        "plates": [(key, plate.text, _get_crop_url(photo, plate)) for key, plate in plates.items()],
        "vehicles": ", ".join(filter(None, map(_describe_vehicle, content.box_labels))),
        "reason": rank.get_reason_display() if rank and not annotation else "",
        "is_checked": bool(annotation or (rank and rank.priority < usefulness.NO_PLATE_PRIORITY)),
    }


def _verify_batch(request: AuthenticatedRequest) -> None:
    checked_ids, batch = parse_ids(request.POST.getlist("verify"))[:TILE_COUNT], []
    passed_ids = set(parse_ids(request.POST.getlist("photo"))[:TILE_COUNT])
    for photo in get_training_photos().filter(pk__in=checked_ids, status=Photo.Status.DONE).order_by("pk"):
        prefix = f"text-{photo.pk}-"
        texts = {
            name.removeprefix(prefix): text for name, text in request.POST.dict().items() if name.startswith(prefix)
        }
        try:
            seen = parse_payload(ContentSerializer, request.POST.get(f"content-{photo.pk}", ""), photo)
            if revision := batch_verification.verify_photo(photo, seen, texts, request.user):
                batch.append((photo.pk, revision))
        except (DatasetError, OperationConflictError) as error:
            passed_ids.discard(photo.pk)
            cause = str(error) or _("Somebody else has changed it.")
            messages.error(request, _("%(name)s was not verified. %(cause)s") % {"name": photo.name, "cause": cause})
    request.session[PASSED_KEY] = [*request.session.get(PASSED_KEY, []), *passed_ids][-MAX_PASSED_PHOTOS:]
    if batch:  # a repeated request verifies nothing, and must not replace the batch to undo
        request.session[LAST_BATCH_KEY] = batch


def _undo_batch(request: AuthenticatedRequest) -> None:
    revisions = dict(request.session.pop(LAST_BATCH_KEY, []))
    for photo in get_training_photos().filter(pk__in=revisions):
        if not batch_verification.revert_verification(photo, revisions[photo.pk], request.user):
            messages.error(request, _("%s has been changed since, and stays as it is.") % photo.name)
    request.session[PASSED_KEY] = [pk for pk in request.session.get(PASSED_KEY, []) if pk not in revisions]


@never_cache
@require_permission(Permission.ANNOTATE)
def show_grid(request: AuthenticatedRequest) -> HttpResponse:
    """The query parameter `next` continues past the photos already shown. Without it, the grid starts again."""
    if request.method == "POST":
        (_undo_batch if "undo" in request.POST else _verify_batch)(request)
        return redirect(reverse("annotation-grid", query=request.GET.dict() | {"next": 1}))
    if "next" not in request.GET:
        request.session[PASSED_KEY] = []
    ranking.refresh_small_ranking()
    form = work_queue.QueueFilterForm(request.GET)
    queue = work_queue.get_queue_photos(**form.get_filters())
    remaining = queue.filter(status=Photo.Status.DONE).exclude(pk__in=request.session.get(PASSED_KEY, []))
    photo_ids = leases.lease_next_photos(request.user, remaining, TILE_COUNT)
    photos = (
        Photo.objects.select_related("annotation", "rank")
        .prefetch_related("readings", "annotation__labels")
        .in_bulk(photo_ids)
    )
    context = {
        "form": form,
        "tiles": [_build_tile(photos[pk]) for pk in photo_ids if pk in photos],
        "queue_count": queue.count(),
        "last_batch_count": len(request.session.get(LAST_BATCH_KEY, [])),
    }
    return render(request, "annotation/grid.html", context)
