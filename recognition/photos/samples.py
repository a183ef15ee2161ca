"""The sample photos, which are read like any other but make no entries."""

from recognition.infrastructure import locks
from recognition.infrastructure.storage import site_storage
from recognition.models import Photo
from recognition.models.photo import Purpose
from recognition.photos import original_files, thumbnails

SAMPLE_FILE_NAMES = ["private.jpg", "taxi.jpg", "government.jpg"]


def has_samples() -> bool:
    return Photo.objects.filter(purpose=Purpose.SAMPLE).exists()


def remove_samples() -> None:
    """Deletes the sample photos, and the files that no other photo shares."""
    with locks.lock_file_deletion(wait=True), original_files.lock_for_deletion():
        samples = Photo.objects.filter(purpose=Purpose.SAMPLE)
        files = {photo.sha256: thumbnails.list_photo_files(photo) for photo in samples.prefetch_related("readings")}
        samples.delete()
        for sha256 in files.keys() - set(Photo.objects.filter(sha256__in=files).values_list("sha256", flat=True)):
            site_storage.delete_files(files[sha256])
