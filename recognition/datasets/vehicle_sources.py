"""Builds the vehicle classifier's training crops from the label files in training-data/classifier."""

import json
from pathlib import Path

from recognition.datasets.crop_sources import locate_source_photo, read_label_rows
from recognition.datasets.labelled_photos import TRUTH_FILE
from recognition.engine.geometry import Box
from recognition.engine.image import Picture

CONTEXT_MARGIN = 0.15, 0.15  # ratios of the box's width and height; the trainer's augmentation samples no further
MAX_CROP_SIDE = 416  # pixels; a close-up of a third of the crop still fills the network's input
JPEG_QUALITY = 90


def build_vehicle_set(label_path: Path, checkout_root: Path, output_directory: Path) -> int:
    """Writes the crops of one label file, then their truth.jsonl. Returns the crop count.

    A row with an empty `box` is a photo with no vehicle.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    lines = []
    for index, row in enumerate(read_label_rows(label_path)):
        picture = Picture.from_path(locate_source_photo(row, checkout_root))
        boxes = {name: Box(*map(int, row[name].split())) for name in ("box", "plate_box") if row[name]}
        area = boxes.get("box", picture.frame).add_margin(*CONTEXT_MARGIN).intersect_box(picture.frame)
        image = picture.extract_thumbnail(area, MAX_CROP_SIDE)
        image.save(output_directory / (file_name := f"{index:05}.jpg"), quality=JPEG_QUALITY)
        scale = image.width / area.width, image.height / area.height
        labels = {
            name: {"box": box.translate_by(-area.x0, -area.y0).scale_by(*scale).round_edges()}
            for name, box in boxes.items()
        }
        attributes = {"type": row["type"], "colour": row["colour"]}
        record = {
            "file": file_name,
            "side": row["split"],
            "vehicles": [labels["box"] | attributes] if "box" in labels else [],
            "plates": [labels["plate_box"]] if "plate_box" in labels else None,
        }
        lines.append(json.dumps(record) + "\n")
    (output_directory / TRUTH_FILE).write_text("".join(lines))
    return len(lines)
