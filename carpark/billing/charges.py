"""Keeps the stored charges equal to the bills of their entries. Everything here requires the entries lock."""

from django.dispatch import receiver

from carpark.billing import bills, occupancy
from carpark.models import Charge, Payment
from recognition.entries import entry_updates, grouping
from recognition.entries.entry_updates import Cause
from recognition.entries.visits import OUT
from recognition.models import Entry, Sighting, SiteSettings
from recognition.webhooks import events


def update_charge(entry: Entry, site: SiteSettings) -> bool:
    """Stores the bill of `entry`, if it is final or was paid. Returns whether an existing charge's balance changed."""
    bill, stored = bills.compute_bill(entry, site), Charge.objects.filter(entry=entry)
    previous = stored.first()
    is_paid_here = any(payment.departure_id for payment in bill.payments)
    if not (bill.terms and ((bill.kind and bill.departure) or (is_paid_here and not bill.kind))):
        return bool(previous and stored.delete())
    kind = bill.kind or bill.payments[0].kind
    values = {"kind": kind, "tariff_id": bill.terms["tariff"], "terms": bill.terms}
    values |= {"amount": bill.amount, "settled": bill.settled}
    if not previous:
        Charge.objects.create(entry=entry, **values)
    elif any(getattr(previous, name) != value for name, value in values.items()):
        stored.update(**values)
    return previous is not None and previous.due != bill.amount - bill.settled


def _find_next_exit(entry: Entry) -> Entry | None:
    """Returns the exit whose bill depends on `entry`: that of its visit, or one that repeats it."""
    if entry.direction != OUT:
        return bills.find_exit(entry)
    repeats = Entry.objects.filter(key=entry.key, at__gt=entry.at, at__lte=entry.at + bills.MAX_REPEATED_EXIT_GAP)
    return repeats.filter(direction=OUT).order_by("at", "id").first() if entry.key else None


def update_charges(entries: list[Entry], site: SiteSettings) -> None:
    """Updates the charges of `entries` and of the exits that depend on them."""
    for entry in {*entries, *filter(None, map(_find_next_exit, entries))}:
        if update_charge(entry, site):
            entry_updates.review_decision(entry, Cause.REVISION)


@receiver(grouping.sighting_replaced)
def _move_payments(sighting: Sighting, successor: Sighting, **_kwargs: object) -> None:
    for field_name in ("arrival", "departure"):
        Payment.objects.filter(**{field_name: sighting}).update(**{field_name: successor})


@events.register_entry_listener
def _follow_entry_changes(entry_ids: set[int]) -> None:
    if not (site := SiteSettings.objects.filter(has_car_park=True).first()):
        return
    update_charges(list(Entry.objects.filter(pk__in=entry_ids)), site)
    occupancy.publish_changes()
