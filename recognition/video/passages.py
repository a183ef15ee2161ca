"""Converts a camera's frames to passages: one per vehicle, reported once its best frame stops improving."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

from recognition.engine.detector import MIN_VEHICLE_WIDTH
from recognition.engine.pipeline import Engine
from recognition.engine.results import Doubt, EngineResult
from recognition.video.foreground import is_occluded
from recognition.video.frames import Frame
from recognition.video.limits import VideoError
from recognition.video.motion import MotionDetector
from recognition.video.tracking import (
    MAX_OCCLUSION_SECONDS,
    MAX_PREDICTION_SECONDS,
    MIN_STATIONARY_SECONDS,
    TRACK_EXPIRY_SECONDS,
    ParkedVehicle,
    Track,
    Tracker,
    TrackerObservation,
    build_observations,
)
from recognition.video.voting import SUFFICIENT_PLATE_WIDTH_PIXELS, Observation
from recognition.video.zones import Zones

# Shorter tracks are false detections: two frames of a stream, or three for an uncertain read.
MIN_CONFIDENT_SECONDS, MIN_UNCERTAIN_SECONDS = 0.15, 0.25
CONFIDENT_DEBOUNCE_SECONDS, UNCERTAIN_DEBOUNCE_SECONDS = 0.35, 0.55  # without a better frame
PLATELESS_TIMEOUT_SECONDS = 2  # a stationary vehicle without text is reported after this
MIN_PLATELESS_WIDTH_RATIO = 0.15  # of the frame; a narrower vehicle without text is not at the gate
# A live search for distant plates costs several frame intervals.
FULL_SEARCH_INTERVAL_SECONDS = 0.9


@dataclass(frozen=True)
class Passage:
    track_id: int  # repeated only by a correction of an earlier passage
    frame: Frame
    result: EngineResult  # the one vehicle and its plate
    vote_count: int  # the frames in which the plate was read
    version: str
    is_foreground: bool = True


class Departure(NamedTuple):
    track_id: int
    time: float | None  # of the last frame that showed the vehicle; None if it has reappeared


def _is_correction(observation: Observation, reported: Observation) -> bool:
    if reported.is_accepted and not observation.is_accepted and reported.key not in observation.key:
        return False  # signage, or a misread in no expected format
    if observation.is_confident:
        return not reported.is_confident or observation.key not in reported.key  # a substring indicates occlusion
    return bool(observation.key) and not reported.key


def _is_vehicle(track: Track, observation: Observation) -> bool:
    if track.visible_seconds < (MIN_CONFIDENT_SECONDS if observation.is_confident else MIN_UNCERTAIN_SECONDS):
        return False
    if observation.is_confident or track.text_seconds >= MIN_CONFIDENT_SECONDS:
        return True
    if not track.best_vehicle_observation or track.secondary_seconds > track.visible_seconds / 2:
        return False
    is_near = track.best_vehicle_observation.outer_box.width >= max(
        MIN_VEHICLE_WIDTH, MIN_PLATELESS_WIDTH_RATIO * observation.frame.box.width
    )
    return is_near and (track.has_arrived or track.has_travelled)


def _is_ready_to_report(track: Track, observation: Observation, now: float) -> bool:
    if observation.is_confident:
        return now - observation.frame.time >= CONFIDENT_DEBOUNCE_SECONDS
    if not observation.key or not observation.is_complete:
        return track.missing_seconds >= MAX_PREDICTION_SECONDS or track.stationary_seconds >= PLATELESS_TIMEOUT_SECONDS
    # A small plate is read better later if the vehicle is approaching.
    is_small = track.trajectories[0].box.width < SUFFICIENT_PLATE_WIDTH_PIXELS
    growth_times = [trajectory.grew_at for trajectory in track.trajectories if is_small]
    return now - max([observation.frame.time, *growth_times]) >= UNCERTAIN_DEBOUNCE_SECONDS


def _has_replaced(other: Track, track: Track) -> bool:
    """Whether `other` has since been at the gate without hiding `track`, whose return is then a new passage."""
    if not (other.reported and track.reported and other.reported.key and other.is_foreground and track.is_foreground):
        return False
    is_later = other.reported.frame.time > track.seen_at
    return is_later and not is_occluded(track.reported.outer_box, other.reported.outer_box)


class PassageExtractor:
    """Extracts the passages of one camera or file. Unless `is_live`, each is reported once, when its track ends."""

    def __init__(
        self,
        get_engine: Callable[[], Engine],
        zones: Zones | None = None,
        is_close_up: bool = False,
        is_live: bool = True,
        parked_vehicles: Iterable[ParkedVehicle] = (),
    ) -> None:
        self._get_engine, self._zones, self._is_close_up, self._is_live = (
            get_engine,
            zones or Zones(),
            is_close_up,
            is_live,
        )
        self._motion_detector, self._tracker, self._restored_vehicles = (
            MotionDetector(self._zones),
            Tracker(),
            list(parked_vehicles),
        )
        self._version, self._searched_at = "", -inf
        self.read_frame_count = 0
        self._departures: list[Departure] = []

    def _read_frame(self, frame: Frame) -> list[TrackerObservation]:
        engine, picture = self._get_engine(), frame.load_picture()
        is_thorough = (
            not self._is_live
            or self._is_close_up
            or abs(frame.time - self._searched_at) >= FULL_SEARCH_INTERVAL_SECONDS
        )
        if is_thorough:
            self._searched_at = frame.time
        result = self._zones.filter_result(engine.read_picture(picture, is_thorough, try_rotations=False), frame.box)
        self._version, self.read_frame_count = engine.version, self.read_frame_count + 1
        if self._is_close_up:
            plates = [plate.dismiss_doubt(Doubt.NO_VEHICLE) for plate in result.plates]
            result = replace(result, plates=plates)
        return build_observations(frame, picture, result)

    def _report_track(self, track: Track, now: float | None) -> Iterator[Passage]:
        """Yields the track's passage if it is ready and is new or a correction. `now` None skips the debounce."""
        observation = track.get_best_observation(self._is_close_up)
        if (
            not observation
            or (track.reported and not _is_correction(observation, track.reported))
            or not _is_vehicle(track, observation)
        ):
            return
        if now is None or _is_ready_to_report(track, observation, now):
            engine = self._get_engine()
            track.reported = observation = track.vote.refine_with_averaged_crop(observation, engine.reader)
            result = EngineResult(
                [observation.plate] if observation.plate else [], [observation.vehicle] if observation.vehicle else []
            )
            result = engine.add_attributes(observation.frame.load_picture(), result)
            track.was_reported_in_background = not track.is_foreground
            yield Passage(
                track.track_id, observation.frame, result, track.vote.frame_count, self._version, track.is_foreground
            )

    def _record_departure(self, track: Track, has_left: bool) -> None:
        if has_left != track.has_left and track.last_observation:
            track.has_left = has_left
            self._departures.append(Departure(track.track_id, track.seen_at if has_left else None))

    def pop_departures(self) -> list[Departure]:
        """Returns the reported vehicles that have left or reappeared since the last call."""
        departures, self._departures = self._departures, []
        return departures

    def process_frame(self, frame: Frame) -> list[Passage]:
        """Updates the tracks with `frame`, and returns the passages that became ready."""
        tracker, passages = self._tracker, list[Passage]()
        tracker.tracks += [Track.from_parked_vehicle(vehicle, frame) for vehicle in self._restored_vehicles]
        self._restored_vehicles = []
        tracker.update_tracks(
            frame, self._read_frame(frame) if self._motion_detector.should_read_frame(frame) else None
        )
        active_tracks = []
        for track in tracker.tracks:
            # A track without a plate can be re-identified only if it was stationary.
            is_expired = track.missing_seconds > (
                TRACK_EXPIRY_SECONDS
                if track.plate or track.stationary_seconds >= MIN_STATIONARY_SECONDS
                else MAX_PREDICTION_SECONDS
            )
            if track.was_reported_in_background and track.is_foreground and not track.missing_seconds:
                track.restart_vote()
            if is_expired or self._is_live:
                passages += self._report_track(track, None if is_expired else frame.time)
            if self._is_live and track.missing_seconds > MAX_OCCLUSION_SECONDS:
                track.release_frames()
            elif not self._is_live and not is_expired and track.missing_seconds > MAX_PREDICTION_SECONDS:
                track.compress_frames()
            if self._is_live and track.reported:
                self._record_departure(track, has_left=is_expired or track.missing_seconds > MAX_OCCLUSION_SECONDS)
            if not is_expired and not any(_has_replaced(other, track) for other in tracker.tracks if track.has_left):
                active_tracks.append(track)
        tracker.tracks = active_tracks
        return passages

    def flush(self) -> list[Passage]:
        """Returns the pending passages. Tracks are retained, in case the stream resumes."""
        return [passage for track in self._tracker.tracks for passage in self._report_track(track, None)]

    def extract_passages(self, frames: Iterable[Frame]) -> Iterator[Passage]:
        """Yields the passages in `frames`. On VideoError, yields the pending passages and then re-raises."""
        try:
            for frame in frames:
                yield from self.process_frame(frame)
        except VideoError:
            yield from self.flush()
            raise
        yield from self.flush()

    def get_parked_vehicles(self) -> list[ParkedVehicle]:
        return self._restored_vehicles + [
            ParkedVehicle(observation.plate.read.text, observation.is_confident, track.plate.box.round_edges())
            for track in self._tracker.tracks
            if (observation := track.reported)
            and observation.plate
            and observation.key
            and track.plate
            and track.stationary_seconds >= MIN_STATIONARY_SECONDS
        ]
