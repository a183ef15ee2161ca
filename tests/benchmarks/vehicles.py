"""The accuracy and the CPU cost of vehicle types and colours.

python -m tests.benchmarks.vehicles --gate DIRECTORY=TYPE... reads photos whose largest vehicle is of TYPE.
python -m tests.benchmarks.vehicles --sample LABELS CHECKOUTS reads the photos of a label file in training-data.
"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import median

from recognition.datasets.crop_sources import locate_source_photo, read_label_rows
from recognition.engine.attributes import UNKNOWN_ATTRIBUTES
from recognition.engine.geometry import Box
from recognition.engine.image import PHOTO_SUFFIXES, Picture
from recognition.engine.pipeline import Engine
from recognition.engine.runtime import Model
from recognition.engine.vehicle_classifier import VehicleClassifier
from recognition.evaluation.metrics import MATCH_IOU


def measure_gate(engine, directory, expected_type):
    """A photo with no vehicle box is counted separately, by the vehicle type of its best plate."""
    types, boxless_types, plate_colours, read_seconds, added_seconds = Counter(), Counter(), Counter(), [], []
    for path in sorted(path for path in directory.iterdir() if path.suffix in PHOTO_SUFFIXES):
        start = time.process_time()
        result = engine.read_picture(picture := Picture.from_path(path))
        read_seconds.append(time.process_time() - start)
        result = engine.add_attributes(picture, result)
        added_seconds.append(time.process_time() - start - read_seconds[-1])
        if result.vehicles:
            types[result.get_attributes(max(result.vehicles, key=lambda vehicle: vehicle.box.area)).type] += 1
        else:
            boxless_types[result.get_attributes(result.plates[0]).type if result.plates else None] += 1
        plate_colours.update(f"{plate.colours.text} on {plate.colours.background}" for plate in result.plates[:1])
    print(f"{directory.name}: {types[expected_type]} + {boxless_types[expected_type]} of {len(read_seconds)}")
    print(f"  largest vehicle {dict(types)}, no vehicle box {dict(boxless_types)}\n  plates {dict(plate_colours)}")
    print(
        f"  median read {1000 * median(read_seconds):.1f} ms, added {1000 * median(added_seconds):.1f} ms, "
        f"ratio of totals {1 + sum(added_seconds) / sum(read_seconds):.3f}"
    )


def measure_sample(engine, label_path, checkout_root):
    counts = {(boxes, name): Counter() for boxes in ("labelled", "detected") for name in ("type", "colour")}
    for row in read_label_rows(label_path):
        picture, box = Picture.from_path(locate_source_photo(row, checkout_root)), Box(*map(int, row["box"].split()))
        result = engine.add_attributes(picture, engine.read_picture(picture))
        matches = [vehicle for vehicle in result.vehicles if vehicle.box.compute_iou(box) >= MATCH_IOU]
        attributes = {
            "labelled": engine.classifier.classify_vehicles(picture, [box])[0],
            "detected": result.get_attributes(matches[0]) if matches else UNKNOWN_ATTRIBUTES,
        }
        for (boxes, name), counter in counts.items():
            if value := getattr(attributes[boxes], name):
                counter["correct" if value == row[name] else "wrong"] += 1
            else:
                counter["undetected" if boxes == "detected" and not matches else "null"] += 1
    for (boxes, name), counter in counts.items():
        print(f"{name}, on {boxes} boxes: {dict(counter)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--gate", nargs="+", default=[])
    parser.add_argument("--sample", nargs=2, type=Path)
    parser.add_argument("--model", type=Path, help="a classifier's directory, in place of the shipped one")
    options, engine = parser.parse_args(), Engine.load_shipped(1, ("any",))
    if options.model:
        engine = replace(engine, classifier=VehicleClassifier(Model(options.model, 1)))
    for directory, vehicle_type in (gate.split("=") for gate in options.gate):
        measure_gate(engine, Path(directory), vehicle_type)
    if options.sample:
        measure_sample(engine, *options.sample)
