"""Submits and undoes verdicts, with optimistic concurrency: each call states the verdict that it expects."""

from django.db import transaction
from django.utils.translation import gettext as _

from recognition.accounts import audit
from recognition.accounts.models import User
from recognition.entries import grouping, sightings
from recognition.entries.entry_updates import Cause
from recognition.entries.review_queue import Urgency
from recognition.models import Reading, SiteSettings, Verdict
from recognition.models.photo import Purpose
from recognition.plate_text import parse_plate_text


class VerdictConflictError(Exception):
    """The current verdict of `reading` is not the one that the caller expected."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        if verdict := reading.verdict:
            message = _("%(user)s has already reviewed this as “%(verdict)s”.") % {
                "user": verdict.by,
                "verdict": verdict,
            }
        else:
            message = _("The review of this has been undone meanwhile.")
        super().__init__(message)


def _lock_reading(pk: int) -> Reading:
    SiteSettings.lock_entries()
    return Reading.objects.select_related("photo__camera", "verdict__by").get(pk=pk, photo__purpose=Purpose.GATE)


def _describe_reading(reading: Reading) -> str:
    return reading.text or (reading.verdict.outcome if reading.verdict else "no text")


def _set_current_verdict(reading: Reading, verdict: Verdict | None, user: User, action_label: str) -> None:
    before = _describe_reading(reading)
    if reading.entry:
        sightings.ensure_sightings(reading.entry)
    Verdict.objects.filter(pk=reading.verdict_id or 0).update(is_current=False)
    if verdict:
        verdict.is_current = True
        verdict.save()
    reading.verdict = verdict
    reading.urgency = Urgency.SPOT_CHECK if reading.is_spot_check and not verdict else Urgency.NONE
    reading.save(update_fields=["verdict", "urgency"])
    audit.record_action(
        user, audit.Action.CORRECTION, f"{action_label} reading {reading.pk}: {before} → {_describe_reading(reading)}"
    )


def submit_verdict(pk: int, outcome: str, input_text: str, user: User, expected_verdict_id: int | None) -> Reading:
    """Records a verdict on reading `pk`, updates its entry, and returns the reading. Idempotent.

    Raises ValidationError if `input_text` is not a plate, and VerdictConflictError if the current verdict is not
    `expected_verdict_id`.
    """
    text = parse_plate_text(input_text) if outcome == Verdict.Outcome.PLATE else ""
    with transaction.atomic():
        reading = _lock_reading(pk)
        current = reading.verdict
        if current and (current.by, current.outcome, current.text) == (user, outcome, text):  # duplicate request
            return reading
        if reading.verdict_id != expected_verdict_id:
            raise VerdictConflictError(reading)
        verdict = Verdict(
            photo=reading.photo,
            box=list(reading.subject_box),
            is_plate_box=bool(reading.box),
            outcome=outcome,
            text=text,
            by=user,
            replaces=current,
        )
        _set_current_verdict(reading, verdict, user, "Reviewed")
        grouping.update_readings([reading], Cause.JUDGEMENT)
        return reading


def undo_verdict(pk: int, user: User, expected_verdict_id: int | None) -> Reading:
    """Restores the previous verdict of reading `pk`, and returns the reading.

    Raises VerdictConflictError unless the current verdict is `expected_verdict_id` and belongs to `user`.
    """
    with transaction.atomic():
        reading = _lock_reading(pk)
        if not reading.verdict or reading.verdict.pk != expected_verdict_id or reading.verdict.by != user:
            raise VerdictConflictError(reading)
        _set_current_verdict(reading, reading.verdict.replaces, user, "Undid the review of")
        grouping.update_readings([reading], Cause.REVISION)
        return reading
