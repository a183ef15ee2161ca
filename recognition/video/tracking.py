"""Tracks vehicles across frames by position and plate text."""

from dataclasses import dataclass, replace
from itertools import count
from math import inf
from typing import NamedTuple

import cv2
from rapidfuzz.distance import Levenshtein

from recognition.engine.alphabet import merge_o_and_zero
from recognition.engine.geometry import Box, Pixels
from recognition.engine.image import Picture
from recognition.engine.results import Candidate, Detection, Doubt, EngineResult, Plate, Read
from recognition.video import frame_averaging
from recognition.video.foreground import are_abreast, select_foreground_vehicles
from recognition.video.frames import Frame
from recognition.video.voting import Observation, VoteAccumulator

MAX_PREDICTION_SECONDS = 1.5  # an undetected vehicle's position is extrapolated for this long
MAX_CONTINUOUS_GAP_SECONDS = 0.45  # too short for another vehicle to take the same position
MAX_OCCLUSION_SECONDS = 4  # a similar text matches its track within this time
TRACK_EXPIRY_SECONDS = 60  # an identical text is the same passage within this time
MAX_STEP_SECONDS = 2  # caps the time between frames, so that an outage does not expire tracks
MIN_STATIONARY_SECONDS = 1
MIN_FOREGROUND_SECONDS = 0.5  # longer than the detector misses the vehicle in front
MIN_TRACK_IOU, SAME_POSITION_IOU, STATIONARY_IOU = 0.25, 0.5, 0.85
MAX_PATCH_DIFFERENCE = 14  # mean absolute difference, in grey levels of 255
MIN_TEXT_SIMILARITY, MISMATCH_TEXT_SIMILARITY = 0.6, 0.35  # normalised Levenshtein similarity
# A read below the first cannot reject a match. Two different reads above the second are two vehicles.
MIN_MISMATCH_CONFIDENCE, DISTINCT_PLATE_CONFIDENCE = 0.5, 0.99
MIN_GROWTH_RATIO = 1.04  # above the detector's box jitter

_track_ids = count(1)


class ParkedVehicle(NamedTuple):
    """A reported vehicle that is still present. Persisted, so that a restart does not report it again."""

    text: str
    is_confident: bool
    box: tuple[int, int, int, int]


@dataclass(frozen=True)
class TrackerObservation(Observation):
    is_secondary: bool = False  # its vehicle has a higher-ranked plate or box in this frame
    crop: Pixels | None = None  # of its plate
    is_foreground: bool = True
    is_abreast: bool = False  # of the foreground vehicle


def build_observations(frame: Frame, picture: Picture, result: EngineResult) -> list[TrackerObservation]:
    observations: list[TrackerObservation] = []
    for plate in result.plates:
        is_secondary = bool(plate.vehicle) and any(plate.vehicle == other.vehicle for other in observations)
        observations.append(
            TrackerObservation(
                frame, plate, plate.vehicle, is_secondary, frame_averaging.crop_plate(picture, plate.box)
            )
        )
    for vehicle in sorted(result.plateless_vehicles, key=lambda vehicle: -vehicle.confidence):
        boxes = (other.vehicle.box for other in observations if other.vehicle)
        is_secondary = any(vehicle.box.compute_overlap(box) > 0.6 for box in boxes)
        observations.append(TrackerObservation(frame, None, vehicle, is_secondary))
    foreground = select_foreground_vehicles(result, frame.box)
    return [
        replace(
            item,
            is_foreground=item.vehicle in foreground or not foreground,
            is_abreast=bool(item.vehicle and item.plate and are_abreast(item.vehicle.box, foreground[0].box)),
        )
        for item in observations
    ]


def _are_patches_similar(a: Pixels, b: Pixels) -> bool:
    return bool(cv2.absdiff(a, b).mean() < MAX_PATCH_DIFFERENCE)


class Trajectory:
    """A box's last position and velocity."""

    def __init__(self, box: Box, time: float) -> None:
        self.first_box = self.box = self._stationary_box = box
        self.time = self.moved_at = self.grew_at = time
        self._velocity, self._max_width = (0.0, 0.0), box.width
        self.has_travelled = False

    def compute_predicted_iou(self, box: Box, time: float) -> float:
        elapsed = time - self.time
        expected = self.box.translate_by(self._velocity[0] * elapsed, self._velocity[1] * elapsed)
        return max(box.compute_iou(self.box), box.compute_iou(expected)) if elapsed <= MAX_PREDICTION_SECONDS else 0

    def add_box(self, box: Box, time: float) -> None:
        double_elapsed = 2 * (time - self.time) or inf
        delta_x, delta_y = box.x0 + box.x1 - self.box.x0 - self.box.x1, box.y0 + box.y1 - self.box.y0 - self.box.y1
        self._velocity = delta_x / double_elapsed, delta_y / double_elapsed
        if box.add_margin(0.5, 0.5).compute_iou(self._stationary_box.add_margin(0.5, 0.5)) < STATIONARY_IOU:
            self._stationary_box, self.moved_at = box, time
        if box.width > MIN_GROWTH_RATIO * self._max_width:
            self._max_width, self.grew_at = box.width, time
        self.has_travelled |= box.compute_iou(self.first_box) < MIN_TRACK_IOU
        self.box, self.time = box, time


class Track:
    def __init__(self, has_arrived: bool = False) -> None:
        self.track_id = next(_track_ids)
        self.has_arrived = has_arrived  # the region changed since the previous frame
        self.plate: Trajectory | None = None
        self.vehicle: Trajectory | None = None
        self.vote = VoteAccumulator()
        # Used if no plate is detected.
        self.best_vehicle_observation: Observation | None = None
        self.reported: Observation | None = None
        self.last_observation: TrackerObservation | None = None
        self.seen_at = -inf
        self.missing_seconds = 0.0  # since the last observation
        # Total time visible, and the parts of it with a text, as a secondary detection, and without a vehicle.
        self.visible_seconds = self.text_seconds = self.secondary_seconds = self.no_vehicle_seconds = 0.0
        self._foreground_seconds, self._began_in_background = 0.0, False
        self.was_reported_in_background = self.has_left = False

    @classmethod
    def from_parked_vehicle(cls, parked: ParkedVehicle, frame: Frame) -> "Track":
        track, box, confidence = cls(), Box(*parked.box), 1.0 if parked.is_confident else MIN_MISMATCH_CONFIDENCE / 2
        read = Read(parked.text, parked.text, confidence, [Candidate(parked.text, confidence)])
        plate = Plate(box, read, None, None if parked.is_confident else Doubt.UNSURE)
        track.plate, track.reported = Trajectory(box, -inf), Observation(frame, plate, None)
        return track

    @property
    def trajectories(self) -> list[Trajectory]:
        return [trajectory for trajectory in (self.plate, self.vehicle) if trajectory]

    @property
    def has_travelled(self) -> bool:
        """Uses the plate's trajectory if there is one, because a timestamp overlay is static while vehicles pass it."""
        return self.trajectories[0].has_travelled

    @property
    def is_foreground(self) -> bool:
        """Whether the vehicle has been at the gate. A parked one does not get there when the lane empties."""
        is_long_enough = self._foreground_seconds >= min(MIN_FOREGROUND_SECONDS, self.visible_seconds / 2)
        return is_long_enough and (self.has_travelled or not self._began_in_background)

    @property
    def stationary_seconds(self) -> float:
        """Uses the plate's trajectory while it is visible, because a vehicle's box has more jitter."""
        latest = max(self.trajectories, key=lambda trajectory: trajectory.time)
        return self.seen_at - latest.moved_at if self.last_observation else inf

    def _matches_last_patch(self, frame: Frame, box: Box) -> bool:
        return bool(
            self.last_observation
            and _are_patches_similar(
                self.last_observation.frame.extract_patch(self.last_observation.outer_box), frame.extract_patch(box)
            )
        )

    def compute_affinity(self, observation: TrackerObservation) -> float:
        """Returns the score for matching `observation` to this track: higher is better, and 0 is no match."""
        frame, plate, vehicle = observation.frame, observation.plate, observation.vehicle
        pairs = [
            (trajectory, part.box)
            for trajectory, part in ((self.plate, plate), (self.vehicle, vehicle))
            if trajectory and part
        ]
        predicted_iou = max((trajectory.compute_predicted_iou(box, frame.time) for trajectory, box in pairs), default=0)
        is_same_position = (
            max((trajectory.box.compute_iou(box) for trajectory, box in pairs), default=0) >= SAME_POSITION_IOU
        )
        gap_seconds = frame.time - self.seen_at
        reference = self.vote.winner or self.reported
        track_plate = reference.plate if reference else None
        if track_plate and plate and track_plate.read.text and plate.read.text:
            track_text, observed_text = merge_o_and_zero(track_plate.read.text), merge_o_and_zero(plate.read.text)
            similarity = Levenshtein.normalized_similarity(track_text, observed_text)
            if track_text == observed_text and (is_same_position or gap_seconds < TRACK_EXPIRY_SECONDS):
                return 2 + predicted_iou
            confidence = min(track_plate.read.confidence, plate.read.confidence)
            # Occlusion or the frame edge can leave only a substring.
            is_substring = track_text in observed_text or observed_text in track_text
            if track_plate.is_legible and plate.is_legible and not is_substring:
                # Both reads are confident and plate numbers are sequential, so a misread needs continuous tracking.
                is_continuous = predicted_iou >= MIN_TRACK_IOU and gap_seconds < MAX_CONTINUOUS_GAP_SECONDS
                is_misread = (
                    is_continuous and similarity >= MIN_TEXT_SIMILARITY and confidence < DISTINCT_PLATE_CONFIDENCE
                )
                return predicted_iou if is_misread and self._matches_last_patch(frame, observation.outer_box) else 0
            if similarity < MISMATCH_TEXT_SIMILARITY and not is_substring and confidence >= MIN_MISMATCH_CONFIDENCE:
                return 0
            if similarity >= MIN_TEXT_SIMILARITY and (
                gap_seconds < MAX_OCCLUSION_SECONDS or (is_same_position and not self.last_observation)
            ):
                return 1 + similarity * predicted_iou
        if predicted_iou >= MIN_TRACK_IOU:
            return predicted_iou / 3 if observation.is_secondary else predicted_iou
        return MIN_TRACK_IOU / 2 if is_same_position and self._matches_last_patch(frame, observation.outer_box) else 0

    def _infer_vehicle(self, observation: TrackerObservation) -> TrackerObservation:
        """Infers a missing vehicle box from the last observation. The detector misses vehicles that fill the frame."""
        plate, last = observation.plate, self.last_observation
        if observation.vehicle or not (plate and last and last.plate and last.vehicle and self.has_travelled):
            return observation
        box = last.vehicle.box.translate_by(plate.box.x0 - last.plate.box.x0, plate.box.y0 - last.plate.box.y0)
        vehicle = Detection(box.intersect_box(observation.frame.box), last.vehicle.confidence)
        plate = plate.dismiss_doubt(Doubt.NO_VEHICLE)
        return replace(observation, plate=replace(plate, vehicle=vehicle), vehicle=vehicle)

    def add_observation(self, observation: TrackerObservation, step_seconds: float) -> None:
        observation = self._infer_vehicle(observation)
        frame, plate, vehicle = observation.frame, observation.plate, observation.vehicle
        if plate and observation.crop is not None:
            self.plate = self.plate or Trajectory(plate.box, frame.time)
            self.plate.add_box(plate.box, frame.time)
            self.vote.add_observation(observation, observation.crop)
        if vehicle:
            self.vehicle = self.vehicle or Trajectory(vehicle.box, frame.time)
            self.vehicle.add_box(vehicle.box, frame.time)
            vehicle_observation = Observation(frame, None, vehicle)
            if not self.best_vehicle_observation or vehicle_observation.is_better_than(self.best_vehicle_observation):
                self.best_vehicle_observation = vehicle_observation
        self._began_in_background |= not self.last_observation and not observation.is_foreground
        self.last_observation = observation
        self.repeat_last_observation(frame, step_seconds)

    def repeat_last_observation(self, frame: Frame, step_seconds: float) -> None:
        """Extends the track with its last observation, for a frame without motion."""
        if self.last_observation:
            self.seen_at, self.missing_seconds = frame.time, 0
            self.visible_seconds += step_seconds
            # A vehicle that drives in the next lane passes the gate too, unlike one that is parked there.
            is_at_gate = self.last_observation.is_foreground or (
                self.last_observation.is_abreast and self.has_travelled
            )
            self._foreground_seconds += step_seconds * is_at_gate
            self.text_seconds += step_seconds * bool(self.last_observation.key)
            self.secondary_seconds += step_seconds * self.last_observation.is_secondary
            self.no_vehicle_seconds += step_seconds * (not self.last_observation.vehicle)
            for trajectory, part in (
                (self.plate, self.last_observation.plate),
                (self.vehicle, self.last_observation.vehicle),
            ):
                if trajectory and part:
                    trajectory.add_box(part.box, frame.time)

    def record_miss(self, frame: Frame, step_seconds: float) -> None:
        self.missing_seconds += step_seconds
        # The detector can miss a parked vehicle for hours, at dusk or in glare.
        if (
            self.last_observation
            and self.stationary_seconds >= MIN_STATIONARY_SECONDS
            and self._matches_last_patch(frame, self.last_observation.outer_box)
        ):
            self.missing_seconds = min(self.missing_seconds, MAX_PREDICTION_SECONDS)

    def restart_vote(self) -> None:
        """Discards all but the last observation, so that the track is reported again with a current frame."""
        last, self.vote, self.reported = self.last_observation, VoteAccumulator(), None
        self.best_vehicle_observation = Observation(last.frame, None, last.vehicle) if last and last.vehicle else None
        self.was_reported_in_background = False
        if last and last.crop is not None:
            self.vote.add_observation(last, last.crop)

    def release_frames(self) -> None:
        """Frees the frames and votes of a reported track, keeping only what re-identification needs."""
        if self.last_observation and (self.best_vehicle_observation or self.vote.winner):
            self.vote, self.best_vehicle_observation = VoteAccumulator(), None
            self.last_observation = replace(
                self.last_observation, frame=self.last_observation.frame.copy_thumbnail_only()
            )
            self.reported = self.reported and replace(self.reported, frame=self.last_observation.frame)

    def compress_frames(self) -> None:
        """Compresses the frames of a track that is no longer visible but not yet reported, to bound memory use."""
        for frame in self.vote.frames + (
            [self.best_vehicle_observation.frame] if self.best_vehicle_observation else []
        ):
            frame.compress_pixels()
        if self.last_observation:
            self.last_observation = replace(
                self.last_observation, frame=self.last_observation.frame.copy_thumbnail_only()
            )

    def get_best_observation(self, is_close_up: bool) -> Observation | None:
        """Returns the best observation, with the consensus read."""
        winner = self.vote.winner
        if not winner or not winner.plate:
            return self.best_vehicle_observation
        if (
            not winner.key
            and winner.vehicle
            and self.best_vehicle_observation
            and self.best_vehicle_observation.outer_box.area > 2 * winner.outer_box.area
        ):
            return self.best_vehicle_observation  # the distant plate detection was a false positive
        plate = winner.plate
        if (
            plate.vehicle
            and not self.has_travelled
            and self.no_vehicle_seconds > self.visible_seconds / 2
            and not is_close_up
        ):
            doubt = Doubt.NO_VEHICLE if plate.is_legible else plate.doubt
            plate = replace(plate, vehicle=None, doubt=doubt)  # such as a timestamp overlay
        elif plate.doubt and self.secondary_seconds > self.visible_seconds / 2:
            plate = replace(plate, doubt=Doubt.SECOND_PLATE)
        return Observation(winner.frame, plate, plate.vehicle)


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._previous_frame: Frame | None = None

    def update_tracks(self, frame: Frame, observations: list[TrackerObservation] | None) -> None:
        """Matches `observations` to tracks and creates tracks for the rest. It is None for a frame without motion."""
        previous_frame, self._previous_frame = self._previous_frame, frame
        step_seconds = min(max(frame.time - previous_frame.time, 0), MAX_STEP_SECONDS) if previous_frame else 0
        unmatched_tracks = set(self.tracks)
        if observations is None:
            for track in self.tracks:
                if track.last_observation and not track.missing_seconds:
                    track.repeat_last_observation(frame, step_seconds)
                    unmatched_tracks.remove(track)
        unmatched_observations = dict(enumerate(observations or []))
        pairs = [
            (track.compute_affinity(observation), index, track)
            for track in self.tracks
            for index, observation in unmatched_observations.items()
        ]
        # A track with a plate has priority over a newer plateless track that matches the same vehicle.
        for affinity, index, track in sorted(pairs, key=lambda pair: -pair[0] - 0.2 * bool(pair[2].plate)):
            if affinity and track in unmatched_tracks and index in unmatched_observations:
                track.add_observation(unmatched_observations.pop(index), step_seconds)
                unmatched_tracks.remove(track)
        for track in unmatched_tracks:
            track.record_miss(frame, step_seconds)
        for observation in unmatched_observations.values():
            if observation.plate or not observation.is_secondary:
                track = Track(
                    bool(
                        previous_frame
                        and not _are_patches_similar(
                            previous_frame.extract_patch(observation.outer_box),
                            frame.extract_patch(observation.outer_box),
                        )
                    )
                )
                track.add_observation(observation, step_seconds)
                self.tracks.append(track)
