"""Takes and reverses payments. Each function raises ValidationError if it stores nothing.

All hold the entries lock, so a bill cannot change, or be paid by another cashier, between its check and its receipt.
"""

from collections.abc import Set as AbstractSet
from dataclasses import asdict, dataclass
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import Max
from django.utils.translation import gettext as _

from carpark.billing import bills, charges, passes, shifts
from carpark.billing.serializers import PaymentSerializer
from carpark.models import CarParkSettings, Payment, Tariff
from carpark.models.ledger import Kind
from carpark.models.tariff import DEFAULT_VEHICLE_TYPE
from recognition.accounts import audit
from recognition.accounts.models import User
from recognition.accounts.roles import Permission
from recognition.entries import decisions, entry_updates, observations, sightings
from recognition.entries.entry_updates import Cause
from recognition.entries.search import get_day_start
from recognition.entries.vehicle_attributes import parse_category
from recognition.models import Entry, Registration, Sighting, SiteSettings
from recognition.models.vehicle_labels import VEHICLE_TYPE_LABELS
from recognition.plate_text import compute_plate_key
from recognition.register import operations
from recognition.webhooks import events
from recognition.webhooks.models import Event

MAX_PASS_MONTHS = 12


@dataclass(frozen=True)
class Tender:
    """How a fee is settled. `amount` is the one that the cashier saw, and a repeated `request_id` stores nothing."""

    method: str
    amount: Decimal
    reference: str = ""
    reason: str = ""
    request_id: UUID | None = None

    def find_stored_payment(self, key: str) -> Payment | None:
        stored = Payment.objects.filter(request_id=self.request_id).first() if self.request_id else None
        if stored and (stored.key, stored.method, stored.amount) != (key, self.method, self.amount):
            raise ValidationError(_("This request was already used, for receipt %s, which differs.") % stored.number)
        return stored

    def build_payment(self, due: Decimal, terms: bills.Terms, **fields: object) -> Payment:
        if self.amount != due:
            raise ValidationError(_("The amount due is %(due)s, not %(amount)s.") % {"due": due, "amount": self.amount})
        if self.method == Payment.Method.TRANSFER and not self.reference:
            raise ValidationError({"reference": _("A bank transfer needs its reference.")})
        if self.method == Payment.Method.WAIVER and not self.reason:
            raise ValidationError({"reason": _("A waiver needs a reason.")})
        return Payment(**asdict(self), **fields, tariff_id=terms["tariff"], terms=terms)


def _store_payment(payment: Payment, user: User) -> None:
    payment.shift = shifts.require_open_shift(user)
    payment.number = (Payment.objects.aggregate(last=Max("number"))["last"] or 0) + 1
    payment.save()
    details = {name: getattr(payment, name) for name in ("kind", "method", "amount", "reason")}
    details["reverses"] = payment.reverses and payment.reverses.number
    audit.record_action(user, audit.Action.CAR_PARK, f"Receipt {payment.number}: {audit.format_fields(details)}")
    data = {"payment": PaymentSerializer(payment).data}
    events.publish_event(Event.PAYMENT_CREATED, f"shift {payment.shift_id}", data, payment.text)


def _apply_payment(payment: Payment, site: SiteSettings) -> None:
    """Updates the charges that `payment` affects, and the decision for the plate if it is waiting at a gate."""
    sighting_ids = filter(None, [payment.arrival_id, payment.departure_id])
    entries = set(Entry.objects.filter(sightings__in=[*sighting_ids]))
    if payment.valid_from and payment.key:  # a pass also covers the earlier part of its first day
        entries.update(Entry.objects.filter(key=payment.key, at__gte=get_day_start(payment.valid_from)))
    charges.update_charges([*entries], site)
    # Only a plate's latest passage can be waiting. An earlier one must not open its own gate's barrier.
    keys = {payment.key, *(entry.key for entry in entries)} - {""}
    latest = [Entry.objects.filter_passages().filter(key=key).order_newest_first().first() for key in keys]
    for entry in [*filter(None, latest), *Entry.objects.filter(pk__in=[item.pk for item in entries if not item.key])]:
        if decisions.is_at_gate(entry):
            entry_updates.review_decision(entry, Cause.REVISION if payment.reverses else Cause.JUDGEMENT)


def _get_anchor_sighting(entry: Entry | None) -> Sighting | None:
    """Prefers a camera's sighting, as a typed one can be withdrawn."""
    if not entry:
        return None
    sightings.ensure_sightings(entry)
    ordered = entry.sightings.order_by("-is_active", "-is_foreground", "at", "id")
    return ordered.filter(typed_by=None, is_active=True).first() or ordered.first()


@transaction.atomic
def pay_bill(entry_id: int, tender: Tender, user: User) -> Payment:
    """Settles all that is due for an exit, a toll passage, or a vehicle that is still inside."""
    site = shifts.lock_car_park()
    with observations.lock_entry(entry_id) as entry:
        if stored := tender.find_stored_payment(entry.key):
            return stored
        bill = bills.compute_bill(entry, site)
        if not bill.due:
            paid_message = bill.payments and _("This is already settled, with receipt %s.") % bill.payments[-1].number
            raise ValidationError(paid_message or _("Nothing is due for this entry."))
        fields = {name: getattr(bill, name) for name in ("kind", "entered_at", "billed_until")}
        payment = tender.build_payment(bill.due, bill.terms, text=entry.text, key=entry.key, **fields)
        payment.arrival, payment.departure = _get_anchor_sighting(bill.arrival), _get_anchor_sighting(bill.departure)
        if not bill.departure and bill.billed_until:
            payment.grace_until = bill.billed_until + timedelta(minutes=CarParkSettings.get_current().grace_minutes)
        _store_payment(payment, user)
        _apply_payment(payment, site)
    return payment


def find_vehicle_type(key: str) -> str:
    """Returns the type of the plate `key` from its last pass, the register, or its last entry."""
    if last_pass := passes.get_latest_passes().filter(key=key).first():
        return last_pass.terms["selection"]["vehicle_type"]
    registered = [parse_category(vehicle.category) for vehicle in Registration.objects.filter(key=key)]
    seen = Entry.objects.filter(key=key).order_newest_first().values_list("vehicle_type", flat=True)[:1]
    return next(filter(None, [*registered, *seen]), DEFAULT_VEHICLE_TYPE)


def quote_pass(text: str, vehicle_type: str, month_count: int) -> Payment:
    """Returns an unsaved payment with the dates and the price of the plate's next pass."""
    key = compute_plate_key(text)
    first_day, last_day = passes.compute_validity(key, month_count)
    tariff = Tariff.objects.find_applicable(vehicle_type := vehicle_type or find_vehicle_type(key), first_day)
    if not (tariff and tariff.pass_price):
        raise ValidationError(_("The tariff for this vehicle type has no price for a monthly pass."))
    terms, amount = bills.build_terms(tariff, vehicle_type, first_day), tariff.pass_price * month_count
    return Payment(text=text, key=key, valid_from=first_day, valid_until=last_day, amount=amount, terms=terms)


@transaction.atomic
def sell_pass(text: str, vehicle_type: str, month_count: int, tender: Tender, user: User, owner: str = "") -> Payment:
    """Sells or renews a pass, and adds the vehicle to the register if it is missing."""
    site = shifts.lock_car_park()
    if stored := tender.find_stored_payment(compute_plate_key(text)):
        return stored
    quote = quote_pass(text, vehicle_type, month_count)
    fields = {name: getattr(quote, name) for name in ("text", "key", "valid_from", "valid_until")}
    payment = tender.build_payment(quote.amount, quote.terms, kind=Kind.PASS, **fields)
    if not Registration.objects.filter(key=payment.key).exists():
        category = str(VEHICLE_TYPE_LABELS[quote.terms["selection"]["vehicle_type"]])
        (vehicle := Registration(text=text, owner=owner, category=category)).clean()
        operations.save_vehicle(vehicle, user)
    with events.collect_events():
        _store_payment(payment, user)
        _apply_payment(payment, site)
    return payment


@transaction.atomic
def reverse_payment(pk: int, reason: str, user: User, permissions: AbstractSet[Permission]) -> Payment:
    """Stores the opposite receipt in the shift of `user`. A cashier may reverse only those of their open shift."""
    site, original = shifts.lock_car_park(), Payment.objects.get(pk=pk)
    if Permission.ADMINISTER not in permissions and original.shift != shifts.find_open_shift(user):
        raise PermissionDenied(_("Only an administrator may reverse a receipt of another shift."))
    if not Payment.objects.filter_effective().filter(pk=pk).exists():
        raise ValidationError(_("This receipt is a reversal, or is already reversed."))
    names = [field.attname for field in Payment._meta.concrete_fields if field.name not in {"id", "at", "request_id"}]
    reversal = Payment(**{name: getattr(original, name) for name in names})
    reversal.amount, reversal.reverses, reversal.reason = -original.amount, original, reason
    with events.collect_events():
        _store_payment(reversal, user)
        _apply_payment(reversal, site)
    return reversal
