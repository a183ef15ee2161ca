"""Recording readings and verdicts from given values, without running the engine."""

from datetime import timedelta
from itertools import count

import pytest
from django.db import transaction
from django.utils import timezone

from recognition.entries import grouping
from recognition.entries.sightings import MAX_LIVE_AGE
from recognition.models import Camera, Entry, Photo, Reading, SiteSettings
from recognition.review import verdicts

CAR_PLATE, MISREAD_PLATE, OTHER_PLATE = "BP1A1234", "BP1A1284", "BT2B5678"

START_TIME = timezone.now().replace(microsecond=0) - timedelta(days=2)
_reading_counter = count()


def get_elapsed_seconds():
    """Returns the `second` of a reading that is taken now, and so is live."""
    return (timezone.now() - START_TIME).total_seconds()


def create_reading(text, second=0, gate="In", is_confident=True, x_offset=None, signature_value=100, **fields):
    """Creates and groups a reading without the engine. Each has a distinct box unless `x_offset` is given."""
    number, at = next(_reading_counter), START_TIME + timedelta(seconds=second)
    x = number * 1000 if x_offset is None else x_offset
    with transaction.atomic():
        direction = gate.lower() if gate in {"In", "Out"} else "either"
        camera, _ = Camera.objects.get_or_create(name=gate, direction=direction)
        live_at = at if abs(timezone.now() - at) <= MAX_LIVE_AGE else None
        photo = fields.pop("photo", None) or Photo.objects.create(
            sha256=f"{number:064}", camera=camera, captured_at=at, live_at=live_at, status="done", width=800, height=600
        )
        details = {
            "box": [x + 100, 300, x + 220, 340],
            "vehicle_box": [x, 100, x + 400, 400],
            "look": bytes([signature_value] * 108),
            "confidence": 0.99 if is_confident else 0.6,
            "doubt": "unreadable" if not text else "" if is_confident else "unsure",
        }
        reading = Reading.objects.create(photo=photo, at=at, model_text=text, **details | fields)
        grouping.record_readings([reading])
    return Reading.objects.get(pk=reading.pk)


def create_live_reading(text, age_seconds=0, *args, **kwargs):
    return create_reading(text, get_elapsed_seconds() - age_seconds, *args, **kwargs)


@pytest.fixture
def record_reading(db):
    SiteSettings.objects.create(pk=1, spot_check_percent=0)
    return create_reading


@pytest.fixture
def reviewer_user(django_user_model):
    return django_user_model.objects.create(username="clerk", role="reviewer")


@pytest.fixture
def submit_verdict(reviewer_user):
    def submit_verdict(reading, text="", outcome="plate"):
        reading.refresh_from_db()
        return verdicts.submit_verdict(reading.pk, outcome, text, reviewer_user, reading.verdict_id)

    return submit_verdict


def get_history():
    return [(entry.text, entry.state) for entry in Entry.objects.exclude_dismissed().order_by("at", "id")]
