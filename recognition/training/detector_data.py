"""Training samples for the detector: scaled and rotated views of photos, with their target maps."""

from dataclasses import replace
from math import exp, log
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from recognition.datasets.labelled_photos import Label, LabelledPhoto
from recognition.engine.geometry import Box, Floats, Pixels, compute_bounding_box
from recognition.engine.input_sizes import PLATE_STRIDE, VEHICLE_STRIDE
from recognition.synthesis import degradation, plate_numbers, plates
from recognition.synthesis.plate_mixture import render_training_plate
from recognition.synthesis.scenes import render_scene
from recognition.synthesis.text_rendering import Typeface, render_line

RENDERED_PLATE_RATIO = 0.16  # views whose plates are replaced by rendered ones, as no real set has Bhutan's colours
RENDERED_SCENE_RATIO = 0.01  # so that the rendered sample photos are detected too
STANDALONE_PLATE_RATIO = 0.07  # plates and signs without a vehicle, so that a plate does not imply one
SECOND_PLATE_RATIO = 0.12  # views with a further plate on a vehicle, as trucks that cross a border have
NIGHT_RATIO = 0.12
VEHICLE_PHOTO_WEIGHT = 2.0  # few photos have both classes annotated
_OVERLAY_MASKS = ["20##-##-##", "##-##-20##", "## ## ##", "##.##.##", "CAM ##", "GATE #", "@@@", "CH##", "@@"]
MIN_PLATE_WIDTH, MIN_VEHICLE_WIDTH = 10, 22  # pixels in the view; a narrower box is excluded from the loss
MIN_PASTED_WIDTH = 22  # pixels; a narrower plate shows no text


class DetectorSample(NamedTuple):
    pixels: Pixels
    plates: Floats
    vehicles: Floats


def build_targets(
    labels: list[Label] | None, size: tuple[int, int], stride: int, min_width: float, min_visible_ratio: float
) -> Floats:
    """Returns (6, rows, columns): each cell's positive weight, negative weight and distances to its box's sides.

    All weights are 0 if `labels` is None, and the distances are 0 for a rough box.
    """
    target = np.zeros((6, size[1] // stride, size[0] // stride), np.float32)
    if labels is None:
        return target
    target[1] = 1
    frame = Box(0, 0, *size)
    y, x = (np.indices(target.shape[1:], np.float32) + 0.5) * stride
    for label in sorted(labels, key=lambda label: -label.box.area):
        box = label.box.intersect_box(frame)
        if not box.area:
            continue
        offset_x = (x - (box.x0 + box.x1) / 2) / max(box.width / 2, stride)
        offset_y = (y - (box.y0 + box.y1) / 2) / max(box.height / 2, stride)
        distance = offset_x**2 + offset_y**2  # 1 at the box's sides
        if not label.is_confident or box.width < min_width or label.box.compute_inside_ratio(frame) < min_visible_ratio:
            target[1, distance < 1.2] = 0
            continue
        centre = distance <= max(0.16, distance.min())
        target[1] *= np.clip((distance - 0.3) / 0.9, 0, 1)
        target[0, centre], target[1, centre] = centre.sum() ** -0.6, 0
        sides = np.stack([x - box.x0, y - box.y0, box.x1 - x, box.y1 - y])
        target[2:, centre] = 0 if label.rough else np.maximum(sides[:, centre], 0.5)
    return target


class DetectorSampler:
    def __init__(self, photos: list[LabelledPhoto], rng: Random) -> None:
        self.photos, self.rng = photos, rng
        self.plate_photos = [photo for photo in photos if photo.plates]
        self.background_photos = [photo for photo in photos if photo.plates == photo.vehicles == []]
        self.weights = np.cumsum([1 if photo.vehicles is None else VEHICLE_PHOTO_WEIGHT for photo in photos]).tolist()

    def draw_sample(self, size: tuple[int, int]) -> DetectorSample:
        rng = self.rng
        source, plate_labels, vehicle_labels = self._choose_photo()
        view = self._choose_view(plate_labels, source.shape, size)
        pixels = self._warp_image(source, view, size)

        def project_labels(labels: list[Label] | None) -> list[Label] | None:
            if labels is None:
                return None
            # The bounding box of a rotated box overestimates the object, which is rounded or already tilted.
            inner = [
                compute_bounding_box(degradation.project_box(view, label.box.add_margin(-0.03, -0.14)))
                for label in labels
            ]
            return [replace(label, box=box.add_margin(0.03, 0.15)) for label, box in zip(labels, inner, strict=True)]

        plate_labels, vehicle_labels = project_labels(plate_labels), project_labels(vehicle_labels)
        if plate_labels and rng.random() < RENDERED_PLATE_RATIO:
            plate_labels = [self._replace_plate(pixels, label) for label in plate_labels]
        if plate_labels and rng.random() < SECOND_PLATE_RATIO:
            plate_labels += self._add_second_plate(pixels, plate_labels)
        if rng.random() < 0.25:
            self._draw_timestamp_overlay(pixels, plate_labels or [])
        plate_target = build_targets(plate_labels, size, PLATE_STRIDE, MIN_PLATE_WIDTH, 0.7)
        for vehicle in vehicle_labels or []:  # public sets leave many plates unlabelled
            if not any(plate.box.compute_inside_ratio(vehicle.box) > 0.5 for plate in plate_labels or []):
                x0, y0, x1, y1 = (max(0, edge // PLATE_STRIDE) for edge in vehicle.box.round_edges())
                plate_target[1, y0:y1, x0:x1] *= 0.3
        vehicle_target = build_targets(vehicle_labels, size, VEHICLE_STRIDE, MIN_VEHICLE_WIDTH, 0.06)
        pixels = self._vary_colours(pixels)
        if rng.random() < NIGHT_RATIO:
            pixels = degradation.simulate_night(rng, pixels)
        return DetectorSample(pixels, plate_target, vehicle_target)

    def _choose_photo(self) -> tuple[Pixels, list[Label] | None, list[Label] | None]:
        rng = self.rng
        if rng.random() < RENDERED_SCENE_RATIO:
            rendered = render_scene(
                rng, plate_numbers.generate_bhutanese_number(rng) if rng.random() < 0.85 else None, (560, 380)
            )
            return rendered.pixels, [Label(rendered.plate)] if rendered.plate else [], [Label(rendered.vehicle)]
        if rng.random() < STANDALONE_PLATE_RATIO:
            return *self._render_standalone_plate(), []
        photo = rng.choices(self.photos, cum_weights=self.weights)[0]
        return photo.load_pixels(), photo.plates, photo.vehicles

    def _render_standalone_plate(self) -> tuple[Pixels, list[Label]]:
        rng = self.rng
        if self.background_photos and rng.random() < 0.75:
            pixels = rng.choice(self.background_photos).load_pixels()
        else:
            shades = np.random.default_rng(rng.getrandbits(32)).integers(
                0, 256, (rng.randint(1, 4), rng.randint(1, 4), 3)
            )
            pixels = cv2.resize(shades.astype(np.uint8), (640, 480), interpolation=rng.choice([0, cv2.INTER_LINEAR]))

        def paste_at_random(flat: Pixels) -> Box:
            width = pixels.shape[1] * exp(rng.uniform(log(0.06), log(0.5)))
            flat = cv2.resize(flat, (round(width), round(width * flat.shape[0] / flat.shape[1]) + 1))
            x, y = (side * rng.uniform(0.2, 0.8) for side in pixels.shape[1::-1])
            return self._paste_image(pixels, flat, x, y)

        for _ in range(rng.randint(0, 2)):
            paste_at_random(plates.render_signboard(rng))
        if rng.random() < 0.2:
            return pixels, []
        return pixels, [Label(paste_at_random(self._choose_plate()))]

    def _choose_plate(self) -> Pixels:
        """Returns the pixels of a real plate with an exact box, or of a rendered one."""
        if self.plate_photos and self.rng.random() < 0.5:
            photo = self.rng.choice(self.plate_photos)
            label = self.rng.choice(photo.plates or [])
            x0, y0, x1, y1 = (max(0, edge) for edge in label.box.round_edges())
            if not label.rough and x1 - x0 >= MIN_PASTED_WIDTH and (crop := photo.load_pixels()[y0:y1, x0:x1]).size:
                return crop
        return render_training_plate(self.rng).pixels

    def _add_second_plate(self, pixels: Pixels, labels: list[Label]) -> list[Label]:
        """Pastes a plate near one of `labels`. Returns its label, or none if it would overlap one of them."""
        rng, first, flat = self.rng, self.rng.choice(labels).box, self._choose_plate()
        width = round(first.width * rng.uniform(0.7, 1.3))
        height = round(width * flat.shape[0] / flat.shape[1])
        x = (first.x0 + first.x1) / 2 + first.width * rng.choice([0.3, 1.6]) * rng.uniform(-1, 1)
        y = (first.y0 + first.y1) / 2 + max(first.height, height) * rng.choice([-1, -1, 1]) * rng.uniform(0.9, 2.2)
        box = Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        if width < MIN_PASTED_WIDTH or not height or any(label.box.compute_iou(box) for label in labels):
            return []
        return [Label(self._paste_image(pixels, cv2.resize(flat, (width, height), interpolation=cv2.INTER_AREA), x, y))]

    def _paste_image(self, pixels: Pixels, flat: Pixels, x: float, y: float) -> Box:
        height, width = flat.shape[:2]
        flat = cv2.GaussianBlur(degradation.vary_exposure(self.rng, flat, 0.8), (0, 0), self.rng.uniform(0.3, 0.9))
        homography = np.array([(1, 0, x), (0, 1, y), (0, 0, 1)]) @ degradation.sample_pose(
            self.rng, width, height, strength=0.4
        )
        degradation.paste_image(pixels, flat, homography)
        return compute_bounding_box(degradation.project_box(homography, Box(0, 0, width, height)))

    def _choose_view(self, plate_labels: list[Label] | None, shape: tuple[int, ...], size: tuple[int, int]) -> Pixels:
        rng, (height, width) = self.rng, shape[:2]
        scale = exp(rng.uniform(log(260), log(720))) / max(width, height)
        x, y = rng.uniform(0, width), rng.uniform(0, height)
        if plate_labels and rng.random() < 0.88:
            box = rng.choice(plate_labels).box
            if rng.random() < 0.25:
                scale = min(2.5, size[0] * exp(rng.uniform(log(0.08), log(0.8))) / max(box.width, 8))
            x, y = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2
            x += rng.uniform(-0.5, 0.5) * max(0, size[0] / scale - box.width)
            y += rng.uniform(-0.5, 0.5) * max(0, size[1] / scale - box.height)
        half_width, half_height = min(width, size[0] / scale) / 2, min(height, size[1] / scale) / 2
        x, y = min(max(x, half_width), width - half_width), min(max(y, half_height), height - half_height)
        angle = rng.uniform(-28, 28) if rng.random() < 0.15 else rng.uniform(-1, 1)
        view = np.vstack([cv2.getRotationMatrix2D((x, y), angle, scale), (0, 0, 1)])
        view[:2, 2] -= x, y
        min_log_scale = -0.5 if rng.random() < 0.25 else -0.18  # from above, a car is taller than it is wide
        stretch = exp(rng.uniform(min_log_scale, 0.18)) * rng.choice([1, 1, -1])
        return np.array([(stretch, 0, size[0] / 2), (0, 1, size[1] / 2), (0, 0, 1)]) @ view

    def _warp_image(self, source: Pixels, view: Pixels, size: tuple[int, int]) -> Pixels:
        if abs(view[1, 1]) < 0.55:  # halving first keeps fine detail from aliasing
            source = cv2.resize(source, None, fx=0.5, fy=0.5)
            view = view @ np.diag([2, 2, 1])
        return cv2.warpAffine(source, view[:2], size, borderValue=(self.rng.choice([0, 114, 114, 255]),) * 3)

    def _replace_plate(self, pixels: Pixels, label: Label) -> Label:
        rng, box = self.rng, label.box
        if box.width < MIN_PLATE_WIDTH or box.height < 3:
            return label
        flat = (plates.render_bhutanese_plate if rng.random() < 0.45 else render_training_plate)(rng).pixels
        width = round(box.width * rng.uniform(1, 1.15))
        height = round(max(box.height, width * flat.shape[0] / flat.shape[1] * rng.uniform(0.7, 1)))
        flat = cv2.resize(flat, (width, height), interpolation=cv2.INTER_AREA)
        return Label(self._paste_image(pixels, flat, (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2))

    def _draw_timestamp_overlay(self, pixels: Pixels, labels: list[Label]) -> None:
        rng = self.rng
        text = " ".join(plate_numbers.fill_mask(rng, mask) for mask in rng.sample(_OVERLAY_MASKS, rng.randint(1, 3)))
        line = render_line(
            rng, Typeface.choose_standard_typeface(rng, rng.choice(["arial", "serif", "plate"])), text
        ).opacity
        height = rng.randint(8, 34)
        line = cv2.resize(
            line, (round(len(text) * height * rng.uniform(0.4, 0.7)), height), interpolation=cv2.INTER_AREA
        )
        x, y = rng.randrange(pixels.shape[1] * 3 // 4), rng.randrange(pixels.shape[0] - height)
        if not any(label.box.compute_iou(Box(x, y, x + line.shape[1], y + height)) for label in labels):
            window, shade = pixels[y : y + height, x : x + line.shape[1]], rng.choice([0, 255, 255, 255])
            line = line[:, : window.shape[1]]
            backing = rng.choice([line, cv2.dilate(line, np.ones((3, 3), np.uint8)), np.full_like(line, 255)])
            for layer, level in ((backing, 255 - shade), (line, shade)):
                window[:] = window + layer[..., None] / 255 * (level - window.astype(np.float32))

    def _vary_colours(self, pixels: Pixels) -> Pixels:
        rng = self.rng
        saturation = 0 if rng.random() < 0.1 else rng.uniform(0.6, 1.3)  # infrared images are greyscale
        mix = saturation * np.eye(3) + (1 - saturation) / 3
        mix *= [[rng.uniform(0.88, 1.12) if saturation else 1] for _ in range(3)]
        if rng.random() < 0.1:
            mix = mix[::-1].copy()
        pixels = degradation.vary_exposure(rng, cv2.transform(pixels, mix), 0.75)
        return cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 1.3)) if rng.random() < 0.15 else pixels
