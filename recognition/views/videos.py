"""Chunked video upload and the video progress page."""

from http import HTTPStatus

from django import forms
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods, require_POST

from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.cameras import videos
from recognition.models import Camera, Entry, Video
from recognition.video.limits import VideoError
from recognition.views.gate import get_row_state, parse_ids
from recognition.web.polling import render_polling_page

MAX_LISTED_ENTRIES = 200


class VideoForm(forms.Form):
    name = forms.CharField(max_length=1000)
    size = forms.IntegerField(min_value=0)
    camera = forms.CharField(max_length=100, required=False)
    camera_id = forms.ModelChoiceField(Camera.objects.all(), required=False)


def _build_error_response(error: object) -> JsonResponse:
    return JsonResponse({"error": str(error)}, status=HTTPStatus.BAD_REQUEST)


@require_POST
@require_permission(Permission.OPERATE_GATE)
def start_upload(request: AuthenticatedRequest) -> JsonResponse:
    form = VideoForm(request.POST)
    if not form.is_valid():
        return _build_error_response(form.errors.as_text())
    if camera := form.cleaned_data.pop("camera_id"):
        form.cleaned_data["camera"] = camera.name
    try:
        video = videos.create_upload(user=request.user, **form.cleaned_data)
    except VideoError as error:
        return _build_error_response(error)
    return JsonResponse({"url": f"{video.get_absolute_url()}pieces/"}, status=HTTPStatus.CREATED)


@require_http_methods(["PUT"])
@require_permission(Permission.OPERATE_GATE)
def upload_chunk(request: AuthenticatedRequest, pk: int) -> JsonResponse:
    video = get_object_or_404(Video, pk=pk, user=request.user)
    try:
        videos.receive_chunk(video, max(parse_ids(request.GET.getlist("offset")), default=-1), request.body)
    except VideoError as error:
        return _build_error_response(error)
    return JsonResponse({})


@require_permission(Permission.VIEW_HISTORY)
def show_video(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    video = get_object_or_404(Video.objects.select_related("job", "camera").exclude(job=None), pk=pk)
    all_entries = Entry.objects.exclude_dismissed().filter(pk__in=video.photos.values("readings__entry"))
    entries, job = list(all_entries.order_by("at", "id").prefetch_row_data()[:MAX_LISTED_ENTRIES]), video.job
    context = {"video": video, "job": job, "entries": entries, "entry_count": all_entries.count()}
    state = job and (job.state, job.steps_done), [*map(get_row_state, entries)]
    return render_polling_page(request, "photos/video.html", "photos/_video.html", context, state)


@require_POST
@require_permission(Permission.OPERATE_GATE)
def cancel_video(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    video = get_object_or_404(Video, pk=pk)
    videos.cancel_video(video)
    return redirect(video)
