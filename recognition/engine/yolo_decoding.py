"""Decodes the output of a YOLO detector that was exported to ONNX."""

from enum import StrEnum
from math import ceil

import numpy as np

from recognition.engine.geometry import Floats

STRIDE_SETS = [(8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32)]  # the usual, P6, P2 and tiny heads
V5_ANCHORS_PER_CELL = 3


class Layout(StrEnum):
    V5 = "v5"  # (1, anchors, 5 + classes): centre x and y, width, height, objectness, class scores
    V8 = "v8"  # (1, 4 + classes, cells): centre x and y, width, height, class scores. Also v9, v11 and v12
    V8_TRANSPOSED = "v8_transposed"
    END_TO_END = "end_to_end"  # (1, detections, 6): x0, y0, x1, y1, score, class
    BATCHED_END_TO_END = "batched_end_to_end"  # (detections, 7): batch index, x0, y0, x1, y1, class, score


def infer_layout(shape: tuple[int, ...], width: int, height: int) -> tuple[Layout, int | None]:
    """Returns the layout of an output of `shape` for an input of that size, and the most classes that it can hold.

    The row count decides, because one-class v5 rows and end-to-end rows both have six values. Raises ValueError.
    """
    cell_counts = {sum(ceil(width / stride) * ceil(height / stride) for stride in strides) for strides in STRIDE_SETS}
    match shape:
        case (1, channels, cells) if cells in cell_counts and channels > 4:
            return Layout.V8, channels - 4
        case (1, cells, channels) if cells in cell_counts and channels > 4:
            return Layout.V8_TRANSPOSED, channels - 4
        case (1, anchors, channels) if anchors / V5_ANCHORS_PER_CELL in cell_counts and channels > 5:
            return Layout.V5, channels - 5
        case (1, _, 6):
            return Layout.END_TO_END, None
        case (_, 7):
            return Layout.BATCHED_END_TO_END, None
    raise ValueError(
        f"Its output has the shape {shape}, which is not that of a YOLO v5, v8, v11 or end-to-end detector."
    )


def decode_output(output: Floats, layout: Layout, class_indexes: list[int], min_score: float) -> tuple[Floats, Floats]:
    """Returns the boxes (x0, y0, x1, y1) and scores above `min_score` for `class_indexes`, with duplicates."""
    if layout == Layout.END_TO_END:
        boxes, scores, classes = output[0, :, :4], output[0, :, 4], output[0, :, 5].astype(int)
    elif layout == Layout.BATCHED_END_TO_END:
        boxes, scores, classes = output[:, 1:5], output[:, 6], output[:, 5].astype(int)
    else:
        rows = output[0].T if layout == Layout.V8 else output[0]
        class_scores = rows[:, 5:] * rows[:, 4:5] if layout == Layout.V5 else rows[:, 4:]
        class_scores = class_scores[:, class_indexes]
        boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
        scores, classes = class_scores.max(axis=1), np.array(class_indexes)[class_scores.argmax(axis=1)]
    is_kept = (scores > min_score) & np.isin(classes, class_indexes) & np.isfinite(boxes).all(axis=1)
    return boxes[is_kept], scores[is_kept]
