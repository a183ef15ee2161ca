"""Small greyscale signatures of whole images, for finding near-duplicates."""

import cv2
import numpy as np

from recognition.engine.geometry import Pixels

SIGNATURE_SIZE = 24, 16
BLANK_SIGNATURE = bytes(SIGNATURE_SIZE[0] * SIGNATURE_SIZE[1])
MIN_CELL_CHANGE = 14  # grey levels; above sensor noise and compression artefacts after averaging


def compute_signature(grey: Pixels) -> bytes:
    return cv2.resize(grey, SIGNATURE_SIZE, interpolation=cv2.INTER_AREA).tobytes()


def stack_signatures(signatures: list[bytes]) -> Pixels:
    """Returns an array (images, cells) in which each image has a median of 0, so that exposure has no effect."""
    cells = np.frombuffer(b"".join(signatures), np.uint8).reshape(len(signatures), len(BLANK_SIGNATURE))
    return cells - np.median(cells, axis=1, keepdims=True).astype(np.int16)


def compute_changed_ratios(signature: Pixels, others: Pixels) -> Pixels:
    """Returns the ratio of cells in which each of `others` differs from `signature`. Both are stacked signatures."""
    return (np.abs(others - signature) >= MIN_CELL_CHANGE).mean(axis=1)
