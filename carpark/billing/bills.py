"""Computes what a vehicle owes from its entries, its tariff and its payments. Nothing here writes."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from operator import attrgetter
from typing import Any

from django.db.models import Q
from django.utils import timezone

from carpark import fees
from carpark.billing import passes
from carpark.fees import ZERO, Rates
from carpark.models import Charge, Payment, Tariff
from carpark.models.ledger import Kind, PaymentQuerySet
from carpark.models.tariff import DEFAULT_VEHICLE_TYPE
from recognition.entries import visits
from recognition.entries.visits import IN, OUT
from recognition.models import Entry, Match, PlateList, SiteSettings
from recognition.models.entry import EntryQuerySet

# A second exit of one plate within this time, with no arrival between, is the same visit.
MAX_REPEATED_EXIT_GAP = timedelta(minutes=15)

Terms = dict[str, Any]


@dataclass
class Bill:
    """The fee of a toll passage, of an exit's visit, or of an open visit so far."""

    entry: Entry
    arrival: Entry | None = None
    departure: Entry | None = None  # the exit or toll passage
    kind: str = ""  # empty if nothing can be charged
    terms: Terms = field(default_factory=dict)  # empty if no tariff applies
    entered_at: datetime | None = None
    billed_until: datetime | None = None
    amount: Decimal = ZERO
    exemption: str = ""  # "pass", "allow_list" or "repeated_exit"
    payments: list[Payment] = field(default_factory=list)  # effective ones, oldest first

    @property
    def settled(self) -> Decimal:
        return sum((payment.amount for payment in self.payments), ZERO)

    @property
    def due(self) -> Decimal:
        return max(self.amount - self.settled, ZERO)

    @property
    def overpaid(self) -> Decimal:
        return max(self.settled - self.amount, ZERO)

    @property
    def stay_duration(self) -> timedelta | None:
        return self.billed_until - self.entered_at if self.entered_at and self.billed_until else None

    @property
    def first_entry(self) -> Entry:
        return self.arrival or self.entry

    @property
    def vehicle_type(self) -> str:
        """The arrival's comes first, so that paying before leaving and at the exit use one tariff."""
        return self.first_entry.vehicle_type or self.entry.vehicle_type or DEFAULT_VEHICLE_TYPE


def build_terms(tariff: Tariff, vehicle_type: str, day: date) -> Terms:
    """Returns a copy of `tariff` as JSON, with the vehicle type and the day for which it was selected."""
    selection = {"vehicle_type": vehicle_type, "day": day.isoformat()}
    return {"tariff": tariff.pk, "name": tariff.name, "selection": selection, "rates": tariff.rates.to_json()}


def _select_terms(bill: Bill, known_terms: list[Terms]) -> Terms:
    """Keeps the terms of an earlier payment or charge, unless a correction changed the vehicle type or the day."""
    day = timezone.localdate(bill.entered_at or bill.entry.at)
    for terms in [*(payment.terms for payment in bill.payments), *known_terms]:
        if terms and terms["selection"] == {"vehicle_type": bill.vehicle_type, "day": day.isoformat()}:
            return terms
    tariff = Tariff.objects.find_applicable(bill.vehicle_type, day)
    return build_terms(tariff, bill.vehicle_type, day) if tariff else {}


def _get_plate_passages(entry: Entry) -> EntryQuerySet:
    return Entry.objects.filter_passages().filter(key=entry.key, direction__in=[IN, OUT])


def find_previous_passage(entry: Entry) -> Entry | None:
    if not visits.is_countable(entry):
        return None
    earlier = _get_plate_passages(entry).filter(at__lte=entry.at).exclude(at=entry.at, pk__gte=entry.pk)
    return earlier.order_newest_first().first()


def find_exit(arrival: Entry) -> Entry | None:
    if arrival.direction != IN or not arrival.paired_at:
        return None
    return _get_plate_passages(arrival).filter(direction=OUT, at=arrival.paired_at).order_by("id").first()


def _list_earlier_payments(entry: Entry, arrival: Entry) -> PaymentQuerySet:
    """Returns the payments for the stay that began with `arrival` that belong to no other exit."""
    is_prepaid = Q(departure__entry=None)  # also if its exit was withdrawn
    was_no_exit = Q(departure__entry__state=Entry.State.DISMISSED) | Q(departure__entry__is_foreground=False)
    # A correction can pair the arrival with an earlier exit than the one that was paid at.
    is_at_repeated_exit = Q(
        departure__entry__key=entry.key,
        departure__entry__paired_at=None,
        departure__entry__at__range=(entry.at, entry.at + MAX_REPEATED_EXIT_GAP),
    )
    payments = Payment.objects.filter_effective().filter(arrival__in=arrival.sightings.all())
    return payments.filter(is_prepaid | was_no_exit | is_at_repeated_exit)


def _price_stay(bill: Bill, rates: Rates, entered_at: datetime, exited_at: datetime) -> None:
    for payment in bill.payments:
        if payment.billed_until and payment.grace_until and payment.billed_until <= exited_at <= payment.grace_until:
            exited_at = payment.billed_until
    covered = passes.list_covered_intervals(bill.entry.key, entered_at, exited_at)
    uncovered, zone = fees.subtract_intervals((entered_at, exited_at), covered), timezone.get_default_timezone()
    bill.billed_until = exited_at
    bill.amount = sum((fees.compute_stay_fee(rates, start, end, zone) for start, end in uncovered), ZERO)
    bill.exemption = "pass" if covered and not uncovered else ""


def _price_bill(bill: Bill, rates: Rates) -> None:
    entry = bill.entry
    if rates.toll is None and bill.entered_at:
        bill.kind = Kind.STAY
        _price_stay(bill, rates, bill.entered_at, entry.at if bill.departure else max(timezone.now(), entry.at))
    elif rates.toll is not None or entry.direction == OUT:
        bill.kind, bill.amount = (
            (Kind.TOLL, rates.toll) if rates.toll else (Kind.LOST_ENTRY, rates.get_lost_entry_fee())
        )
        bill.departure, bill.arrival, bill.entered_at, bill.billed_until = entry, None, None, entry.at
        bill.exemption = "pass" if passes.has_valid_pass(entry.key, entry.at) else ""
    allow_matches = Match.objects.filter(entry=entry, is_withdrawn=False, plate_list__kind=PlateList.Kind.ALLOW)
    if bill.kind and not bill.exemption and allow_matches.exists():
        bill.exemption = "allow_list"
    if bill.exemption:
        bill.amount = ZERO


def _attach_visit(bill: Bill, charged_terms: list[Terms]) -> None:
    if (entry := bill.entry).direction == OUT:
        bill.departure, bill.entered_at, previous = entry, entry.paired_at, find_previous_passage(entry)
        if previous and previous.direction == IN:
            bill.arrival = previous
        elif previous and entry.at - previous.at <= MAX_REPEATED_EXIT_GAP:
            bill.exemption = "repeated_exit"  # its payments for a stay count towards the first exit
            bill.payments = [payment for payment in bill.payments if payment.kind != Kind.STAY]
    elif entry.inside:
        bill.arrival, bill.entered_at = entry, entry.at
    if bill.arrival:
        bill.payments = sorted({*bill.payments, *_list_earlier_payments(entry, bill.arrival)}, key=attrgetter("number"))
    if bill.entered_at:
        # A stay that predates every tariff has that of its exit.
        bill.terms = _select_terms(bill, [*charged_terms, bill.terms]) or bill.terms


def compute_bill(entry: Entry, site: SiteSettings) -> Bill:
    """Returns the bill of `entry`. An arrival that has left has an empty one, as its exit is charged."""
    bill = Bill(
        entry,
        payments=[*Payment.objects.filter_effective().filter(departure__in=entry.sightings.all()).order_by("number")],
    )
    charged_terms = [*Charge.objects.filter(entry=entry).values_list("terms", flat=True)]
    bill.terms = _select_terms(bill, charged_terms)
    if not (bill.terms and bill.terms["rates"]["toll"]):
        _attach_visit(bill, charged_terms)
    is_chargeable = entry.is_foreground and entry.state != Entry.State.DISMISSED and not bill.exemption
    # A charge or payment shows that the car park was on, even if it has been switched off and on since.
    has_records = charged_terms or bill.payments
    predates_car_park = site.car_park_since and entry.at < site.car_park_since and not has_records
    if bill.terms and is_chargeable and (bill.arrival is entry or not predates_car_park):
        _price_bill(bill, Rates.from_json(bill.terms["rates"]))
    return bill
