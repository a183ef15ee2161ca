"""Rendered frames through the real engine."""

import weakref
from itertools import chain

import cv2
import pytest

from recognition.engine.results import Doubt
from recognition.video.motion import TRAILING_FRAME_COUNT
from recognition.video.passages import PassageExtractor
from recognition.video.zones import Zones
from tests.support import clips, photos
from tests.support.clips import overlay_car, render_passage, render_road, repeat_frame

LEFT_ZONE = [[0, 0], [0.4, 0], [0.4, 1], [0, 1]]


def get_plate_texts(passages):
    return [plate.read.text for passage in passages for plate in passage.result.plates]


@pytest.fixture
def extract_passages(engine):
    def run_extractor(*parts, rate=clips.FRAME_RATE, **options):
        return list(
            PassageExtractor(lambda: engine, **options).extract_passages(clips.build_frames(chain(*parts), rate=rate))
        )

    return run_extractor


def test_each_passage_is_reported_once_within_second_of_its_best_frame(engine):
    extractor, reports = PassageExtractor(lambda: engine), []
    pictures = chain(
        render_passage("BP-1-A1234"), render_passage("BP-1-A1235"), render_passage("BT-2-B5678", seed=5), repeat_frame()
    )
    for frame in clips.build_frames(pictures):
        reports += [(passage, frame.time) for passage in extractor.process_frame(frame)]
    assert get_plate_texts(passage for passage, _ in reports) == ["BP1A1234", "BP1A1235", "BT2B5678"]
    assert not extractor.flush()
    for passage, reported_at in reports:
        [plate] = passage.result.plates
        assert (plate.doubt, passage.vote_count > 5, reported_at - passage.frame.time < 1) == (None, True, True)
        assert plate.box.width > 75  # its initial width was 60 pixels


def test_parked_vehicle_is_reported_once_and_static_frames_are_skipped(engine):
    extractor, parked = PassageExtractor(lambda: engine), overlay_car(render_road(), "BP-1-A1234", 0.42, 0.33)
    first = list(extractor.extract_passages(clips.build_frames(repeat_frame(parked, 5))))
    assert extractor.read_frame_count == TRAILING_FRAME_COUNT + 1
    # Another vehicle occludes it, and then the camera is offline for hours.
    later = clips.build_frames(
        chain(render_passage("BT-2-B5678", seed=5, background=parked), repeat_frame(parked)), start=5
    )
    assert get_plate_texts([*first, *extractor.extract_passages(later)]) == ["BP1A1234", "BT2B5678"]
    assert not list(extractor.extract_passages(clips.build_frames(repeat_frame(parked // 2 + 20, 2), start=20_000)))
    restarted = PassageExtractor(lambda: engine, parked_vehicles=extractor.get_parked_vehicles())
    assert not list(restarted.extract_passages(clips.build_frames(repeat_frame(parked))))


def test_occluded_vehicle_is_reidentified(extract_passages):
    car = overlay_car(render_road(), "BP-1-A1234")
    assert get_plate_texts(
        extract_passages(repeat_frame(car), repeat_frame(seconds=10), repeat_frame(car), repeat_frame(seconds=0.2))
    ) == ["BP1A1234"]


def test_same_plate_after_track_expiry_is_new_passage(engine):
    extractor = PassageExtractor(lambda: engine)
    visits = (
        clips.build_frames(chain(render_passage("BP-1-A1234", 1), repeat_frame(seconds=0.3)), start)
        for start in (0, 600)
    )
    assert get_plate_texts(extractor.extract_passages(chain(*visits))) == ["BP1A1234"] * 2


def test_consecutive_vehicles_are_distinguished_at_one_fps(extract_passages):
    cars = (overlay_car(render_road(), printed, seed=seed) for printed, seed in (("BP-1-A1234", 3), ("BP-1-A1235", 5)))
    assert get_plate_texts(
        extract_passages([render_road()], *([car] * 2 for car in cars), [render_road()], rate=1)
    ) == ["BP1A1234", "BP1A1235"]


def test_vehicle_with_no_plate_is_one_passage(extract_passages):
    [passage] = extract_passages(repeat_frame(seconds=0.2), render_passage(None), repeat_frame(seconds=2))
    assert (get_plate_texts([passage]), len(passage.result.vehicles)) in [([], 1), ([""], 1)]


@pytest.mark.parametrize(
    ("zones", "expected"), [({"read": [LEFT_ZONE]}, "BP1A1234"), ({"ignore": [LEFT_ZONE]}, "BT2B5678")]
)
def test_zones_filter_passages_by_lane(extract_passages, zones, expected):
    both = overlay_car(overlay_car(render_road(), "BP-1-A1234", 0.22, 0.36), "BT-2-B5678", 0.72, 0.36, seed=5)
    [passage] = extract_passages([render_road()], repeat_frame(both), zones=Zones(**zones))
    assert get_plate_texts([passage]) == [expected]


def test_uncertain_read_is_corrected_under_same_track_id(extract_passages):
    car = overlay_car(render_road(), "BP-1-A1234")
    parts = [render_road()], repeat_frame(cv2.GaussianBlur(car, (0, 0), 2.6), 3), repeat_frame(car)
    uncertain, confident = extract_passages(*parts)
    assert (uncertain.track_id, get_plate_texts([confident]), confident.result.plates[0].doubt) == (
        confident.track_id,
        ["BP1A1234"],
        None,
    )
    assert all(plate.doubt for plate in uncertain.result.plates)
    assert get_plate_texts(extract_passages(*parts, is_live=False)) == ["BP1A1234"]


def test_static_sign_is_not_assigned_to_passing_vehicle(extract_passages):
    sign = photos.render_car_scene("BP-1-A1234")
    x0, y0, x1, y1 = sign.plate.round_edges()
    sign_pixels = cv2.resize(sign.pixels[y0:y1, x0:x1], None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA)

    def add_sign(pixels):
        pixels = pixels.copy()
        pixels[250 : 250 + sign_pixels.shape[0], 270 : 270 + sign_pixels.shape[1]] = sign_pixels
        return pixels

    passages = extract_passages(map(add_sign, chain(repeat_frame(seconds=3), render_passage(None), repeat_frame())))
    assert [plate.doubt for passage in passages for plate in passage.result.plates if plate.read.text] == [
        Doubt.NO_VEHICLE
    ]


def test_file_mode_releases_pixels_of_departed_vehicle(engine):
    extractor, references = PassageExtractor(lambda: engine, is_live=False), []
    for frame in clips.build_frames(chain(render_passage("BP-1-A1234", 0.8), repeat_frame(seconds=2))):
        references.append(weakref.ref(frame.load_picture()))
        assert not extractor.process_frame(frame)
    assert not any(picture() for picture in references[:8])
    [passage] = extractor.flush()
    assert (
        get_plate_texts([passage])
        == [engine.read_picture(passage.frame.load_picture()).plates[0].read.text]
        == ["BP1A1234"]
    )


def test_each_foreign_plate_makes_one_passage_with_its_format_doubt(extract_passages):
    passages = extract_passages(render_passage("7ABC123"), render_passage("7ABC124"), repeat_frame())
    plates = [(plate.read.text, plate.doubt) for passage in passages for plate in passage.result.plates]
    assert plates == [("7ABC123", Doubt.UNEXPECTED_FORMAT), ("7ABC124", Doubt.UNEXPECTED_FORMAT)]


def test_complete_read_corrects_truncated_read(extract_passages):
    truncated, complete = extract_passages(
        repeat_frame(overlay_car(render_road(), "BP-1-A12")), repeat_frame(overlay_car(render_road(), "BP-1-A1234"))
    )
    assert (truncated.track_id, truncated.result.plates[0].doubt) == (complete.track_id, Doubt.CUT_OFF)
    assert (get_plate_texts([complete]), complete.result.plates[0].doubt) == (["BP1A1234"], None)


def test_return_after_another_vehicle_is_new_passage_and_departures_are_reported(engine):
    extractor = PassageExtractor(lambda: engine)
    car, other = overlay_car(render_road(), "BP-1-A1234"), overlay_car(render_road(), "BT-2-B5678", seed=5)
    scenes = [render_road(), car, render_road(), other, render_road(), car]
    frames = clips.build_frames(chain(*(repeat_frame(scene, 3, rate=2) for scene in scenes)), rate=2)
    first, second, third = extractor.extract_passages(frames)
    assert get_plate_texts([first, second, third]) == ["BP1A1234", "BT2B5678", "BP1A1234"]
    assert extractor.pop_departures() == [(first.track_id, 5.5), (second.track_id, 11.5)]


def test_queued_vehicle_is_background_until_it_drives_to_the_gate(extract_passages):
    queued = overlay_car(render_road(), "BT-2-B5678", 0.16, 0.28, seed=5)
    approach = [
        overlay_car(render_road(), "BT-2-B5678", 0.16 + step / 30, 0.28 + step / 60, seed=5) for step in range(11)
    ]
    waiting = [render_road()], repeat_frame(overlay_car(queued, "BP-1-A1234", 0.65), 2), repeat_frame(queued, 1.5)
    passages = extract_passages(*waiting, approach, repeat_frame(approach[-1]))
    reports = [(passage.result.plates[0].read.text, passage.is_foreground) for passage in passages]
    assert (sorted(reports[:2]), reports[2:]) == ([("BP1A1234", True), ("BT2B5678", False)], [("BT2B5678", True)])
    assert passages[2].frame.time > 3.5
