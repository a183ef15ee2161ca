"""The photo upload, list and detail pages."""

from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from recognition import jobs
from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.engine.image import FORMAT_NAMES, MAX_PHOTO_BYTES, PHOTO_SUFFIXES
from recognition.models import Camera, Job, Photo, Video, Worker
from recognition.models.photo import UPLOAD_PERMISSIONS, PhotoQuerySet, Purpose, get_permitted_purposes
from recognition.photos import samples
from recognition.video import limits
from recognition.web.polling import render_polling_page

PAGE_SIZE = 24
MAX_RECENT_VIDEOS, RECENT_VIDEO_MAX_AGE = 10, timedelta(days=1)


def get_worker_state() -> dict[str, object]:
    """Returns the template context for _workers.html."""
    devices = list(Worker.objects.filter_alive().values_list("device", flat=True))
    pending_count = Job.objects.filter(kind=Job.READ_KIND, state__in=Job.UNFINISHED_STATES).count()
    return {"pending_photo_count": pending_count, "worker_count": len(devices), "devices": sorted(set(devices))}


def _get_recent_videos(request: AuthenticatedRequest) -> list[Video]:
    if Permission.VIEW_HISTORY not in request.user.permissions:
        return []
    recent = Video.objects.filter(received_at__gt=timezone.now() - RECENT_VIDEO_MAX_AGE).exclude(job=None)
    return list(recent.select_related("job").order_by("-id")[:MAX_RECENT_VIDEOS])


def _get_visible_photos(request: AuthenticatedRequest) -> PhotoQuerySet:
    return Photo.objects.filter_visible(request.user.permissions).prefetch_readings()


def _get_photo_state(photo: Photo) -> tuple[object, ...]:
    readings = [(item.text, item.entry and (item.entry.decision, item.entry.reason)) for item in photo.readings.all()]
    return photo.pk, photo.status, readings


def list_photos(request: AuthenticatedRequest) -> HttpResponse:
    photos = _get_visible_photos(request).order_by("-id")
    before = request.GET.get("before", "")
    if request.GET.get("purpose") == Purpose.TRAINING:
        photos = photos.filter(purpose=Purpose.TRAINING)
    elif Permission.VIEW_HISTORY in request.user.permissions:  # an annotator sees only training photos
        photos = photos.exclude(purpose=Purpose.TRAINING)
    if before.isdecimal():
        photos = photos.filter(id__lt=int(before[:18]))
    page = list(photos[: PAGE_SIZE + 1])
    purposes = get_permitted_purposes(UPLOAD_PERMISSIONS, request.user.permissions)
    workers, videos = get_worker_state(), [] if before else _get_recent_videos(request)
    context = {
        "photos": page[:PAGE_SIZE],
        "next_cursor": page[PAGE_SIZE - 1].pk if len(page) > PAGE_SIZE else None,
        **workers,
        "purposes": [purpose for purpose in purposes if purpose != Purpose.SAMPLE],
        "cameras": Camera.objects.all(),
        "samples": samples.SAMPLE_FILE_NAMES,
        "has_samples": (has_samples := samples.has_samples()),
        "max_bytes": MAX_PHOTO_BYTES,
        "format_names": FORMAT_NAMES,
        "suffixes": sorted(PHOTO_SUFFIXES),
        "videos": videos,
        "max_video_bytes": limits.MAX_VIDEO_BYTES,
        "video_suffixes": sorted(limits.VIDEO_SUFFIXES) if purposes else [],
    }
    progress = [(video.pk, video.job.state, video.job.steps_done) for video in videos if video.job]
    state = [*map(_get_photo_state, page)], workers, progress, has_samples
    return render_polling_page(request, "photos/list.html", "photos/_grid.html", context, state)


def show_photo(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    photo = get_object_or_404(_get_visible_photos(request), pk=pk)
    context = {
        "photo": photo,
        "can_retry": photo.purpose in get_permitted_purposes(UPLOAD_PERMISSIONS, request.user.permissions),
    }
    return render_polling_page(request, "photos/photo.html", "photos/_result.html", context, photo.status)


@require_POST
@require_permission(Permission.OPERATE_GATE)
def remove_samples(request: AuthenticatedRequest) -> HttpResponse:
    samples.remove_samples()
    return redirect("photos")


@require_POST
def retry_photo(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    photo = get_object_or_404(Photo.objects.filter_visible(request.user.permissions), pk=pk)
    if photo.purpose not in get_permitted_purposes(UPLOAD_PERMISSIONS, request.user.permissions):
        raise PermissionDenied
    jobs.retry_photo(photo)
    return redirect(photo)
