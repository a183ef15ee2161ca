"""The worker's photo job: runs inference, writes thumbnails, and stores readings and entries."""

from recognition import jobs
from recognition.engine.attributes import VehicleAttributes
from recognition.engine.image import InvalidPhotoError, Picture
from recognition.engine.pipeline import Engine
from recognition.engine.results import Detection, Doubt, EngineResult, Plate
from recognition.entries import grouping
from recognition.models import Job, Photo, Reading
from recognition.models.photo import Purpose
from recognition.photos import thumbnails
from recognition.plate_text import compute_plate_key
from recognition.register.known_plates import resolve_doubt
from recognition.register.matching import find_longer_watched_keys, is_listed
from recognition.video.foreground import select_foreground_vehicles

APPEARANCE_SIGNATURE_SIZE = 6, 6


def build_readings(photo: Photo, picture: Picture, result: EngineResult, version: str) -> list[Reading]:
    """Converts `result` to unsaved readings: one per plate, and one per vehicle without a plate."""
    foreground_vehicles = select_foreground_vehicles(result, picture.frame)
    assigned_vehicles: set[Detection] = set()

    def build_reading(vehicle: Detection | None, attributes: VehicleAttributes, **fields: object) -> Reading:
        reading = Reading(photo=photo, at=photo.captured_at, model_version=version, rotation=result.rotation, **fields)
        reading.vehicle_type, reading.vehicle_type_confidence = attributes.type or "", attributes.type_confidence
        reading.vehicle_colour, reading.vehicle_colour_confidence = (
            attributes.colour or "",
            attributes.colour_confidence,
        )
        if vehicle:
            reading.vehicle_box, reading.vehicle_confidence = list(vehicle.box.round_edges()), vehicle.confidence
            if vehicle in assigned_vehicles:
                reading.part = Reading.Part.EXTRA
            elif vehicle not in foreground_vehicles:
                reading.part = Reading.Part.BACKGROUND
            assigned_vehicles.add(vehicle)
        elif not photo.camera.is_close_up and (result.detects_vehicles or not reading.model_text):
            if not (reading.key and (is_listed(reading.key) or find_longer_watched_keys(reading.key))):
                reading.part = Reading.Part.LOOSE
            elif result.vehicles:
                reading.part = Reading.Part.BACKGROUND
        reading.look = picture.extract_pixels(
            reading.vehicle or reading.subject_box, APPEARANCE_SIGNATURE_SIZE
        ).tobytes()
        return reading

    def get_doubt(plate: Plate) -> str:
        if photo.camera.is_close_up:
            plate = plate.dismiss_doubt(Doubt.NO_VEHICLE)
        return resolve_doubt(compute_plate_key(plate.read.text), plate.doubt) or ""

    return [
        build_reading(
            plate.vehicle,
            result.get_attributes(plate),
            box=list(plate.box.round_edges()),
            box_confidence=plate.score,
            raw_text=plate.read.raw_text,
            model_text=plate.read.text,
            confidence=plate.read.confidence,
            candidates=[[text, round(confidence, 4)] for text, confidence in plate.read.candidates],
            doubt=get_doubt(plate),
            background_colour=plate.colours.background or "",
            text_colour=plate.colours.text or "",
        )
        for plate in result.plates
    ] + [
        build_reading(vehicle, result.get_attributes(vehicle), doubt=Doubt.NO_PLATE)
        for vehicle in result.plateless_vehicles
    ]


def compute_readings(photo: Photo, picture: Picture, engine: Engine) -> list[Reading]:
    """Runs inference and returns unsaved readings. Sets `photo.width` and `photo.height` without saving."""
    is_gate_photo = photo.purpose != Purpose.TRAINING  # a training photo's labels must be complete and upright
    result = engine.read_picture(picture, try_rotations=is_gate_photo)
    if is_gate_photo:
        zones = photo.camera.zones.rotate(photo.camera_rotation - photo.camera.rotation)
        result = zones.filter_result(result, picture.frame)
    photo.width, photo.height = int(picture.frame.width), int(picture.frame.height)
    return build_readings(photo, picture, engine.add_attributes(picture, result), engine.version)


def process_photo(photo: Photo, engine: Engine) -> list[Reading]:
    """Runs `compute_readings` on the photo's file, writes its thumbnails, and returns the unsaved readings."""
    picture = photo.open_picture()
    readings = compute_readings(photo, picture, engine)
    thumbnails.write_thumbnails(photo, picture, readings)
    return readings


def _process_and_store_photo(job: Job, photo: Photo, engine: Engine) -> None:
    readings = process_photo(photo, engine)
    with jobs.complete_job(job):
        photo.status = Photo.Status.DONE
        photo.save(update_fields=["width", "height", "status"])
        Reading.objects.bulk_create(readings)
        if photo.purpose == Purpose.GATE:
            grouping.record_readings(readings)


def run_job(job_id: int, engine: Engine, worker: str) -> None:
    """Claims and runs a photo job. Does nothing if it cannot be claimed. An invalid image fails the job."""
    with jobs.claim_job(job_id, worker) as job:
        if not job or not job.photo:
            return
        with jobs.handle_job_errors(job):
            try:
                _process_and_store_photo(job, job.photo, engine)
            except InvalidPhotoError as error:
                jobs.fail_job(job, str(error))
