"""Turns an uploaded YOLO ONNX file into a model directory."""

import shutil
from pathlib import Path
from typing import IO

from django.utils.translation import gettext as _

from annotation.formats import classes
from annotation.formats.records import PLATE, VEHICLE
from annotation.retraining.runs import RetrainingError
from recognition.engine.model_directory import NETWORK_FILE, EngineError
from recognition.engine.yolo_detector import ClassMapping, YoloNetwork, write_model_files

MAX_LISTED_CLASSES = 100
MAX_UNNAMED_CLASSES = 1000  # the bound on an index when the graph does not state its class count


def _build_mapping_error(cause: str, network: YoloNetwork) -> RetrainingError:
    names = ", ".join(f"{index} “{name[:40]}”" for index, name in enumerate(network.class_names[:MAX_LISTED_CLASSES]))
    return RetrainingError(f"{cause} " + _("The model's classes are: %s.") % names)


def _parse_class_list(text: str, network: YoloNetwork) -> list[int]:
    """Returns the indexes of the comma-separated class names or numbers in `text`."""
    indexes = {str(index): index for index in range(network.max_class_count or MAX_UNNAMED_CLASSES)}
    indexes |= {name.casefold(): index for index, name in enumerate(network.class_names)}
    items = [item.strip().casefold() for item in text.split(",") if item.strip()]
    if unknown_items := [item for item in items if item not in indexes]:
        raise _build_mapping_error(_("There is no class “%s”.") % unknown_items[0][:40], network)
    return sorted({indexes[item] for item in items})


def _map_classes(network: YoloNetwork, plate_classes: str, vehicle_classes: str) -> ClassMapping:
    """Classes that are not given map by name, as in a dataset. A single class with an unknown name is the plate."""
    kinds = [classes.resolve_class(name, {}) for name in network.class_names]
    kinds = [PLATE] if kinds == [None] else kinds
    plates, vehicles = _parse_class_list(plate_classes, network), _parse_class_list(vehicle_classes, network)
    plates = plates or [index for index, kind in enumerate(kinds) if kind == PLATE and index not in vehicles]
    vehicles = vehicles or [index for index, kind in enumerate(kinds) if kind == VEHICLE and index not in plates]
    if not plates or set(plates) & set(vehicles):
        raise _build_mapping_error(_("Say which classes are plates, and which others are vehicles."), network)
    return ClassMapping(plates, vehicles)


def write_yolo_model(file: IO[bytes], directory: Path, plate_classes: str, vehicle_classes: str) -> None:
    """Raises RetrainingError if `file` is not a supported detector, or its classes cannot be mapped."""
    with (directory / NETWORK_FILE).open("wb") as copy:
        shutil.copyfileobj(file, copy)
    try:
        network = YoloNetwork(directory / NETWORK_FILE, 1)
    except EngineError as error:
        raise RetrainingError(str(error).replace(f"{directory}/", "")) from error
    write_model_files(directory, _map_classes(network, plate_classes, vehicle_classes))
