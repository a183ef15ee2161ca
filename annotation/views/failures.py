"""The error browser: one model's failures on the held-out data, by cause."""

from collections import Counter

from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import redirect

from annotation.models import HeldOutFailure
from annotation.models.failure import CAUSE_LABELS
from annotation.retraining import failure_search
from recognition import registry
from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.catalog.methods import METHODS_BY_KIND
from recognition.models import ModelVersion
from recognition.web.polling import render_polling_page

PAGE_SIZE = 24


@require_permission(Permission.ADMINISTER)
def show_failures(request: AuthenticatedRequest, kind: str) -> HttpResponse:
    """The query parameter `model` defaults to the active model. A POST starts a new search."""
    if kind not in failure_search.SEARCHABLE_KINDS:
        raise Http404
    method = METHODS_BY_KIND[kind]
    names = [
        *ModelVersion.objects.filter(kind=kind).values_list("name", flat=True),
        *filter(None, [registry.get_version_name(method.shipped_directory)]),
    ]
    if (
        name := request.GET.get("model") or registry.get_version_name(registry.get_active_directory(kind))
    ) not in names:
        raise Http404
    if request.method == "POST":
        failure_search.start_search(kind, name)
        return redirect(request.get_full_path())
    job = failure_search.get_searches(name).first()
    found = HeldOutFailure.objects.filter(job=job).select_related("photo") if job else HeldOutFailure.objects.none()
    counts = Counter(found.values_list("cause", flat=True))
    cause = request.GET.get("cause", "")
    cause = cause if cause in CAUSE_LABELS else next(filter(counts.get, CAUSE_LABELS), "")
    context = {
        "method": method,
        "names": names,
        "name": name,
        "job": job,
        "cause": cause,
        "causes": [(value, label, counts[value]) for value, label in CAUSE_LABELS.items()],
        "page": Paginator(found.filter(cause=cause), PAGE_SIZE).get_page(request.GET.get("page")),
    }
    state = job and (job.state, job.steps_done)
    return render_polling_page(request, "retraining/failures.html", "retraining/_failures.html", context, state)
