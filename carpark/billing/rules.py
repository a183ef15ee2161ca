"""The car park's part of the decision for a passage."""

from django.utils.translation import gettext_lazy as _

from carpark.billing import bills, occupancy, passes
from carpark.billing.bills import Bill
from carpark.models import Charge
from carpark.models.ledger import Kind
from recognition.entries.decisions import ALLOW, ASK, Decision, Facts, Priority, register_rule
from recognition.entries.visits import IN
from recognition.models import Entry, SiteSettings

REASON_LABELS = {
    "paid": _("Paid or waived"),
    "no_fee": _("Nothing to pay"),
    "pass": _("Has a monthly pass"),
    "car_park": _("Pays on leaving"),
    "unpaid": _("The fee is not paid"),
    "no_entry": _("Its arrival was not seen"),
    "repeated_exit": _("This plate has just left"),
    "debt": _("Owes for an earlier visit"),
    "pass_inside": _("Its pass is already inside"),
    "full": _("No space is free"),
    "no_tariff": _("No tariff applies"),
}


def _decide_departure(bill: Bill) -> Decision | None:
    if bill.due:
        return Decision(ASK, "no_entry" if bill.kind == Kind.LOST_ENTRY else "unpaid")
    if bill.exemption:
        return Decision(ASK if bill.exemption == "repeated_exit" else ALLOW, bill.exemption)
    return Decision(ALLOW, "paid" if bill.payments else "no_fee") if bill.kind else None


def _decide_arrival(bill: Bill) -> Decision | None:
    entry = bill.entry
    if passes.has_valid_pass(entry.key, entry.at):
        previous = bills.find_previous_passage(entry)
        is_inside = previous and previous.direction == IN and not previous.closed_at
        return Decision(ASK, "pass_inside") if is_inside else Decision(ALLOW, "pass")
    if bill.exemption or not bill.terms:
        return None
    overfull_areas = [item.area for item in occupancy.list_occupancies() if item.occupied > item.area.capacity]
    is_full = any(occupancy.is_in_area(area, entry.camera_id, entry.vehicle_type) for area in overfull_areas)
    return Decision(ASK, "full") if is_full and entry.inside else Decision(ALLOW, "car_park")


def _has_debt(entry: Entry) -> bool:
    return Charge.objects.filter_debts(entry.key).filter(entry__at__lt=entry.at).exists()


def _get_bill(entry: Entry) -> Bill | None:
    site = SiteSettings.objects.filter(has_car_park=True).first() if entry.is_foreground else None
    return bills.compute_bill(entry, site) if site else None


@register_rule(Priority.IDENTITY - 1, {})
def _check_doubtful_read_was_paid(facts: Facts) -> Decision | None:
    """A cashier who takes the fee at the gate has seen the vehicle, whatever was read."""
    bill = None if facts.entry.is_confident else _get_bill(facts.entry)
    is_paid = bill and bill.kind and not bill.due and any(payment.departure_id for payment in bill.payments)
    return Decision(ALLOW, "paid") if is_paid else None


# After every other restriction, because it also grants.
@register_rule(Priority.GRANT - 1, REASON_LABELS)
def _check_car_park(facts: Facts) -> Decision | None:
    if not (bill := _get_bill(entry := facts.entry)):
        return None
    is_arrival = entry.direction == IN and not bill.departure
    if is_arrival and _has_debt(entry):
        return Decision(ASK, "debt")
    decision = _decide_arrival(bill) if is_arrival else _decide_departure(bill)
    is_allow_listed = any(not match.is_watch for match in facts.matches)
    return decision or (None if bill.terms or is_allow_listed else Decision(ASK, "no_tariff"))
