"""The page of open visits."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.entries import audited_search, observations, visits
from recognition.entries.search import EntrySearchForm, get_day_start
from recognition.models import Entry, SiteSettings
from recognition.views.gate import get_row_state, parse_ids
from recognition.web.polling import render_polling_page

PAGE_SIZE = 100
FILTER_NAMES = "since", "until", "camera", "vehicle_type", "vehicle_colour", "ownership", "list"


@require_permission(Permission.VIEW_HISTORY)
def list_open_visits(request: AuthenticatedRequest) -> HttpResponse:
    query = request.GET.copy()
    query["inside"], is_poll = "true", query.pop("state", None)  # in a poll, `state` is the fingerprint
    search = EntrySearchForm(query)
    entries = search.find_entries()[0] if search.is_valid() else Entry.objects.none()
    is_filtered = any(query.get(name) for name in FILTER_NAMES)
    if search.is_valid() and (is_filtered or query.get("plate")) and not is_poll:
        audited_search.record_search(search, request.user)
    page = Paginator(entries.order_by("at", "id").prefetch_row_data(), PAGE_SIZE).get_page(query.get("page"))
    counts = {"inside_count": visits.get_open_visits().count(), "capacity": SiteSettings.get_current().capacity}
    context = {"page": page, "search": search, "filters": [search[name] for name in FILTER_NAMES], **counts}
    state = counts, page.paginator.count, [*map(get_row_state, page)], f"{timezone.now():%H:%M}"  # stays grow
    return render_polling_page(
        request, "gate/inside.html", "gate/_inside.html", context | {"is_filtered": is_filtered}, state
    )


@require_POST
@require_permission(Permission.OPERATE_GATE)
def close_visits(request: AuthenticatedRequest) -> HttpResponse:
    if "before_today" in request.POST:
        selected_entries = Entry.objects.filter(at__lt=get_day_start(timezone.localdate()))
    else:
        selected_entries = Entry.objects.filter(pk__in=parse_ids(request.POST.getlist("entry")))
    closed_count = observations.close_visits(selected_entries, request.user)
    messages.success(request, _("Visits closed: %s. An entry's page can reopen its visit.") % closed_count)
    return redirect("inside")
