"""Sends pending deliveries. Each receiver has its own thread, so a slow one blocks no other receiver or worker."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Now
from django.utils import timezone
from django.utils.translation import gettext as _

from recognition.models import Entry
from recognition.webhooks import transports
from recognition.webhooks.models import Delivery, Event, Receiver

DELIVERY_POLL_SECONDS = 0.05
RECEIVER_POLL_SECONDS = 1  # detects added and deactivated receivers
BACKLOG_BACKOFF_SECONDS = 1  # after a failure, before expired deliveries are retried; limits the request rate
LEASE_DURATION = timedelta(seconds=30)  # if the process exits during an attempt, the delivery is due again after this
MAX_RETRY_DELAY = timedelta(minutes=1)
MAX_RETRY_AGE = timedelta(days=7)
RETENTION_PERIOD = timedelta(days=30)
PRUNE_INTERVAL_SECONDS = 3600

logger = logging.getLogger(__name__)


def _get_pending_deliveries(receiver_id: int) -> QuerySet[Delivery]:
    return Delivery.objects.filter(receiver=receiver_id, state=Delivery.State.WAITING)


def _get_next_delivery(receiver_id: int, in_backoff: bool) -> Delivery | None:
    """Returns the next due delivery, unexpired ones first. If `in_backoff`, expired deliveries are skipped."""
    due = _get_pending_deliveries(receiver_id).filter(due_at__lte=Now())
    if not due.exists():
        return None
    earlier = _get_pending_deliveries(receiver_id).filter(subject=OuterRef("subject"), pk__lt=OuterRef("pk"))
    due = due.filter(~Exists(earlier), receiver__is_active=True).select_related("receiver")
    unexpired = due.filter(expires_at__gt=timezone.now()).order_by("attempts", "pk").first()
    return unexpired or (None if in_backoff else due.order_by("due_at", "pk").first())


def _record_receiver_health(receiver: Receiver, is_delivered: bool) -> None:
    if is_delivered and receiver.failing_since:  # the receiver has recovered, so cancel the retry delays
        _get_pending_deliveries(receiver.pk).update(due_at=Now())
    if is_delivered == bool(receiver.failing_since):
        Receiver.objects.filter(pk=receiver.pk).update(failing_since=None if is_delivered else timezone.now())


def _is_allow_revoked(delivery: Delivery) -> bool:
    """Whether `delivery` is a `match.allow` for an entry whose decision has since changed."""
    if delivery.event != Event.MATCH_ALLOW:
        return False
    entries = Entry.objects.filter(pk=delivery.data["entry"]["id"])
    return entries.filter(decision__in=[Entry.Decision.DENY, Entry.Decision.ASK]).exists()


def attempt_delivery(delivery: Delivery) -> bool:
    """Makes one attempt, unless another process has claimed it. Returns False only if the attempt failed."""
    row, now = Delivery.objects.filter(pk=delivery.pk), timezone.now()
    unclaimed = row.filter(state=Delivery.State.WAITING, attempts=delivery.attempts)
    if delivery.receiver.drops_late and now > delivery.expires_at:
        unclaimed.update(state=Delivery.State.DROPPED)
        return True
    if _is_allow_revoked(delivery):
        unclaimed.update(state=Delivery.State.DROPPED, outcome=_("The vehicle is no longer allowed."))
        return True
    delivery.attempts += 1
    if not unclaimed.update(attempts=delivery.attempts, tried_at=now, due_at=Now() + LEASE_DURATION):
        return True
    is_delivered, delivery.outcome = transports.send_delivery(delivery, now)
    if is_delivered:
        delivery.state = Delivery.State.SENT
    elif delivery.event == Event.TEST or now > delivery.created_at + MAX_RETRY_AGE:
        delivery.state = Delivery.State.FAILED
    retry_delay = min(MAX_RETRY_DELAY, timedelta(seconds=2 ** min(delivery.attempts - 1, 20)))
    with transaction.atomic():
        row.update(state=delivery.state, outcome=delivery.outcome[:300], due_at=Now() + retry_delay)
        _record_receiver_health(delivery.receiver, is_delivered)
    return is_delivered


def send_test_event(receiver: Receiver) -> Delivery:
    """Sends a test event synchronously, without retries."""
    delivery = Delivery(receiver=receiver, event=Event.TEST, data={}, due_at=Now() + LEASE_DURATION)
    delivery.set_expiry()
    delivery.save()
    attempt_delivery(delivery)
    return delivery


def requeue_deliveries(deliveries: QuerySet[Delivery]) -> int:
    """Requeues `deliveries` with their original ids and expiry times. Returns their count."""
    return deliveries.update(state=Delivery.State.WAITING, due_at=Now())


def send_next_delivery(receiver_id: int, in_backoff: bool = False) -> bool | None:
    """Returns the result of `attempt_delivery`, or None if no delivery is due."""
    delivery = _get_next_delivery(receiver_id, in_backoff)
    return attempt_delivery(delivery) if delivery else None


def prune_deliveries() -> None:
    Delivery.objects.filter(created_at__lt=timezone.now() - RETENTION_PERIOD).delete()


@contextmanager
def _recover_from_errors(stop: threading.Event) -> Iterator[None]:
    """Logs and suppresses any exception, resets the database connection, and waits before the next iteration."""
    try:
        yield
    except Exception as error:  # usually a transient database outage
        logger.warning("Webhooks are held up: %r", error)
        connection.close()
        stop.wait(RECEIVER_POLL_SECONDS)


def _run_sender(receiver_id: int, stop: threading.Event) -> None:
    backoff_until = 0.0
    while not stop.is_set():
        with _recover_from_errors(stop):
            is_delivered = send_next_delivery(receiver_id, in_backoff=time.monotonic() < backoff_until)
            if is_delivered is None:
                stop.wait(DELIVERY_POLL_SECONDS)
            else:
                backoff_until = 0 if is_delivered else time.monotonic() + BACKLOG_BACKOFF_SECONDS
    connection.close()


def _supervise_senders(stop: threading.Event) -> None:
    senders: dict[int, tuple[threading.Thread, threading.Event]] = {}
    prune_at = 0.0
    while not stop.is_set():
        with _recover_from_errors(stop):
            active = set(Receiver.objects.filter(is_active=True).values_list("pk", flat=True))
            for pk in senders.keys() - active:
                senders.pop(pk)[1].set()
            for pk in active - senders.keys():
                sender_stop = threading.Event()
                senders[pk] = threading.Thread(target=_run_sender, args=(pk, sender_stop), daemon=True), sender_stop
                senders[pk][0].start()
            if time.monotonic() > prune_at:
                prune_deliveries()
                prune_at = time.monotonic() + PRUNE_INTERVAL_SECONDS
            stop.wait(RECEIVER_POLL_SECONDS)
    for _thread, sender_stop in senders.values():
        sender_stop.set()
    for thread, _sender_stop in senders.values():
        thread.join(RECEIVER_POLL_SECONDS)
    connection.close()


@contextmanager
def run_dispatcher() -> Iterator[None]:
    """Sends deliveries in background threads until the block exits."""
    stop = threading.Event()
    supervisor = threading.Thread(target=_supervise_senders, args=(stop,), daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stop.set()
        supervisor.join(2 * RECEIVER_POLL_SECONDS)
