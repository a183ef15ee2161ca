import pytest

from recognition.engine.attributes import VehicleAttributes
from recognition.engine.geometry import Box
from recognition.engine.results import Detection, EngineResult, Plate, Read
from recognition.entries import visits
from recognition.models import Camera, Entry, Match
from recognition.video.foreground import select_foreground_vehicles
from tests.support import photos
from tests.support.plate_lists import create_listed_plate
from tests.support.webhooks import list_event_plates

NEAR, BESIDE, BEHIND = Box(100, 200, 400, 700), Box(450, 220, 740, 690), Box(450, 50, 700, 420)


@pytest.mark.parametrize(
    ("vehicle_type", "with_plates", "without_plates", "expected"),
    [
        ("car", [NEAR, BESIDE], [], [NEAR]),
        ("two_wheeler", [NEAR, BESIDE], [], [NEAR, BESIDE]),
        ("two_wheeler", [NEAR, BEHIND], [], [NEAR]),
        ("car", [BEHIND], [NEAR], [NEAR]),  # a stranger without a plate, in front of a readable car
        ("car", [BESIDE], [NEAR], [BESIDE]),
    ],
)
def test_foreground_is_nearest_vehicle_or_two_wheelers_abreast(vehicle_type, with_plates, without_plates, expected):
    vehicles = [Detection(box, 0.9) for box in with_plates + without_plates]
    plates = [
        Plate(item.box.add_margin(-0.4, -0.45), Read("A", "A", 1, []), item, None)
        for item in vehicles[: len(with_plates)]
    ]
    result = EngineResult(plates, vehicles, attributes={item.box: VehicleAttributes(vehicle_type) for item in vehicles})
    assert [vehicle.box for vehicle in select_foreground_vehicles(result, Box(0, 0, 1000, 800))] == expected


@pytest.fixture
def read_shared_photo(read_photo, all_events_webhook):
    Camera.objects.create(name="In", direction="in")
    return lambda name: read_photo((photos.SHARED_DIRECTORY / f"data/eval/{name}.jpg").read_bytes(), camera="In")


@pytest.mark.shared
def test_only_front_vehicle_is_at_gate_and_inside(read_shared_photo, log_in):
    names = [f"openalpr/{number:04}" for number in (2, 3, 34, 49, 120)] + ["bhutan-rendered/0010", "caltech/0018"]
    for count, name in enumerate(names, 1):
        widest = max(read_shared_photo(name).readings.exclude(box=None), key=lambda reading: reading.plate.width)
        [arrival] = log_in("guard").get("/gate/").context["status"].arrivals
        assert (arrival.entry.text, visits.get_open_visits().count()) == (widest.text, count), name


@pytest.mark.shared
def test_allowed_car_behind_stranger_opens_nothing(read_shared_photo):
    create_listed_plate("allow", "2ZGU047")
    read_shared_photo("caltech/0010")
    assert (Entry.objects.get(text="2ZGU047").reason, list_event_plates("match.allow")) == ("background", [])


@pytest.mark.shared
def test_listed_plate_without_vehicle_makes_entry_and_alert(read_shared_photo):
    create_listed_plate("watch", "08E6CK")
    read_shared_photo("openalpr/0112")
    assert (Match.objects.get().entry.key, len(list_event_plates("match.watch"))) == ("08E6CK", 1)
