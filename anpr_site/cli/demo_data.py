"""One week of rendered gate photos for `anpr demo`. Workers process them like any other upload."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from io import BytesIO
from random import Random

from django.utils import timezone
from PIL import Image, ImageFilter

from anpr_site.cli import demo_car_park
from recognition.entries.search import get_day_start
from recognition.models import Camera, ListedPlate, PlateList, Registration, SiteSettings
from recognition.photos import ingestion
from recognition.plate_text import compute_plate_key, fold_confusable_characters, parse_plate_text
from recognition.synthesis import plate_numbers
from recognition.synthesis.scenes import render_scene

STAFF_COUNT, VISITOR_COUNT, DAY_COUNT = 12, 40, 7
SCENE_SIZE = 896, 560
LEAVING_PLATE = "BP-2-E4471"  # for the exit desk


def _create_site_rows(staff: list[str], watched_plate: str) -> dict[str, str]:
    """Creates the demo's settings, lists, registrations and cameras. Returns camera names by direction."""
    SiteSettings.objects.update_or_create(pk=1, defaults={"capacity": 30, "spot_check_percent": 5})
    PlateList.objects.get_or_create(name="Staff", kind=PlateList.Kind.ALLOW, group="Staff")
    for number, printed in enumerate(staff, 1):
        vehicle = Registration(text=printed, owner=f"Demo owner {number}", category="Light vehicle", group="Staff")
        vehicle.clean()
        Registration.objects.bulk_create([vehicle], ignore_conflicts=True)
    watch_list, _ = PlateList.objects.get_or_create(name="Stop and check", kind=PlateList.Kind.WATCH)
    text = parse_plate_text(watched_plate)
    ListedPlate.objects.get_or_create(
        plate_list=watch_list,
        text=text,
        key=compute_plate_key(text),
        shape=fold_confusable_characters(text),
        note="A demo alert",
    )
    gates = {"in": "Main gate in", "out": "Main gate out"}
    for direction, name in gates.items():
        Camera.objects.get_or_create(name=name, direction=direction)
    return gates


def _generate_passages(rng: Random, staff: list[str], visitors: list[str]) -> Iterator[tuple[datetime, str, str]]:
    """Yields (time, direction, plate text) for each passage, unsorted."""
    for days_ago in range(DAY_COUNT):
        midnight = get_day_start(timezone.localdate() - timedelta(days=days_ago))
        visits = [
            (plate, rng.gauss(8.7, 0.5), rng.gauss(8, 0.8)) for plate in rng.sample(staff, rng.randint(7, STAFF_COUNT))
        ]
        visits += [
            (plate, rng.uniform(7, 19), rng.uniform(0.2, 3)) for plate in rng.sample(visitors, rng.randint(6, 14))
        ]
        for plate, hour, stay_hours in visits:
            yield midnight + timedelta(hours=hour), "in", plate
            if rng.random() < 0.96:  # some exits are missed
                yield midnight + timedelta(hours=hour + stay_hours), "out", plate


def _render_photo(rng: Random, plate: str) -> bytes:
    image = Image.fromarray(render_scene(Random(plate), plate, SCENE_SIZE).pixels)
    image = image.rotate(rng.uniform(-3, 3), Image.Resampling.BILINEAR, translate=(rng.randint(-25, 25), 0))
    image = image.crop((50, 26, SCENE_SIZE[0] - 50, SCENE_SIZE[1] - 18))
    if rng.random() < 0.12:  # blurred photos populate the review queue
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(1.6, 2.8)))
    file = BytesIO()
    image.save(file, "JPEG", quality=85)
    return file.getvalue()


def enqueue_demo_photos() -> int:
    """Creates the demo's rows and enqueues its photos. Returns the photo count."""
    rng, now = Random(7), timezone.now()
    staff = [
        plate_numbers.fill_mask(rng, f"B{rng.choice('PPG')}-1-{rng.choice('ABC')}####") for _ in range(STAFF_COUNT)
    ]
    masks = (
        f"B{rng.choice('PPGTT')}-{rng.choice('112345')}-{rng.choice('ABCD')}####" for _ in range(VISITOR_COUNT + 1)
    )
    watched_plate, *visitors = (plate_numbers.fill_mask(rng, mask) for mask in masks)
    gates = _create_site_rows(staff, watched_plate)
    history_end = now - timedelta(minutes=3)
    passages = sorted(passage for passage in _generate_passages(rng, staff, visitors) if passage[0] < history_end)
    demo_car_park.create_car_park(gates, history_end)
    passages += [(now - timedelta(minutes=95), "in", LEAVING_PLATE), (timezone.now(), "out", LEAVING_PLATE)]
    for captured_at, direction, plate in passages:
        ingestion.ingest_photo(
            _render_photo(rng, plate),
            f"rendered-{captured_at:%m%d-%H%M%S}.jpg",
            gates[direction],
            captured_at=captured_at,
        )
    ingestion.ingest_photo(
        _render_photo(rng, watched_plate), "rendered-now.jpg", gates["in"]
    )  # live, for the gate view
    return len(passages) + 1
