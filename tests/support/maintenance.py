"""Helpers for the tests of backups, retention and erasure."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from django.db import connection
from django.db.models import F

from recognition import jobs
from recognition.models import Entry, Job, Photo, Sighting

FIRST_PLATE, SECOND_PLATE = "BP1A1234", "BT2B5678"


def run_on_new_connection(action):
    """Returns the result of `action`, called in a thread with a separate database connection."""

    def run_action():
        try:
            return action()
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        return pool.submit(run_action).result()


def run_jobs():
    while job := Job.objects.filter(state=Job.State.QUEUED).exclude(kind=Job.READ_KIND).order_by("pk").first():
        jobs.execute_job(job.pk, "tests")


def backdate_photo(photo, days):
    """Moves the timestamps of `photo` and its entries back by `days`."""
    shift = timedelta(days=days)
    Photo.objects.filter(pk=photo.pk).update(received_at=F("received_at") - shift, captured_at=F("captured_at") - shift)
    Entry.objects.filter(best__photo=photo).update(at=F("at") - shift, last_seen_at=F("last_seen_at") - shift)
    Sighting.objects.filter(reading__photo=photo).update(at=F("at") - shift)
    return photo
