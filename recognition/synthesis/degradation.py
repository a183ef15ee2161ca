"""Image degradations: pose, dirt, lighting, blur, noise and compression."""

from math import cos, radians, sin
from random import Random

import cv2
import numpy as np

from recognition.engine.geometry import Box, Pixels, get_corners

MAX_TILT_DEGREES = 35  # degrees; overhead cameras at real gates reach 25


def sample_pose(rng: Random, width: int, height: int, strength: float = 1.0) -> Pixels:
    """Returns a homography that shows a flat image from a random viewpoint, centred on the origin."""
    spread = strength * rng.choice([0.15, 0.4, 1.0])
    roll, yaw, pitch = (radians(rng.uniform(-limit, limit) * spread) for limit in (MAX_TILT_DEGREES, 50, 35))
    flat = get_corners(Box(0, 0, width, height))
    x, y = (flat - flat.mean(axis=0)).T
    depth = 1 + (x * sin(yaw) + y * sin(pitch)) / (width * rng.uniform(2.5, 8))
    x, y = x * cos(yaw) / depth, y * cos(pitch) / depth
    shear_angle = roll * rng.uniform(0, 1.15)  # in an oblique view, a row slopes while its letters stay upright
    projected = np.stack([x * cos(roll) - y * sin(shear_angle), x * sin(roll) + y * cos(shear_angle)], axis=1)
    return cv2.getPerspectiveTransform(flat, projected.astype(np.float32))


def project_box(homography: Pixels, box: Box) -> Pixels:
    """Returns the corners (4, 2) of `box` after `homography`."""
    return cv2.perspectiveTransform(get_corners(box)[None], homography)[0]


def paste_image(scene: Pixels, picture: Pixels, homography: Pixels) -> None:
    """Warps `picture` by `homography` into `scene`, in place."""
    size = scene.shape[1], scene.shape[0]
    cv2.warpPerspective(picture, homography, size, dst=scene, borderMode=cv2.BORDER_TRANSPARENT)


def bend_plate(rng: Random, grey: Pixels) -> Pixels:
    """Warps `grey` as on a curved bumper: its row bends, and narrows towards one end or both."""
    height, width = grey.shape
    positions = np.linspace(-1, 1, width, dtype=np.float32)
    curvature = 1 - positions**2
    columns = (
        (positions + curvature * (rng.uniform(-0.07, 0.07) - rng.uniform(0, 0.12) * positions) + 1) * (width - 1) / 2
    )
    rows = np.arange(height, dtype=np.float32)[:, None] + (curvature - 0.6) * height * rng.uniform(-0.1, 0.1)
    return cv2.remap(grey, np.tile(columns, (height, 1)), rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _generate_smooth_noise(rng: Random, shape: tuple[int, ...], cells: int) -> Pixels:
    noise = np.random.default_rng(rng.getrandbits(32)).random((cells // 2 + 1, cells + 1), np.float32)
    return cv2.resize(noise, (shape[1], shape[0]))


def add_weathering(rng: Random, grey: Pixels) -> Pixels:
    """Returns `grey` with random uneven lighting, a shadow edge, dirt and scratches."""
    height, width = grey.shape
    light = grey.astype(np.float32)
    if rng.random() < 0.5:
        light *= 1 + (_generate_smooth_noise(rng, grey.shape, 3) - 0.6) * rng.uniform(0.2, 1)
    if rng.random() < 0.25:
        left, right = (int(height * rng.uniform(0.2, 0.7)) for _ in range(2))
        outline = np.array([(0, 0), (width, 0), (width, right), (0, left)], np.int32)
        light *= cv2.blur(cv2.fillConvexPoly(np.ones_like(light), outline, (rng.uniform(0.2, 0.75),)), (3, 3))
    if rng.random() < 0.25:
        cover = np.clip(_generate_smooth_noise(rng, grey.shape, rng.choice([6, 16, 40, 80])) - 0.5, 0, 1) * rng.uniform(
            0.5, 1.6
        )
        light += cover * (rng.uniform(30, 255) - light)
    for _ in range(rng.choice([0] * 8 + [1, 2])):
        start, end = ((rng.randrange(width), rng.randrange(height)) for _ in range(2))
        cv2.line(light, start, end, (rng.uniform(0, 255),), rng.randint(1, 2))
    return np.clip(light, 0, 255).astype(np.uint8)


def add_glare(rng: Random, grey: Pixels) -> Pixels:
    """Adds the bloom of a headlight, or of an infrared lamp on a reflective plate."""
    if rng.random() < 0.5:  # bright areas bleed into the strokes
        return cv2.convertScaleAbs(cv2.GaussianBlur(grey, (0, 0), 1), alpha=rng.uniform(1.1, 1.7))
    glow = _generate_smooth_noise(rng, grey.shape, 2) ** 2 * rng.uniform(0.5, 1)
    return (grey + glow * (255 - grey)).astype(np.uint8)


def vary_exposure(rng: Random, pixels: Pixels, strength: float = 1.0) -> Pixels:
    curve = (np.arange(256) / 255) ** (2 ** (rng.uniform(-0.8, 0.8) * strength))
    contrast = 1 + rng.triangular(-0.8, 0.35, 0) * strength
    offset = (1 - contrast) * rng.random()
    return cv2.LUT(pixels, (np.clip(curve * contrast + offset, 0, 1) * 255).astype(np.uint8))


def _compress_jpeg(pixels: Pixels, quality: int) -> Pixels:
    _, encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))


def _sharpen_image(pixels: Pixels, amount: float, radius: float) -> Pixels:
    return cv2.addWeighted(pixels, 1 + amount, cv2.GaussianBlur(pixels, (0, 0), radius), -amount, 0)


def simulate_camera(rng: Random, pixels: Pixels, size: tuple[int, int], blur: float = 1.0) -> Pixels:
    """Downscales `pixels` to `size`, adds random blur, noise and compression, and upscales it again."""
    if rng.random() < 0.15 * blur:
        length = rng.choice([3, 3, 5, 5, 7, 9])
        rise = rng.randrange(length)
        blur_kernel = cv2.line(np.zeros((length, length), np.float32), (0, rise), (length - 1, length - 1 - rise), (1,))
        pixels = cv2.filter2D(pixels, -1, blur_kernel / blur_kernel.sum())
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    if rng.random() < 0.5 * blur:
        small = cv2.GaussianBlur(small, (0, 0), rng.uniform(0.3, 0.55 + size[0] / 220))
    if rng.random() < 0.2:
        small = _sharpen_image(small, 1, 1.2)
    if rng.random() < 0.6:
        noise = np.random.default_rng(rng.getrandbits(32)).standard_normal(small.shape, np.float32)
        small = np.clip(small + noise * (small.std() * rng.uniform(0.02, 0.18)), 0, 255).astype(np.uint8)
    if rng.random() < 0.6:
        small = _compress_jpeg(small, rng.randint(30, 92))
    return cv2.resize(small, (pixels.shape[1], pixels.shape[0]))


def simulate_cctv(rng: Random, pixels: Pixels, size: tuple[int, int], blur: float = 1.0) -> Pixels:
    """As `simulate_camera`, with underexposure, denoising, sharpening, compression and deblocking."""
    if rng.random() < 0.4 * blur:
        pixels = cv2.blur(pixels, rng.choice([(3, 1), (5, 1), (7, 1), (9, 1), (1, 3), (1, 5)]))
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    gain = rng.uniform(0.15, 0.5) if rng.random() < 0.35 else 1
    noise = np.random.default_rng(rng.getrandbits(32)).standard_normal(small.shape, np.float32)
    small = np.clip((small + noise * (small.std() * rng.uniform(0, 0.25))) * gain, 0, 255).astype(np.uint8)
    small = _sharpen_image(
        cv2.GaussianBlur(small, (0, 0), rng.uniform(0.3, 0.8)), rng.uniform(0, 2), rng.uniform(0.8, 2)
    )
    small = _compress_jpeg(small, rng.randint(20, 70) if gain == 1 else rng.randint(65, 92))
    if rng.random() < 0.5:
        small = cv2.bilateralFilter(small, 3, 30 * gain, 2)
    return cv2.resize(small, pixels.shape[1::-1])


def simulate_night(rng: Random, pixels: Pixels) -> Pixels:
    """Returns a whole photo underexposed, with sensor noise and, in half of the cases, motion blur."""
    if rng.random() < 0.5:
        pixels = cv2.blur(pixels, (rng.randint(2, 7), rng.randint(1, 2)))
    curve = (np.arange(256, dtype=np.float32) / 255) ** rng.uniform(1, 1.8) * rng.uniform(40, 170)
    noise = np.random.default_rng(rng.getrandbits(32)).standard_normal((*pixels.shape[:2], 1), np.float32)
    return np.clip(cv2.LUT(pixels, curve) + noise * rng.uniform(0, 3), 0, 255).astype(np.uint8)


def simulate_phone_camera(rng: Random, pixels: Pixels, size: tuple[int, int], blur: float = 1.0) -> Pixels:
    """As `simulate_camera`, with smoothing, sharpening and two JPEG compressions."""
    if rng.random() < 0.5 * blur:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.2, 0.6) * pixels.shape[1] / size[0])
    small = cv2.resize(pixels, size, interpolation=rng.choice([cv2.INTER_AREA, cv2.INTER_AREA, cv2.INTER_LANCZOS4]))
    small = _compress_jpeg(_sharpen_image(small, rng.triangular(0, 1.5, 0), rng.uniform(0.6, 1.5)), rng.randint(50, 95))
    offset_x, offset_y = rng.randrange(8), rng.randrange(8)  # shifts the second JPEG block grid
    small = _compress_jpeg(np.pad(small, ((offset_y, 0), (offset_x, 0)), "edge"), rng.randint(55, 95))[
        offset_y:, offset_x:
    ]
    return cv2.resize(small, pixels.shape[1::-1], interpolation=rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
