"""The annotation queue, the editor page, and copying a photo from review."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django.views.decorators.csrf import ensure_csrf_cookie
from django.views.decorators.http import require_POST

from annotation.formats.records import MAX_BOXES_PER_PHOTO
from annotation.labels import editing, leases, ranking, work_queue
from annotation.labels.serializers import MAX_OPERATIONS_PER_REQUEST
from annotation.models import CLASS_LABELS, Dataset, State, get_training_photos
from annotation.views.labels import get_owner_key
from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.engine.reader import MAX_CHARACTERS
from recognition.models import Photo
from recognition.models.photo import Purpose
from recognition.models.vehicle_labels import COLOUR_LABELS, VEHICLE_TYPE_LABELS

PAGE_SIZE = 24
NEIGHBOUR_COUNT = 1000  # photo ids before and after the current one; more than one session needs


def resolve_dataset(key: str) -> Dataset | None:
    """Returns the dataset with id `key`, or None (all training photos) if `key` is not a number. Raises Http404."""
    return get_object_or_404(Dataset, pk=int(key[:18])) if key.isdecimal() else None


def _parse_queue_filters(request: AuthenticatedRequest) -> dict[str, Any]:
    return work_queue.QueueFilterForm(request.GET).get_filters()


@require_permission(Permission.ANNOTATE)
def show_queue(request: AuthenticatedRequest) -> HttpResponse:
    ranking.refresh_small_ranking()
    form = work_queue.QueueFilterForm(request.GET)
    filters = form.get_filters()
    photos = work_queue.get_queue_photos(**filters).select_related("annotation", "rank").defer("rank__signature")
    page = Paginator(photos.prefetch_related("readings", "annotation__labels"), PAGE_SIZE).get_page(
        request.GET.get("page")
    )
    return render(request, "annotation/queue.html", {"form": form, "show": filters["show"], "page": page})


@require_permission(Permission.ANNOTATE)
def start_annotating(request: AuthenticatedRequest) -> HttpResponse:
    """Leases the first photo of the filtered queue that no other annotator holds, and redirects to its editor."""
    ranking.refresh_small_ranking()
    photos, query = work_queue.get_queue_photos(**_parse_queue_filters(request)), request.GET
    if photo_ids := leases.lease_next_photos(request.user, photos, 1):
        return redirect(reverse("annotate", args=photo_ids, query=query))
    if photos.exists():
        messages.info(request, _("Other annotators are working on all of these photos."))
    return redirect(reverse("annotation-queue", query=query))


@require_permission(Permission.ANNOTATE)
@ensure_csrf_cookie
def show_editor(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    get_object_or_404(get_training_photos(), pk=pk)
    # The order is fixed at page load, so that back navigation reaches photos that were verified since.
    filters = _parse_queue_filters(request)
    photo_ids = list(work_queue.get_queue_photos(**filters).values_list("pk", flat=True))
    photo_ids = photo_ids if pk in photo_ids else [pk, *photo_ids]
    index = photo_ids.index(pk)
    setup = {
        "photo": pk,
        "order": photo_ids[max(0, index - NEIGHBOUR_COUNT) : index + NEIGHBOUR_COUNT],
        "user": request.user.username,
        "owner": get_owner_key(request.user),
        "skipFinished": filters["show"] == work_queue.PENDING_FILTER,
        "maxLeaseCandidates": leases.MAX_CANDIDATES,
        "maxOperations": MAX_OPERATIONS_PER_REQUEST,
        "queue": reverse("annotation-queue"),
        "thumbnail": reverse("picture", args=[0, "thumbnail"]),
        "maxBoxes": MAX_BOXES_PER_PHOTO,
        "maxCharacters": MAX_CHARACTERS,
    }
    choices = {"kinds": CLASS_LABELS, "vehicle_types": VEHICLE_TYPE_LABELS, "colours": COLOUR_LABELS}
    return render(request, "annotation/editor.html", {"setup": setup, "states": State.choices, **choices})


@require_POST
@require_permission(Permission.REVIEW)
def send_to_annotation(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    source = get_object_or_404(Photo, pk=pk, purpose=Purpose.GATE, status=Photo.Status.DONE)
    try:
        photo = editing.copy_from_gate(source, request.user)
    except FileNotFoundError:
        raise Http404 from None
    if Permission.ANNOTATE in request.user.permissions:
        return redirect("annotate", photo.pk)
    messages.success(request, _("The photo is now at the top of the annotators' queue."))
    next_url = request.POST.get("next") or request.headers.get("Referer", "")
    return redirect(
        next_url if "/" in next_url and url_has_allowed_host_and_scheme(next_url, request.get_host()) else source
    )
