"""Leases, which keep two annotators from being given the same photo."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from annotation.models import Annotation, Lease, State, get_training_photos
from recognition.accounts.models import User
from recognition.models.photo import PhotoQuerySet

LEASE_DURATION = timedelta(minutes=3)  # an open editor renews its leases every minute
MAX_CANDIDATES = 200


class LeaseResult(NamedTuple):
    leased_ids: list[int]
    holders: dict[int, str]  # by photo id, the names of the other users who hold skipped candidates


def exclude_leased_photos(photos: PhotoQuerySet, user: User) -> PhotoQuerySet:
    """Returns `photos` without those that another user holds."""
    leases = Lease.objects.filter(expires_at__gt=timezone.now()).exclude(user=user)
    return photos.exclude(pk__in=leases.values("photo"))


def find_finished_photos(photo_ids: Sequence[int], user: User) -> set[int]:
    """Returns the ids of the photos that are deleted, set aside, or verified by someone other than `user`."""
    finished = Annotation.objects.filter(pk__in=photo_ids).exclude(state=State.DRAFT).exclude(verified_by=user)
    remaining = get_training_photos().filter(pk__in=photo_ids).exclude(pk__in=finished.values("pk"))
    return set(photo_ids).difference(remaining.values_list("pk", flat=True))


@transaction.atomic
def lease_photos(user: User, candidate_ids: Sequence[int], count: int) -> LeaseResult:
    """Replaces the leases of `user` with the first `count` of `candidate_ids` that no other user holds."""
    now, result = timezone.now(), LeaseResult([], {})
    Lease.objects.filter(Q(user=user) | Q(expires_at__lte=now)).delete()
    existing_ids = set(get_training_photos().filter(pk__in=candidate_ids).values_list("pk", flat=True))
    for pk in filter(existing_ids.__contains__, candidate_ids):
        if len(result.leased_ids) == count:
            break
        lease, _ = Lease.objects.get_or_create(photo_id=pk, defaults={"user": user, "expires_at": now + LEASE_DURATION})
        if lease.user_id == user.pk:
            result.leased_ids.append(pk)
        else:
            result.holders[pk] = lease.user.username
    return result


def lease_next_photos(user: User, photos: PhotoQuerySet, count: int) -> list[int]:
    """Leases up to `count` of the ordered `photos`, and returns their ids."""
    candidate_ids = exclude_leased_photos(photos, user).values_list("pk", flat=True)[:MAX_CANDIDATES]
    return lease_photos(user, list(candidate_ids), count).leased_ids
