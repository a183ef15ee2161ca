"""The administrator's pages for active models, retraining and run reports."""

from contextlib import suppress
from math import ceil

from django import forms
from django.contrib import messages
from django.http import FileResponse, Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from annotation.models import TrainingRun
from annotation.retraining import bundles, failure_search, reports, run_execution, runs
from annotation.views.transfers import format_form_errors
from recognition import jobs, registry
from recognition.accounts import audit
from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.catalog.methods import METHODS_BY_KIND
from recognition.engine.model_directory import EngineError
from recognition.models import Job, ModelVersion, SiteSettings
from recognition.models.site import MAX_TRAINING_MINUTES
from recognition.photos import rereading
from recognition.web.file_responses import build_file_response
from recognition.web.polling import render_polling_page

MAX_LISTED_RUNS = 50


class RetrainForm(forms.Form):
    minutes = forms.FloatField(min_value=0.01, max_value=MAX_TRAINING_MINUTES)


class RereadForm(forms.Form):
    since = forms.DateField(required=False)
    doubtful = forms.BooleanField(required=False)


def _validate_kind(kind: str) -> str:
    if kind not in METHODS_BY_KIND:
        raise Http404
    return kind


def _redirect_with_error(request: AuthenticatedRequest, error: Exception | forms.Form) -> HttpResponse:
    messages.error(request, format_form_errors(error) if isinstance(error, forms.Form) else str(error))
    return redirect("models")


def _get_latest_reread_job() -> Job | None:
    return Job.objects.filter(kind=rereading.REREAD_JOB_KIND, photo=None).order_by("pk").last()


@require_permission(Permission.ADMINISTER)
def list_models(request: AuthenticatedRequest) -> HttpResponse:
    site = SiteSettings.get_current()
    kinds = [
        {
            "method": method,
            "data_status": runs.TrainingDataStatus.from_kind(kind),
            "in_use": site.is_method_selected(method),
            "active": registry.get_active_version(kind),
            "shipped": registry.get_version_name(method.shipped_directory),
            "has_error_browser": kind in failure_search.SEARCHABLE_KINDS,
            "unfinished_run": runs.get_unfinished_runs(kind).first(),
        }
        for kind, method in METHODS_BY_KIND.items()
    ]
    context = {
        "site": site,
        "kinds": sorted(kinds, key=lambda kind: not kind["in_use"]),
        "corrupt_models": registry.find_corrupt_models(),
        "runs": TrainingRun.objects.select_related("job", "version").defer("curve", "log", "report")[:MAX_LISTED_RUNS],
        "job": _get_latest_reread_job(),
        "max_minutes": MAX_TRAINING_MINUTES,
    }
    return render(request, "retraining/models.html", context)


@require_POST
@require_permission(Permission.ADMINISTER)
def start_run(request: AuthenticatedRequest, kind: str) -> HttpResponse:
    if not (form := RetrainForm(request.POST)).is_valid():
        return _redirect_with_error(request, form)
    try:
        return redirect(runs.start_run(_validate_kind(kind), form.cleaned_data["minutes"], request.user))
    except runs.RetrainingError as error:
        return _redirect_with_error(request, error)


@require_permission(Permission.ADMINISTER)
def show_run(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(TrainingRun.objects.select_related("job", "version"), pk=pk)
    context = {
        "run": run,
        "job": run.job,
        "minutes_left": ceil((1 - run.progress_ratio) * run.minutes),
        "model_status": reports.describe_model_status(run),
        "paired_test": reports.describe_paired_test(run),
        "has_error_browser": run.kind in failure_search.SEARCHABLE_KINDS,
        "rows": reports.build_metric_rows(run),
        "matrix": reports.build_confusion_matrix(run),
        **reports.build_curves(run),
    }
    state = run.job.state, run.job.steps_done, run.curve[-1:], len(run.log)
    return render_polling_page(request, "retraining/run.html", "retraining/_run.html", context, state)


@require_permission(Permission.ADMINISTER)
def serve_gallery_image(request: AuthenticatedRequest, pk: int, name: str) -> FileResponse:
    return build_file_response(run_execution.get_gallery_image_path(pk, name), f"{name}.jpg")


@require_POST
@require_permission(Permission.ADMINISTER)
def cancel_run(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(TrainingRun, pk=pk)
    jobs.cancel_job(run.job)
    return redirect(run)


@require_POST
@require_permission(Permission.ADMINISTER)
def resume_run(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(TrainingRun, pk=pk)
    try:
        runs.resume_run(run)
    except runs.RetrainingError as error:
        return _redirect_with_error(request, error)
    return redirect(run)


@require_POST
@require_permission(Permission.ADMINISTER)
def activate_model(request: AuthenticatedRequest, kind: str) -> HttpResponse:
    """Activates the posted `version`, or the shipped model if it is empty. Naming it makes a rollback idempotent."""
    name = request.POST.get("version", "").replace("\0", "")
    version = (
        get_object_or_404(ModelVersion, kind=kind, name=name)
        if name or not METHODS_BY_KIND[_validate_kind(kind)].shipped_directory
        else None
    )
    try:
        registry.activate_model(kind, version, is_rollback="rollback" in request.POST, user=request.user)
    except EngineError as error:
        return _redirect_with_error(request, error)
    messages.success(request, _("%s is live.") % registry.get_version_name(registry.get_active_directory(kind)))
    return redirect("models")


@require_permission(Permission.ADMINISTER)
def download_bundle(request: AuthenticatedRequest, name: str) -> FileResponse:
    with suppress(FileNotFoundError):
        version = get_object_or_404(ModelVersion, name=name)
        audit.record_action(request.user, audit.Action.EXPORT, f"Model {name}")
        return FileResponse(bundles.export_bundle(version), as_attachment=True, filename=f"{name}.zip")
    raise Http404


@require_POST
@require_permission(Permission.ADMINISTER)
def import_bundle(request: AuthenticatedRequest) -> HttpResponse:
    try:
        if not (file := request.FILES.get("model")):
            raise runs.RetrainingError(_("Choose a model's file."))
        class_lists = (request.POST.get(name, "") for name in ("plate_classes", "vehicle_classes"))
        return redirect(bundles.import_bundle(file, request.user, *class_lists))
    except runs.RetrainingError as error:
        return _redirect_with_error(request, error)


@require_permission(Permission.ADMINISTER)
def reread_photos(request: AuthenticatedRequest) -> HttpResponse:
    job = _get_latest_reread_job()
    if request.method != "POST":
        return render(request, "retraining/_reread.html", {"job": job})
    if job and not job.is_finished:
        if "cancel" in request.POST:
            jobs.cancel_job(job)
    elif not (form := RereadForm(request.POST)).is_valid():
        return _redirect_with_error(request, form)
    elif "cancel" not in request.POST:
        rereading.start_reread_job(form.cleaned_data["since"], form.cleaned_data["doubtful"])
        audit.record_action(
            request.user, audit.Action.MODEL, f"Reading old photos again: {audit.format_fields(form.cleaned_data)}"
        )
    return redirect("models")
