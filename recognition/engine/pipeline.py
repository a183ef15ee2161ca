"""The recognition pipeline: detects plates, reads them, matches them to vehicles and assigns doubts."""

from dataclasses import dataclass
from functools import partial

from recognition.engine.acceptance import MIN_CHARACTERS, assign_doubts
from recognition.engine.attribute_extraction import add_attributes
from recognition.engine.detector import CONFIDENT_PLATE_SCORE, DUPLICATE_OVERLAP_RATIO, NeuralDetector
from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.engine.orientation import read_in_any_orientation
from recognition.engine.reader import NeuralReader
from recognition.engine.regions import DEFAULT_REGIONS, Regions
from recognition.engine.results import Detection, Detections, Detector, EngineResult, Plate, Reader
from recognition.engine.runtime import SHIPPED_MODELS_DIRECTORY, Model
from recognition.engine.vehicle_classifier import SHIPPED_CLASSIFIER_DIRECTORY, VehicleClassifier

MIN_INSIDE_RATIO = 0.5  # of a plate's area; requiring all of it loses plates on a bumper's edge
MIN_PLATE_WIDTH = 20  # pixels; a narrower plate is illegible
MIN_PLATELESS_VEHICLE_SCORE = 0.6  # a vehicle with a plate is kept at any score
DUPLICATE_VEHICLE_RATIO = 0.6  # of a plateless box, inside a more confident vehicle that has a plate
MAX_PLATES = 40


def match_vehicle(plate: Box, vehicles: list[Detection]) -> Detection | None:
    """Returns the best-matching vehicle among those that contain MIN_INSIDE_RATIO of `plate`, or None."""
    enclosing_vehicles = [
        vehicle for vehicle in vehicles if plate.compute_inside_ratio(vehicle.box) >= MIN_INSIDE_RATIO
    ]

    def compute_match_score(vehicle: Detection) -> float:
        # A plate is low on its vehicle and about a fifth of its width, so a bus behind a car scores lower.
        box = vehicle.box
        height_factor = min(1, 2.5 * (plate.y1 - box.y0) / box.height)
        return (
            vehicle.confidence * plate.compute_inside_ratio(box) * height_factor * min(1, 6 * plate.width / box.width)
        )

    return max(enclosing_vehicles, key=compute_match_score, default=None)


@dataclass(frozen=True)
class Engine:
    detector: Detector
    reader: Reader
    regions: Regions = DEFAULT_REGIONS  # a read in none of their formats goes to review
    classifier: VehicleClassifier | None = None

    @classmethod
    def load_shipped(cls, threads: int | None = None, regions: Regions = DEFAULT_REGIONS) -> "Engine":
        detector = NeuralDetector(Model(SHIPPED_MODELS_DIRECTORY / "detector", threads))
        reader = NeuralReader.from_directory(SHIPPED_MODELS_DIRECTORY / "reader", threads)
        return cls(detector, reader, regions, VehicleClassifier(Model(SHIPPED_CLASSIFIER_DIRECTORY, threads)))

    @property
    def version(self) -> str:
        return f"{self.detector.version} {self.reader.version}"

    @property
    def device(self) -> str:
        return "+".join(sorted({self.detector.device, self.reader.device}))

    def read_picture(self, picture: Picture, is_thorough: bool = True, *, try_rotations: bool = True) -> EngineResult:
        """With `try_rotations`, a thorough read that finds no upright text also tries the other three orientations."""
        if is_thorough and try_rotations:
            return read_in_any_orientation(
                picture, partial(self.read_picture, try_rotations=False), self.detector, self.reader
            )
        return self.read_detections(picture, self.detector.detect_objects(picture, is_thorough))

    def add_attributes(self, picture: Picture, result: EngineResult) -> EngineResult:
        """Adds vehicle types and colours, and plate colours. `read_picture` omits them, as it runs on every frame."""
        return add_attributes(result, picture, self.classifier)

    def read_detections(self, picture: Picture, detections: Detections) -> EngineResult:
        """Reads each plate box of `detections`, and discards false positives and duplicates."""
        plate_detections, vehicles, detects_vehicles = detections
        plates: list[Plate] = []
        for box, score in plate_detections[:MAX_PLATES]:
            if box.width < MIN_PLATE_WIDTH:
                continue
            read = self.reader.read_plate(picture, box, self.regions)
            box = read.widened_box or box
            # Two halves of one plate may both have been widened to the whole plate.
            if any(box.compute_overlap(plate.box) >= DUPLICATE_OVERLAP_RATIO for plate in plates):
                continue
            # A box needs a confident detection or a confident read. Others are mostly grilles, lamps or stickers.
            if score >= CONFIDENT_PLATE_SCORE or (len(read.text) >= MIN_CHARACTERS and read.confidence >= 0.5):
                plates.append(Plate(box, read, match_vehicle(box, vehicles), None, score))
        plates = assign_doubts(plates, picture.frame, self.regions, is_vehicle_required=detects_vehicles)
        plate_vehicles = [plate.vehicle for plate in plates]

        def is_separate_vehicle(vehicle: Detection) -> bool:
            more_confident = (other for other in plate_vehicles if other and other.confidence >= vehicle.confidence)
            inside_ratio = max((vehicle.box.compute_inside_ratio(other.box) for other in more_confident), default=0)
            return vehicle.confidence >= MIN_PLATELESS_VEHICLE_SCORE and inside_ratio < DUPLICATE_VEHICLE_RATIO

        kept = [vehicle for vehicle in vehicles if vehicle in plate_vehicles or is_separate_vehicle(vehicle)]
        return EngineResult(plates, kept, detects_vehicles)
