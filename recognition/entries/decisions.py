"""The one decision for each passage: allow, deny or ask the guard, with a reason.

A higher layer adds rules with `register_rule`, and calls `entry_updates.review_decision` when their inputs change.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from recognition.models import Camera, Entry, Match, Registration
from recognition.models.entry import REASON_LABELS

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

ALLOW, DENY, ASK = Entry.Decision.ALLOW, Entry.Decision.DENY, Entry.Decision.ASK


class Decision(NamedTuple):
    outcome: str
    reason: str


@dataclass(frozen=True)
class Facts:
    """A rule's input. The entry's visit is already paired."""

    entry: Entry
    matches: list[Match]  # current ones
    registrations: list[Registration]  # valid or not


class Priority(IntEnum):
    """Rules run in ascending priority, and the first decision applies."""

    GUARD = 0
    WATCH = 10
    IDENTITY = 20  # later rules see only a foreground vehicle with a known plate
    RESTRICTION = 30  # conditions that override an allow list
    GRANT = 40
    EXPLANATION = 50


Rule = Callable[[Facts], Decision | None]
DEFAULT_DECISION = Decision(ASK, "not_listed")
REASON_LABELS[DEFAULT_DECISION.reason] = _("On no list")
_rules: list[tuple[int, Rule]] = []


def register_rule(priority: int, reason_labels: Mapping[str, "StrOrPromise"]) -> Callable[[Rule], Rule]:
    """Returns a decorator that adds a rule. `reason_labels` has the text for guards of each reason that it gives."""

    def add_rule(rule: Rule) -> Rule:
        REASON_LABELS.update(reason_labels)
        _rules.append((priority, rule))
        _rules.sort(key=lambda item: item[0])
        return rule

    return add_rule


def decide_passage(facts: Facts) -> Decision:
    return next(filter(None, (rule(facts) for _priority, rule in _rules)), DEFAULT_DECISION)


def is_at_gate(entry: Entry, tolerance: timedelta = timedelta()) -> bool:
    """Whether `entry` is live: still waiting, with no other vehicle seen at its gate over `tolerance` later."""
    if not (entry.live_at and entry.live_until and timezone.now() < entry.live_until):
        return False
    if entry.direction == Camera.Direction.IN and entry.paired_at and entry.paired_at <= timezone.now():
        return False  # it has already come out again
    return not Entry.objects.filter(camera=entry.camera_id, live_at__gt=entry.live_at + tolerance).exists()


@register_rule(Priority.GUARD, {"guard": _("Decided by the guard"), "dismissed": _("Not a vehicle")})
def _apply_human_decision(facts: Facts) -> Decision | None:
    if facts.entry.state == Entry.State.DISMISSED:
        return Decision(DENY, "dismissed")
    return Decision(facts.entry.guard_decision, "guard") if facts.entry.guard_decision else None


@register_rule(Priority.WATCH, {"watch_list": _("On a watch list"), "near_watch_list": _("May be on a watch list")})
def _check_watch_lists(facts: Facts) -> Decision | None:
    matches = [match for match in facts.matches if match.is_watch]
    if any(not match.is_near for match in matches):
        return Decision(DENY, "watch_list")
    return Decision(ASK, "near_watch_list") if matches else None


@register_rule(
    Priority.IDENTITY,
    {
        "background": _("Not at the gate"),
        "unread": _("No list could be checked"),
        "doubtful": _("The read is doubtful"),
    },
)
def _check_identity(facts: Facts) -> Decision | None:
    if not facts.entry.is_foreground:
        return Decision(ASK, "background")
    return None if facts.entry.is_confident else Decision(ASK, "doubtful" if facts.entry.key else "unread")


@register_rule(Priority.GRANT, {"allow_list": _("On an allow list")})
def _check_allow_lists(facts: Facts) -> Decision | None:
    return Decision(ALLOW, "allow_list") if any(not match.is_watch for match in facts.matches) else None


@register_rule(
    Priority.EXPLANATION, {"not_yet_valid": _("Its pass is not yet valid"), "expired": _("Its pass has expired")}
)
def _check_validity_dates(facts: Facts) -> Decision | None:
    day = timezone.localdate(facts.entry.at)
    if any(vehicle.valid_from and day < vehicle.valid_from for vehicle in facts.registrations):
        return Decision(ASK, "not_yet_valid")
    if facts.registrations and all(
        vehicle.valid_until and vehicle.valid_until < day for vehicle in facts.registrations
    ):
        return Decision(ASK, "expired")
    return None
