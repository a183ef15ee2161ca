"""The vehicle classifier's training samples: whole and partial views, by day, at night and in infrared."""

from itertools import accumulate
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from recognition.datasets.labelled_photos import INDETERMINATE_COLOUR, Label, LabelledPhoto
from recognition.engine.geometry import Box, Floats, Pixels, compute_box_homography, get_corners
from recognition.engine.vehicle_classifier import CLASSIFIER_SIDE, COLOURS, VEHICLE_TYPES
from recognition.synthesis import degradation
from recognition.synthesis.plate_mixture import render_training_plate
from recognition.synthesis.scenes import render_scene

INPUT_FRAME = Box(0, 0, CLASSIFIER_SIDE, CLASSIFIER_SIDE)
# The sampling ratios. The lower front of a bus often equals a truck's, and a checkpoint sees more trucks.
TYPE_RATIOS = {"car": 0.28, "truck": 0.28, "two_wheeler": 0.19, "bus": 0.13, "three_wheeler": 0.12, "": 0.1}
PLATE_VISIBLE_WEIGHT = 2.5  # a gate camera sees the front or the rear, and most public photos show the side
LABEL_SMOOTHING = 0.04
WHOLE_VIEW_RATIO, PLATE_VIEW_RATIO = 0.4, 0.65  # the second is of the partial views of a vehicle with a plate box
NEGATIVE_RATIO, RENDERED_RATIO = 0.04, 0.01
PLATE_REPLACEMENT_RATIO = 0.4  # so that neither output depends on a country's plate colours
RENDERED_PLATE_COUNT, RENDERED_SCENE_COUNT = 200, 40
NIGHT_RATIO, INFRARED_RATIO, HUE_ROTATION_RATIO = 0.14, 0.08, 0.1
MIN_COLOUR_GAIN = 0.55  # in a darker view, white, grey and black cannot be distinguished
PARTIAL_COLOUR_WEIGHT = 0.5  # a partial view may omit the panels that determined the label


class ClassifierSample(NamedTuple):
    pixels: Pixels  # RGB
    type_target: Floats
    colour_target: Floats


def _build_uniform_target(names: list[str]) -> Floats:
    return np.full(len(names), 1 / len(names), np.float32)


def _build_target(name: str, names: list[str], weight: float = 1) -> Floats:
    """Returns the smoothed one-hot vector of `name` times `weight`, or zeros if `name` is empty."""
    if name == INDETERMINATE_COLOUR:
        return _build_uniform_target(names) * np.float32(weight)
    target = np.full(len(names), LABEL_SMOOTHING / len(names) if name else 0, np.float32)
    if name:
        target[names.index(name)] += 1 - LABEL_SMOOTHING
    return target * np.float32(weight)


def _sample_partial_view(rng: Random, vehicle: Box, plate: Box | None) -> Box:
    """Returns a region such as a gate camera sees: the surroundings of the plate, or the vehicle's lower part."""
    if plate and rng.random() < PLATE_VIEW_RATIO:
        unit = max(plate.area**0.5, 0.09 * vehicle.area**0.5) * rng.uniform(0.9, 3.2)
        left, top, right, bottom = (unit * scale * rng.uniform(0.7, 1.3) for scale in (1, 1.4, 1, 0.7))
        view = Box(plate.x0 - left, plate.y0 - top, plate.x1 + right, plate.y1 + bottom)
        return view.intersect_box(vehicle.add_margin(0.15, 0.15))
    width = vehicle.width * rng.uniform(0.55, 1.1)
    x0 = vehicle.x0 + (vehicle.width - width) * rng.random()
    y0, y1 = vehicle.y0 + vehicle.height * rng.uniform(0.1, 0.6), vehicle.y1 + vehicle.height * rng.uniform(-0.05, 0.15)
    return Box(x0, y0, x0 + width, y1)


def _warp_view(rng: Random, pixels: Pixels, view: Box) -> Pixels:
    """Returns `view` at the input size, with random rotation, keystone distortion and mirroring."""
    while min(view.width, view.height) >= 2 * CLASSIFIER_SIDE:
        pixels, view = cv2.pyrDown(pixels), view.scale_by(0.5, 0.5)
    corners, strength = get_corners(view), rng.choice([0.15, 0.4, 1])
    centre = corners.mean(0)
    offsets = corners - centre
    keystone = rng.uniform(-0.1, 0.25) * strength  # positive for a camera that looks down
    offsets[:, 0] *= 1 + keystone * np.sign(offsets[:, 1])
    offsets[:, 1] += offsets[:, 0] * rng.uniform(-0.35, 0.35) * strength
    rotation = cv2.getRotationMatrix2D(
        (0, 0), rng.uniform(-degradation.MAX_TILT_DEGREES, degradation.MAX_TILT_DEGREES) * strength, 1
    )[:, :2]
    source = (offsets @ rotation + centre).astype(np.float32)
    target = get_corners(INPUT_FRAME)[[1, 0, 3, 2] if rng.random() < 0.5 else [0, 1, 2, 3]]
    homography = cv2.getPerspectiveTransform(source, target)
    return cv2.warpPerspective(pixels, homography, (CLASSIFIER_SIDE,) * 2, borderMode=cv2.BORDER_REFLECT)


def _simulate_night(rng: Random, pixels: Pixels) -> tuple[Pixels, float]:
    """Returns `pixels` under a dim, tinted and uneven light with lamp glare, and the mean gain."""
    gain, warmth = rng.uniform(0.2, 0.9), rng.uniform(-0.1, 0.35)
    light = np.random.default_rng(rng.getrandbits(32)).uniform(0.5, 1.5, (3, 3, 1)) * [1, 1 - warmth / 3, 1 - warmth]
    lit = pixels * cv2.resize((gain * light).astype(np.float32), pixels.shape[1::-1])
    glare, y = np.zeros((16, 16, 3), np.float32), rng.randrange(4, 13)
    colour = rng.choice([(1, 0.15, 0.1), (1, 0.95, 0.85)])
    for _ in range(rng.randrange(3)):
        glare[y, rng.randrange(16)] = np.multiply(colour, rng.uniform(1000, 5000))
    bloom = cv2.resize(cv2.GaussianBlur(glare, (0, 0), rng.uniform(0.8, 2)), pixels.shape[1::-1])
    return cv2.convertScaleAbs(cv2.add(lit, bloom)), gain


def _vary_appearance(rng: Random, pixels: Pixels) -> tuple[Pixels, bool]:
    """Returns `pixels` with random lighting and camera faults, and whether the colour label still applies."""
    draw, keeps_colour = rng.random(), True
    if draw < NIGHT_RATIO:
        pixels, gain = _simulate_night(rng, pixels)
        keeps_colour = gain >= MIN_COLOUR_GAIN
    elif draw < NIGHT_RATIO + INFRARED_RATIO:
        grey = degradation.vary_exposure(rng, cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
        pixels, keeps_colour = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), False
    elif draw < NIGHT_RATIO + INFRARED_RATIO + HUE_ROTATION_RATIO:
        pixels, keeps_colour = degradation.vary_exposure(rng, pixels[..., rng.sample(range(3), 3)]), False
    else:
        saturation = rng.uniform(0.65, 1.2)
        white_balance = np.array([rng.uniform(0.95, 1.05) for _ in range(3)])[:, None]
        pixels = cv2.transform(pixels, white_balance * (saturation * np.eye(3) + (1 - saturation) / 3))
        pixels = degradation.vary_exposure(rng, pixels, 0.45)
    if rng.random() < 0.3:
        side = rng.randint(56, CLASSIFIER_SIDE)
        pixels = degradation.simulate_camera(rng, pixels, (side, side), 0.5)
    return pixels, keeps_colour


def _compute_weights(vehicles: list[tuple[LabelledPhoto, Label]]) -> list[float]:
    weights = [(label.vehicle_type, PLATE_VISIBLE_WEIGHT if photo.plates else 1) for photo, label in vehicles]
    totals = dict.fromkeys(TYPE_RATIOS, 0.0)
    for vehicle_type, weight in weights:
        totals[vehicle_type] += weight
    return [TYPE_RATIOS[vehicle_type] * weight / totals[vehicle_type] for vehicle_type, weight in weights]


class ClassifierSampler:
    """Draws from the labelled vehicles of `photos`. Photos with no vehicle get a uniform type target."""

    def __init__(self, photos: list[LabelledPhoto], rng: Random, is_adapting: bool = False) -> None:
        self.rng, self.rendered_ratio = rng, 0 if is_adapting else RENDERED_RATIO
        self.vehicles = [(photo, label) for photo in photos for label in photo.classified_vehicles]
        self.negative_photos = [photo for photo in photos if photo.vehicles == []]
        self.weights = list(accumulate(_compute_weights(self.vehicles)))
        self.plates = [render_training_plate(rng).pixels for _ in range(RENDERED_PLATE_COUNT)]
        self.scenes = [render_scene(rng, None, (400, 256)) for _ in range(0 if is_adapting else RENDERED_SCENE_COUNT)]

    def _draw_negative(self) -> ClassifierSample:
        pixels = self.rng.choice(self.negative_photos).load_pixels()
        view = _sample_partial_view(self.rng, Box(0, 0, *pixels.shape[1::-1]), None)
        pixels = _warp_view(self.rng, pixels, view)
        if self.rng.random() < 0.5:
            self._paste_plate(pixels, Box(44, 76, 84, 94))
        uniform = map(_build_uniform_target, (VEHICLE_TYPES, COLOURS))
        return ClassifierSample(_vary_appearance(self.rng, pixels)[0], *uniform)

    def _paste_plate(self, pixels: Pixels, box: Box) -> None:
        x0, y0, x1, y1 = box.round_edges()
        plate = cv2.resize(self.rng.choice(self.plates), (x1 - x0 + 1, y1 - y0 + 1), interpolation=cv2.INTER_AREA)
        degradation.paste_image(pixels, plate, compute_box_homography(Box(0, 0, *plate.shape[1::-1]), box))

    def _load_vehicle(self) -> tuple[Pixels, Label, Box | None]:
        if self.rng.random() < self.rendered_ratio:
            scene = self.rng.choice(self.scenes)
            return scene.pixels.copy(), Label(scene.vehicle, vehicle_type="car"), scene.plate
        [(photo, label)] = self.rng.choices(self.vehicles, cum_weights=self.weights)
        plates = (plate.box for plate in photo.plates or [] if plate.box.compute_inside_ratio(label.box) > 0.5)
        return photo.load_pixels(), label, next(plates, None)

    def draw_sample(self) -> ClassifierSample:
        rng = self.rng
        if self.negative_photos and rng.random() < NEGATIVE_RATIO:
            return self._draw_negative()
        pixels, label, plate = self._load_vehicle()
        if plate and rng.random() < PLATE_REPLACEMENT_RATIO:
            self._paste_plate(pixels, plate)
        view = label.box
        if is_whole := rng.random() < WHOLE_VIEW_RATIO:
            for side in range(4):
                view = view.extend_side(side, rng.uniform(-0.1, 0.08))
        else:
            view = _sample_partial_view(rng, view, plate)
        view = view.intersect_box(Box(0, 0, *pixels.shape[1::-1]))
        pixels, keeps_colour = _vary_appearance(rng, _warp_view(rng, pixels, view))
        colour_weight = keeps_colour * (1 if is_whole else PARTIAL_COLOUR_WEIGHT)
        return ClassifierSample(
            pixels,
            _build_target(label.vehicle_type, VEHICLE_TYPES),
            _build_target(label.vehicle_colour, COLOURS, colour_weight),
        )

    def draw_batch(self, sample_count: int) -> list[Pixels]:
        return [np.stack(arrays) for arrays in zip(*(self.draw_sample() for _ in range(sample_count)), strict=True)]
