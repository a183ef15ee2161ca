"""The dashboard."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.entries import dashboard_statistics, review_queue, visits
from recognition.models import Entry, Feed, Match, Photo, PlateList, SiteSettings
from recognition.views.gate import get_row_state
from recognition.views.photos import get_worker_state
from recognition.web.polling import render_polling_page

LATEST_ENTRY_COUNT = 8


def show_dashboard(request: AuthenticatedRequest) -> HttpResponse:
    if Permission.VIEW_HISTORY not in request.user.permissions:
        return redirect("annotation-queue")
    entries, is_polling = Entry.objects.filter_passages(), bool(request.htmx)
    latest_entries = list(entries.order_newest_first().prefetch_row_data()[:LATEST_ENTRY_COUNT])
    if (
        not (latest_entries or is_polling or Photo.objects.exists())
        and Permission.OPERATE_GATE in request.user.permissions
    ):
        return redirect("photos")  # an empty site opens on the upload page
    summary = {
        "today_counts": dashboard_statistics.count_passages_today(),
        "inside_count": visits.get_open_visits().count(),
        "capacity": SiteSettings.get_current().capacity,
        "pending_review_count": review_queue.get_pending_readings().count(),
        "alert_count": Match.objects.filter_unacknowledged().filter(plate_list__kind=PlateList.Kind.WATCH).count(),
        "feed_failures": Feed.objects.list_failures(),
        **get_worker_state(),
    }
    context = {**summary, "latest_entries": latest_entries, **({} if is_polling else _build_chart_context())}
    return render_polling_page(
        request,
        "dashboard/dashboard.html",
        "dashboard/_current_status.html",
        context,
        (summary, [*map(get_row_state, latest_entries)]),
    )


def _build_chart_context() -> dict[str, object]:
    return {**dashboard_statistics.build_charts(), "accuracy": dashboard_statistics.compute_accuracy()}


@require_permission(Permission.VIEW_HISTORY)
def show_charts(request: AuthenticatedRequest) -> HttpResponse:
    return render(request, "dashboard/_charts.html", _build_chart_context())
