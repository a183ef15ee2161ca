"""The exit desk, one vehicle's bill, and the unsettled charges."""

from django.db.models import F
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from carpark.billing import bills, occupancy, payments
from carpark.billing.bills import Bill
from carpark.models import CarParkSettings, Charge, Payment, Tariff
from carpark.views import base
from recognition.accounts import audit
from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.entries import decisions, visits
from recognition.models import Camera, Entry, SiteSettings
from recognition.models.vehicle_labels import VEHICLE_TYPE_LABELS
from recognition.plate_text import MAX_PLATE_LENGTH, compute_plate_key, normalise_plate_text
from recognition.views.gate import get_row_state, parse_ids
from recognition.web.polling import render_polling_page

MAX_LISTED_ROWS = 8
MAX_SCANNED_PASSAGES = 50  # of live ones, newest first, to find the latest that has a fee


def _build_bill_context(request: AuthenticatedRequest, bill: Bill) -> dict[str, object]:
    entry = bill.entry
    debts = Charge.objects.filter_debts(entry.key).exclude(entry=entry).select_related("entry")
    return {
        "bill": bill,
        "entry": entry,
        "bill_url": reverse("bill", args=[entry.pk], query=base.get_gate_query(request)),
        "is_at_gate": decisions.is_at_gate(entry),
        "debts": list(debts.order_by("-entry__at")[:MAX_LISTED_ROWS]),
        "similar_visits": visits.find_similar_open_visits(entry),
        "type_label": VEHICLE_TYPE_LABELS[bill.vehicle_type],
    }


def _find_current_departure(gate_id: int | None) -> Entry | None:
    """Returns the latest live exit or toll passage."""
    live = Entry.objects.filter(live_at__isnull=False, **{"camera": gate_id} if gate_id else {}).order_by("-live_at")
    rows = live.values_list("pk", "direction", "charge")[:MAX_SCANNED_PASSAGES]
    pk = next((pk for pk, direction, charge_id in rows if charge_id or direction == visits.OUT), 0)
    return Entry.objects.prefetch_row_data().filter(pk=pk).first()


def _search_plates(request: AuthenticatedRequest, query: str) -> HttpResponse:
    audit.record_action(request.user, audit.Action.SEARCH, f"Car park: {query}")
    key = compute_plate_key(query)
    inside = visits.get_open_visits().filter(key__contains=key).order_by("-at")[: base.PAGE_SIZE]
    unpaid = Charge.objects.filter_unpaid().filter(entry__key__contains=key).select_related("entry").order_by("-id")
    receipts = Payment.objects.filter(key=key).order_by("-id")[:MAX_LISTED_ROWS]
    results = {"inside": list(inside), "charges": list(unpaid[: base.PAGE_SIZE]), "payments": receipts}
    return render(request, "carpark/search.html", base.build_context(request, query=query, **results))


@base.require_cashier
def show_desk(request: AuthenticatedRequest) -> HttpResponse:
    if query := normalise_plate_text(request.GET.get("plate", "").replace("\0", ""))[:MAX_PLATE_LENGTH]:
        return _search_plates(request, query)
    gate_id = base.get_gate_query(request).get("gate")
    unpaid = Charge.objects.filter_unpaid().filter(**{"entry__camera": gate_id} if gate_id else {})
    charges = list(unpaid.select_related("entry").order_by("-id")[:MAX_LISTED_ROWS])
    occupancies, has_tariffs = occupancy.list_occupancies(), Tariff.objects.exists()
    context = base.build_context(request, charges=charges, occupancies=occupancies, has_tariffs=has_tariffs, bill=None)
    state: list[object] = [[(item.pk, item.due, item.entry.text) for item in charges], has_tariffs]
    state += [item.to_json() for item in occupancies]
    if entry := _find_current_departure(gate_id):
        context |= _build_bill_context(request, bill := bills.compute_bill(entry, SiteSettings.get_current()))
        state += [get_row_state(entry), entry.allowed_at, bill.amount, bill.settled, bill.vehicle_type]
        state += [context[name] for name in ("is_at_gate", "debts", "similar_visits", "open_shift")]
    if not request.htmx:
        printed = Payment.objects.filter(pk__in=parse_ids(request.GET.getlist("print"))).first()
        context |= {"cameras": Camera.objects.all(), "gate_id": gate_id, "payment": printed}
    context["next_url"] = context["desk_url"]
    return render_polling_page(request, "carpark/desk.html", "carpark/_desk.html", context, state)


@base.require_cashier
def show_bill(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    if payment := base.submit_form(
        request, base.TenderForm, lambda fields: payments.pay_bill(pk, payments.Tender(**fields), request.user)
    ):
        return base.redirect_to_printing(request, payment)
    gate_query = base.get_gate_query(request)
    if request.method == "POST" and not Entry.objects.filter(pk=pk).exists():
        return redirect(reverse("desk", query=gate_query))
    entry = get_object_or_404(Entry.objects.prefetch_row_data(), pk=pk)
    bill = bills.compute_bill(entry, SiteSettings.get_current())
    if not bill.kind and (exit_entry := bills.find_exit(entry)):
        return redirect(reverse("bill", args=[exit_entry.pk], query=gate_query))
    context = base.build_context(request, vehicle_types=VEHICLE_TYPE_LABELS, **_build_bill_context(request, bill))
    return render(request, "carpark/bill.html", context | {"next_url": context["bill_url"]})


@base.require_cashier
def list_balances(request: AuthenticatedRequest) -> HttpResponse:
    charges, is_overpaid = Charge.objects.select_related("entry").order_by("-id"), "overpaid" in request.GET
    page = base.get_page(request, charges.filter(amount__lt=F("settled")) if is_overpaid else charges.filter_unpaid())
    return render(request, "carpark/balances.html", base.build_context(request, page=page, is_overpaid=is_overpaid))


@require_permission(Permission.TAKE_PAYMENTS)
def serve_transfer_qr(request: AuthenticatedRequest) -> HttpResponse:
    if not (image := CarParkSettings.get_current().qr_image):
        raise Http404
    return HttpResponse(bytes(image), content_type="image/png", headers={"Cache-Control": "no-cache"})
