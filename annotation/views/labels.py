"""The editor's endpoints: labels, leases, images and plate reads."""

from http import HTTPStatus
from typing import Any

from django.db import transaction
from django.http import Http404, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST
from rest_framework import serializers

from annotation.formats import orientation
from annotation.formats.records import DatasetError
from annotation.labels import leases, operations, suggestions
from annotation.labels.serializers import BoxLabelSerializer, OperationsSerializer, parse_payload, serialise_content
from annotation.models import Annotation, Label, Origin, Version, get_training_photos
from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.models import User
from recognition.accounts.roles import Permission, require_permission
from recognition.api.base import IdField
from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.engine.regions import describe_plate
from recognition.models import Photo
from recognition.photos import thumbnails
from recognition.web.file_responses import CACHE_CONTROL

MAX_LISTED_VERSIONS = 20
EDITOR_LEASE_COUNT = 3  # the current photo and those that the editor prefetches


class LeaseRequestSerializer(serializers.Serializer[Any]):
    photos = serializers.ListField(child=IdField(), min_length=1, max_length=leases.MAX_CANDIDATES)
    skip_finished = serializers.BooleanField()


def get_owner_key(user: User) -> str:
    """Returns the key under which the browser stores the pending operations of `user`."""
    return f"{user.pk}-{user.date_joined.timestamp()}"


def _describe_author(change: Label | Version) -> str:
    name = change.author.username if change.author else ""
    return name if change.origin == Origin.PERSON else ", ".join(filter(None, [change.get_origin_display(), name]))


def _serialise_authorship(label: Label | None) -> dict[str, Any]:
    label = label or Label(origin=Origin.MODEL)
    return {"by": _describe_author(label), "suggested": label.origin == Origin.MODEL}


def _serialise_version(version: Version) -> dict[str, Any]:
    return {
        "by": _describe_author(version),
        "at": date_format(timezone.localtime(version.saved_at), "j M Y, H:i"),
        "state": version.state,
        "boxes": [box_label._asdict() for box_label in version.box_labels],
    }


def _serialise_document(photo: Photo) -> dict[str, Any]:
    # The revision is read before the boxes, so a concurrent save makes the editor fetch the document again.
    annotation = Annotation.objects.prefetch_related("labels__author").filter(photo=photo).first()
    suggested = suggestions.get_suggestions(photo)
    content = serialise_content(suggestions.build_initial_content(annotation, suggested))
    labels = {label.key: label for label in annotation.labels.all()} if annotation else {}
    versions = list(annotation.versions.select_related("author")[:MAX_LISTED_VERSIONS]) if annotation else []
    return content | {
        "name": photo.name,
        "width": photo.width,
        "height": photo.height,
        "preview": reverse("picture", args=[photo.pk, "preview"]),
        "revision": annotation.revision if annotation else 0,
        "boxes": [box | _serialise_authorship(labels.get(box["id"])) for box in content["boxes"]],
        "suggestions": [box_label._asdict() | _serialise_authorship(None) for box_label in suggested],
        "versions": [_serialise_version(version) for version in versions],
    }


def _apply_operations(request: AuthenticatedRequest, photo: Photo) -> JsonResponse:
    """Responds with the document and the ids of the stored operations. The status is 409 if any has a conflict."""
    if request.GET.get("owner") != get_owner_key(request.user):  # another user has logged in since the page loaded
        return JsonResponse({}, status=HTTPStatus.FORBIDDEN)
    try:
        pending = parse_payload(OperationsSerializer, request.body, photo)["operations"]
    except DatasetError as error:
        return _build_error_response(error)
    with transaction.atomic():  # the response must not include a concurrent save
        applied_ids = operations.apply_operations(photo, pending, request.user)
        status = HTTPStatus.OK if len(applied_ids) == len(pending) else HTTPStatus.CONFLICT
        return JsonResponse(_serialise_document(photo) | {"applied": applied_ids}, status=status)


def _read_original(pk: int) -> bytes:
    try:
        return get_object_or_404(get_training_photos(), pk=pk).read_bytes()
    except FileNotFoundError:
        raise Http404 from None


def _build_error_response(message: object, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> JsonResponse:
    return JsonResponse({"error": str(message)}, status=status)


@never_cache
@require_http_methods(["GET", "PATCH"])
@require_permission(Permission.ANNOTATE)
def handle_labels(request: AuthenticatedRequest, pk: int) -> JsonResponse:
    if not (photo := get_training_photos().filter(pk=pk).first()):
        # The flag distinguishes this from a proxy's 404, because the editor then deletes the pending operations.
        return JsonResponse({"is_deleted": True}, status=HTTPStatus.NOT_FOUND)
    suggestions.read_photo_if_queued(photo)
    if photo.status == Photo.Status.FAILED:
        return _build_error_response(photo.error)
    if photo.status == Photo.Status.QUEUED:
        return _build_error_response(_("A worker is reading this photo."), HTTPStatus.SERVICE_UNAVAILABLE)
    return _apply_operations(request, photo) if request.method == "PATCH" else JsonResponse(_serialise_document(photo))


@require_POST
@require_permission(Permission.ANNOTATE)
def lease_photos(request: AuthenticatedRequest) -> JsonResponse:
    """Leases the editor's current photo, the first of `photos`, and the next ones. Responds with those to skip."""
    try:
        payload = parse_payload(LeaseRequestSerializer, request.body)
    except DatasetError as error:
        return _build_error_response(error)
    current_id, *next_ids = payload["photos"]
    finished_ids = leases.find_finished_photos(next_ids, request.user) if payload["skip_finished"] else set()
    candidate_ids = [current_id, *(pk for pk in next_ids if pk not in finished_ids)]
    holders = leases.lease_photos(request.user, candidate_ids, EDITOR_LEASE_COUNT).holders
    return JsonResponse({"holder": holders.pop(current_id, ""), "skipped": [*holders, *finished_ids]})


@require_POST
@require_permission(Permission.ANNOTATE)
def read_plate(request: AuthenticatedRequest, pk: int) -> JsonResponse:
    photo = get_object_or_404(get_training_photos(), pk=pk)
    try:
        return JsonResponse(
            {"text": suggestions.read_plate(photo, parse_payload(BoxLabelSerializer, request.body, photo).box).text}
        )
    except DatasetError as error:
        return _build_error_response(error)


@require_permission(Permission.ANNOTATE)
def check_text(request: AuthenticatedRequest) -> JsonResponse:
    description = describe_plate(request.GET.get("text", "")[:100].replace("/", ""))
    summary = ", ".join(filter(None, [description.ownership, description.region, description.country]))
    return JsonResponse({"display": description.display, "colours": description.colours, "summary": summary})


@require_permission(Permission.ANNOTATE)
def serve_plate_crop(request: AuthenticatedRequest, /, pk: int, **edges: int) -> HttpResponse:
    """Serves a plate crop from the full-resolution photo."""
    picture, box = Picture(_read_original(pk)), Box(**edges)
    if not box.area or box.intersect_box(picture.frame) != box:
        raise Http404
    image = thumbnails.encode_plate_crop(picture, box)
    return HttpResponse(image, content_type="image/jpeg", headers={"Cache-Control": CACHE_CONTROL})


@require_permission(Permission.ANNOTATE)
def serve_full_image(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    """Serves the full-resolution photo, EXIF-oriented, as a JPEG or PNG."""
    image, suffix, _size = orientation.convert_to_portable_image(_read_original(pk))
    content_type = "image/png" if suffix == ".png" else "image/jpeg"
    return HttpResponse(image, content_type=content_type, headers={"Cache-Control": CACHE_CONTROL})
