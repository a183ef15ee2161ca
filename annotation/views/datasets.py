"""The dataset list, and each dataset's counts and label warnings."""

from collections import Counter

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from annotation.formats.source import MAX_DATASET_BYTES, MAX_FILES
from annotation.labels import dataset_contents
from annotation.labels.quality_checks import find_label_warnings
from annotation.models import Annotation, Dataset, Transfer, get_training_photos
from annotation.transfers import transfer_jobs
from annotation.transfers.format_names import FORMAT_LABELS
from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.video.limits import VIDEO_SUFFIXES


class DatasetForm(forms.ModelForm[Dataset]):
    class Meta:
        model = Dataset
        fields = ["name"]


def _count_by_annotator(dataset: Dataset | None) -> list[tuple[str, int]]:
    verified = Annotation.objects.filter_by_dataset(dataset).filter_verified()
    return Counter(verified.values_list("verified_by__username", flat=True)).most_common()


@require_permission(Permission.ANNOTATE)
def list_datasets(request: AuthenticatedRequest) -> HttpResponse:
    form = DatasetForm(request.POST or None)
    if form.is_valid():
        return redirect(form.save())
    transfer_jobs.prune_transfers()
    context = {
        "form": form,
        "datasets": dataset_contents.get_datasets_with_totals(),
        "all_photos": {
            "total": get_training_photos().count(),
            "verified": Annotation.objects.filter_verified().count(),
        },
        "transfers": Transfer.objects.exclude(job=None).select_related("job", "dataset", "user")[:10],
        "video_suffixes": sorted(VIDEO_SUFFIXES),
        "limits": {"bytes": MAX_DATASET_BYTES, "files": MAX_FILES, "chunkBytes": transfer_jobs.CHUNK_BYTES},
    }
    return render(request, "annotation/datasets.html", context)


@require_permission(Permission.ANNOTATE)
def show_dataset(request: AuthenticatedRequest, pk: int | None = None) -> HttpResponse:
    dataset = get_object_or_404(Dataset, pk=pk) if pk is not None else None
    if request.htmx:  # loaded asynchronously, because the checks read every label
        warnings = [(warning.value, photos) for warning, photos in find_label_warnings(dataset).items()]
        return render(request, "annotation/_label_warnings.html", {"warnings": warnings})
    form = DatasetForm(request.POST or None, instance=Dataset.objects.get(pk=pk)) if pk is not None else None
    if form and form.is_valid():
        return redirect(form.save())
    context = {
        "dataset": dataset,
        "form": form,
        "counts": dataset_contents.count_contents(dataset),
        "annotators": _count_by_annotator(dataset),
        "unassigned_count": get_training_photos().filter(datasets=None).count(),
        "formats": FORMAT_LABELS,
    }
    return render(request, "annotation/dataset.html", context)


@require_POST
@require_permission(Permission.ANNOTATE)
def add_unassigned_photos(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    dataset = get_object_or_404(Dataset, pk=pk)
    dataset_contents.add_unassigned_photos(dataset)
    return redirect(dataset)


@require_POST
@require_permission(Permission.ANNOTATE)
def delete_dataset(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    get_object_or_404(Dataset, pk=pk).delete()
    messages.success(request, _("The dataset is gone. Its photos and labels are still under All training photos."))
    return redirect("datasets")
