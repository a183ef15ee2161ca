"""Keeps each training photo's Rank up to date."""

from contextlib import suppress
from datetime import timedelta

from django.db import IntegrityError, transaction
from django.db.models import Min
from django.utils import timezone

from annotation.labels import appearance, suggestions, usefulness
from annotation.labels.usefulness import PlateRead, QueueItem
from annotation.models import Label, Rank, State, Version, get_training_photos
from recognition.datasets.labelled_photos import get_plate_key
from recognition.engine.image import InvalidPhotoError, Picture
from recognition.infrastructure.storage import site_storage
from recognition.models import Photo, Reading
from recognition.models.photo import PhotoQuerySet
from recognition.photos import thumbnails
from recognition.video.frames import THUMBNAIL_SIZE

MIN_REFRESH_INTERVAL = timedelta(minutes=1)  # after labels change; new photos are ranked without delay
MAX_INLINE_PHOTOS = 500  # up to this many, a page ranks the photos itself; more are left to the background worker
SIGNATURE_BATCH_SIZE = 2000  # per refresh
WRITE_BATCH_SIZE = 500


def _get_processed_photos() -> PhotoQuerySet:
    return get_training_photos().filter(status=Photo.Status.DONE)


def _compute_signature(photo: Photo) -> bytes:
    try:
        with site_storage.open(thumbnails.ensure_thumbnail(photo, thumbnails.THUMBNAIL_NAME)) as file:
            picture = Picture(file.read())
        return appearance.compute_signature(picture.extract_pixels(picture.frame, THUMBNAIL_SIZE, "L"))
    except (FileNotFoundError, InvalidPhotoError):
        return b""


def _load_items() -> list[QueueItem]:
    photos = _get_processed_photos().exclude(rank=None)
    rows = photos.order_by("camera", "captured_at", "id").values_list(
        "pk", "camera", "rank__signature", "annotation__state"
    )
    items = {
        pk: QueueItem(pk, camera_id, bytes(signature), bool(state), state == State.VERIFIED)
        for pk, camera_id, signature, state in rows
    }
    readings = Reading.objects.filter(photo__in=photos, part__in=[Reading.Part.MAIN, Reading.Part.LOOSE]).order_by()
    for pk, text, confidence, doubt in readings.values_list("photo", "model_text", "confidence", "doubt"):
        if pk in items:
            items[pk].reads.append(PlateRead(get_plate_key(text), confidence, doubt))
    for pk, text in Label.objects.exclude(plate="").order_by().values_list("annotation", "plate"):
        if pk in items:
            items[pk].label_texts.append(text)
    return list(items.values())


def _is_ranking_stale() -> bool:
    if Rank.objects.filter(ranked_at=None).exists():
        return True
    ranked_at = Rank.objects.aggregate(oldest=Min("ranked_at"))["oldest"]
    if not ranked_at or timezone.now() - ranked_at < MIN_REFRESH_INTERVAL:
        return False
    change_times = Version.objects.values_list("saved_at", flat=True).first(), suggestions.get_last_reread_time()
    return any(time and time > ranked_at for time in change_times)


def _write_ranks(ranks: list[Rank], fields: list[str]) -> None:
    for start in range(0, len(ranks), WRITE_BATCH_SIZE):
        # If a photo was deleted meanwhile, the next refresh writes the rest of its batch.
        with suppress(IntegrityError), transaction.atomic():
            batch = ranks[start : start + WRITE_BATCH_SIZE]
            Rank.objects.bulk_create(batch, update_conflicts=True, update_fields=fields, unique_fields=["photo"])


def refresh_ranking() -> None:
    """Ranks all photos again if any is new, or if labels or readings have changed."""
    new_photos = _get_processed_photos().filter(rank=None)[:SIGNATURE_BATCH_SIZE]
    _write_ranks([Rank(photo=photo, signature=_compute_signature(photo)) for photo in new_photos], ["signature"])
    if not _is_ranking_stale():
        return
    started_at, items, fields = timezone.now(), _load_items(), list(usefulness.Score._fields)
    scored_ranks = Rank.objects.exclude(ranked_at=None)  # a row that another process has just added stays stale
    stored = {pk: tuple(values) for pk, *values in scored_ranks.values_list("pk", *fields)}
    changed_ranks = [
        Rank(photo_id=item.pk, signature=item.signature, ranked_at=started_at, **score._asdict())
        for item, score in zip(items, usefulness.score_items(items), strict=True)
        if stored.get(item.pk) != score
    ]
    _write_ranks(changed_ranks, [*fields, "ranked_at"])
    scored_ranks.update(ranked_at=started_at)


def refresh_small_ranking() -> None:
    if get_training_photos()[: MAX_INLINE_PHOTOS + 1].count() <= MAX_INLINE_PHOTOS:
        refresh_ranking()
