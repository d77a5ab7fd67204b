"""A picture's signature: its most distinct blobs, each with a 64-bit code of its surroundings.

A code stays nearly the same when the picture is scaled, turned, mirrored or recoloured. It is SIFT's idea, with
wider surroundings, which tell photos apart better and outweigh small marks. Every sum is of integers, so every
processor gives the same bits, which OpenCV's SIFT does not.
"""

import math

import cv2
import numpy as np
from PIL import Image

# Lengths are in SPANths of the long side, and angles in TURNths of a circle.
POINT = np.dtype([("code", "<u8"), ("x", "<u2"), ("y", "<u2"), ("radius", "<u2"), ("angle", "u1"), ("mirrored", "u1")])
SPAN = 4096
TURN = 256
COS, SIN = (np.rint(1024 * wave(np.arange(TURN) * 2 * np.pi / TURN)) for wave in (np.cos, np.sin))

MAX_POINTS = 128
TINY = 40  # a picture with a shorter side has too little in it to recognise a part of it
_WORK_SIDE = 168  # blobs are sought in a copy with the area of this square
_SIGMAS = [1.2 * 2 ** (level / 3) for level in range(6)]
_REACH = 7.5  # a code's radius, in sigmas of its blob
_FAINTEST = 48  # of 255 * 128
_RINGS, _SPOKES = 6, 32


def reduced(grey: Image.Image, scale: float) -> np.ndarray:
    size = (max(1, round(grey.width * scale)), max(1, round(grey.height * scale)))
    return np.asarray(grey.resize(size, Image.Resampling.BILINEAR))


def sign(grey: Image.Image) -> np.ndarray:
    """The picture's POINTs. The first describes the whole of it."""
    whole = cv2.GaussianBlur(np.asarray(grey.resize((32, 32), Image.Resampling.BILINEAR), np.uint16) << 7, (0, 0), 1)
    points = np.zeros(1, POINT)
    rows, columns = (np.rint(15.5 + 15 * offsets).astype(int) for offsets in (_DOWN, _ACROSS))
    _describe(points, whole[rows, columns][None])
    points["x"], points["y"] = (SPAN * side // (2 * max(grey.size)) for side in grey.size)
    points["radius"] = SPAN // 2
    if min(grey.size) < TINY:
        return points
    scale = min(1.5, _WORK_SIDE / math.sqrt(grey.width * grey.height))
    return np.concatenate([points, _blobs(reduced(grey, scale))])


def _pyramid(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ever more blurred copies, with the octaves one under another; and each octave's top, height and width."""
    octaves = [(0, *image.shape)]
    while min(octaves[-1][1:]) >= 32:
        top, height, width = octaves[-1]
        octaves.append((top + height, (height + 1) // 2, (width + 1) // 2))
    levels = np.zeros((len(_SIGMAS), sum(octaves[-1][:2]), image.shape[1]), np.uint16)
    base = cv2.GaussianBlur(image.astype(np.uint16) << 7, (7, 7), 1.0)
    for top, height, width in octaves:
        octave = levels[:, top : top + height, :width]
        octave[0] = base
        for level in range(1, len(_SIGMAS)):
            sigma = round(math.sqrt(_SIGMAS[level] ** 2 - _SIGMAS[level - 1] ** 2), 2)
            octave[level] = base = cv2.GaussianBlur(base, (2 * math.ceil(2.5 * sigma) + 1,) * 2, sigma)
        base = np.ascontiguousarray(octave[3, ::2, ::2])
    return levels.view(np.int16), np.array(octaves)


def _blobs(image: np.ndarray) -> np.ndarray:
    levels, octaves = _pyramid(image)
    response = np.abs(levels[1:] - levels[:-1])
    _, rows, columns = response.shape
    around = cv2.dilate(response.reshape(-1, columns), np.ones((3, 3), np.uint8)).reshape(response.shape)
    around = np.maximum(np.maximum(around[:-2], around[2:]), np.maximum(around[1:-1], _FAINTEST))
    place = np.flatnonzero(response[1:-1] >= around) + rows * columns
    level, y, x = np.unravel_index(place, response.shape)
    octave = np.searchsorted(octaves[:, 0], y, side="right") - 1
    top, height, width = octaves[octave].T
    inside = (x > 1) & (x < width - 2) & (y > top + 1) & (y < top + height - 2)
    place, level, y, x, octave, top, height, width = np.stack([place, level, y, x, octave, top, height, width])[
        :, inside
    ]

    steps = np.array([0, 1, columns, rows * columns, columns + 1, columns - 1])[:, None]
    after, before = (response.ravel()[place + way * steps].astype(np.float64) for way in (1, -1))
    peak = after[0]
    _, dx, dy, ds, _, _ = (after - before) / 2
    _, dxx, dyy, dss, falling, rising = after + before - 2 * peak
    dxy = (falling - rising) / 4
    determinant = dxx * dyy - dxy * dxy
    # A ridge has no place along its length. Large blobs come first, since they outlast reduction and captions.
    round_enough = np.flatnonzero(14 * determinant > (dxx + dyy) ** 2)
    strength = np.sqrt(peak) * (level + 3) * 2**octave
    best = round_enough[np.argsort(-strength[round_enough], kind="stable")[: MAX_POINTS - 1]]
    with np.errstate(all="ignore"):
        x = (x + np.clip((dxy * dy - dyy * dx) / determinant, -1, 1))[best]
        y = (y - top + np.clip((dxy * dx - dxx * dy) / determinant, -1, 1))[best]
    level, octave, top, height, width = (values[best, None] for values in (level, octave, top, height, width))
    radius = _REACH * np.array(_SIGMAS)[level[:, 0]] * (1 + 0.23 * ds[best] / np.maximum(-dss[best], 1))

    across = np.clip((x[:, None] + 0.5 + radius[:, None] * _ACROSS).astype(int), 0, width - 1)
    down = np.clip((y[:, None] + 0.5 + radius[:, None] * _DOWN).astype(int), 0, height - 1)
    points = np.zeros(len(best), POINT)
    _describe(points, levels.ravel()[(down + (level - 1) * rows + top) * columns + across])
    zoom, unit = 2 ** octave[:, 0], SPAN / max(image.shape)
    points["x"], points["y"] = np.rint((x * zoom + 0.5) * unit), np.rint((y * zoom + 0.5) * unit)
    points["radius"] = np.rint(radius * zoom * unit)
    return points


def _describe(points: np.ndarray, patches: np.ndarray) -> None:
    """Fill in the angle and handedness of each patch of rings, and its code once those are undone."""
    patches = patches.astype(np.float64)
    patches -= np.floor(patches.mean(axis=1, keepdims=True))
    real, imaginary = np.split(patches @ _WAVES, 2, axis=1)
    angle = np.rint(np.arctan2(imaginary[:, _SLOPE], real[:, _SLOPE]) * (TURN / 2 / np.pi)).astype(int) % TURN
    phase = angle[:, None] * _ORDERS % TURN
    cos, sin = COS[phase], SIN[phase]
    even, odd = real * cos + imaginary * sin, imaginary * cos - real * sin
    mirrored = odd[:, _HAND] < 0
    bits = np.concatenate([even > 0, (odd > 0) ^ mirrored[:, None]], axis=1).take(_BITS, axis=1)
    points["code"] = np.packbits(bits, axis=1, bitorder="little").view("<u8")[:, 0]
    points["angle"], points["mirrored"] = angle, mirrored


def _waves() -> tuple[np.ndarray, np.ndarray]:
    """The principal components of a patch whose pixels are less alike the further apart they lie, strongest first.

    Each is a profile across the rings times a wave around them, whose order is returned too. Their signs are nearly
    independent in photos, and turning the patch only shifts the wave.
    """
    inner, outer = _RADII[:, None, None], _RADII[None, :, None]
    likeness = np.exp(-np.sqrt(np.abs(inner**2 + outer**2 - 2 * inner * outer * np.cos(_ANGLES)) + 0.02))
    weight = np.sqrt(_RADII) * (1 - 0.4 * _RADII**2)
    found = []
    for order in range(10):
        strengths, profiles = np.linalg.eigh(likeness @ np.cos(order * _ANGLES) * np.outer(weight, weight))
        for strength, profile in zip(strengths, profiles.T * weight, strict=True):
            found.append((-strength, order, profile * np.sign(profile[-1])))
    found = sorted(found, key=lambda wave: wave[0])[1:42]  # the first is the brightness
    waves = [
        np.outer(profile, part(order * _ANGLES)).ravel() for part in (np.cos, np.sin) for _, order, profile in found
    ]
    return np.rint(256 * np.array(waves).T), np.array([order for _, order, _ in found])


_RADII = (np.arange(_RINGS) + 0.75) / (_RINGS - 0.25)
_ANGLES = np.arange(_SPOKES) * 2 * np.pi / _SPOKES
_ACROSS, _DOWN = (np.rint(1024 * np.outer(_RADII, wave(_ANGLES)).ravel()) / 1024 for wave in (np.cos, np.sin))
_WAVES, _ORDERS = _waves()
_SLOPE, _HAND = (int(np.argmax(order == _ORDERS)) for order in (1, 2))
# Less the parts that are zero, or fixed by the choice of angle and handedness. The steadiest bits come first.
_BITS = [
    wave + odd * len(_ORDERS)
    for wave, order in enumerate(_ORDERS)
    for odd in (0, 1)
    if wave != _SLOPE and not (odd and (order == 0 or wave == _HAND))
][:64]
