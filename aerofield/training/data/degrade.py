"""Augmentations that make objects harder to see: cast shadows, and a coarser sensor."""

import cv2
import numpy as np

from aerofield.training.data.augment import Rgb

SHADOW_PROBABILITY = 0.25
SHADOW_BRIGHTNESS = (0.22, 0.65)
SKYLIGHT = np.array([1.12, 1.0, 0.82])
"""Exponents for red, green and blue: a shadow is lit by the sky, so it is bluish."""
SENSOR_PROBABILITY = 0.42
COARSENING = (1.15, 3.2)
"""The side of a simulated sensor's pixel, in pixels of the crop."""
MIN_SENSOR_PIXELS = 6.5
"""Objects stay at least this long on the simulated sensor, as a car is at 0.7 m."""
PAN_RATIO = 4
"""Satellites sample colour this many times more coarsely than brightness."""


def degrade(rgb: Rgb, object_length: float, rng: np.random.Generator) -> Rgb:
    """Maybe shade a square crop, and maybe pass it through a coarser sensor.

    ``object_length`` is that of the crop's smaller objects in pixels, which limits the coarsening.
    """
    if rng.random() < SHADOW_PROBABILITY:
        rgb = cast_shadows(rgb, rng)
    if rng.random() < SENSOR_PROBABILITY:
        coarsest = np.clip(object_length / MIN_SENSOR_PIXELS, *COARSENING)
        factor = np.exp(rng.uniform(np.log(COARSENING[0]), np.log(coarsest)))
        rgb = simulate_sensor(rgb, factor, rng)
    return rgb


def cast_shadows(rgb: Rgb, rng: np.random.Generator) -> Rgb:
    """Darken parts of a square crop, with the straight edges of buildings or the blobs of trees."""
    side = len(rgb)
    if rng.random() < 0.5:
        mask, angle = np.zeros((side, side), np.float32), rng.uniform(0, 180)
        for _ in range(rng.integers(1, 6)):
            box = rng.uniform(0, side, 2).tolist(), (side * rng.uniform(0.1, 0.7, 2)).tolist()
            cv2.fillConvexPoly(mask, cv2.boxPoints((*box, angle)).astype(np.int32), 1)
    else:
        noise = rng.standard_normal((rng.integers(4, 20),) * 2, np.float32)
        blobs = cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)
        mask = (blobs > rng.uniform(-0.1, 0.9)).astype(np.float32)
    soft = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.6, 2))
    brightness = rng.uniform(*SHADOW_BRIGHTNESS) ** (SKYLIGHT ** rng.uniform(0, 1.3))
    shaded = cv2.transform(rgb, np.diag(brightness))
    return np.asarray(cv2.blendLinear(shaded, rgb, soft, 1 - soft), np.uint8)


def simulate_sensor(rgb: Rgb, factor: float, rng: np.random.Generator) -> Rgb:
    """Sample a square crop ``factor`` times more coarsely, and enlarge it again as a scan does.

    In between come the faults of real products: optical blur, noise, pan-sharpened colour,
    sharpening and JPEG, as in the degradation model of BSRGAN (Zhang et al., 2021).
    """
    side = len(rgb)
    if rng.random() < 0.5:
        rgb = np.asarray(cv2.GaussianBlur(rgb, (0, 0), factor * rng.uniform(0.2, 0.55)))
    small = cv2.resize(rgb, [round(side / factor)] * 2, interpolation=cv2.INTER_AREA)
    if rng.random() < 0.3:
        ycc = cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb)
        ycc[..., 1:] = cv2.GaussianBlur(ycc, (0, 0), PAN_RATIO * rng.uniform(0.2, 0.5))[..., 1:]
        small = cv2.cvtColor(ycc, cv2.COLOR_YCrCb2RGB)
    if rng.random() < 0.45:
        noise = rng.standard_normal((*small.shape[:2], rng.choice([1, 3])), np.float32)
        noise *= rng.uniform(1, 6) * (small[..., 1:2] > 0)  # no-data stays black
        small = (small + noise + 0.5).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.3:
        amount = rng.uniform(0.3, 1.5)
        small = cv2.addWeighted(small, 1 + amount, cv2.GaussianBlur(small, (0, 0), 1), -amount, 0)
    if rng.random() < 0.35:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 93))]
        small = np.asarray(cv2.imdecode(cv2.imencode(".jpg", small, quality)[1], cv2.IMREAD_COLOR))
    method = cv2.INTER_CUBIC if rng.random() < 0.75 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(small, (side, side), interpolation=method), np.uint8)
