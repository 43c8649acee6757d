import colorsys

import numpy as np
import scipy.ndimage

from samediff.ops import image
from tests.ops.table import Case, integers, normal, uniform

RGB = uniform(0.05, 0.95, 4, 5, 3)
IMAGES = normal(2, 7, 5, 2)
# The published matrices, whose rows give the luma and the two chroma channels.
LUMA = [0.299, 0.587, 0.114]
YIQ = [LUMA, [0.59590059, -0.27455667, -0.32134392], [0.21153661, -0.52273617, 0.31119955]]
YUV = [LUMA, [-0.14714119, -0.28886916, 0.43601035], [0.61497538, -0.51496512, -0.10001026]]


def by_pixel(function):
    return lambda x, *others: np.apply_along_axis(lambda pixel: function(*pixel, *others), -1, x)


def turned(r, g, b, delta):
    h, s, v = colorsys.rgb_to_hsv(r, g, b)
    return colorsys.hsv_to_rgb((h + delta) % 1, s, v)


def saturated(r, g, b, factor):
    h, s, v = colorsys.rgb_to_hsv(r, g, b)
    return colorsys.hsv_to_rgb(h, min(s * factor, 1), v)


def keys(a):
    near, far = [a + 2, -a - 3, 0, 1], [a, -5 * a, 8 * a, -4 * a]
    return lambda d: np.where(d < 1, np.polyval(near, d), (d < 2) * np.polyval(far, d))


def mitchell(d):
    near, far = [7, -12, 0, 16 / 3], [-7 / 3, 12, -20, 32 / 3]
    return np.where(d < 1, np.polyval(near, d), (d < 2) * np.polyval(far, d))


KERNELS = {
    "bilinear": lambda d: np.maximum(1 - d, 0),
    "bicubic": keys(-0.5),
    "mitchell": mitchell,
    "gaussian": lambda d: (d < 1.5) * np.exp(-(d**2) / (2 * 0.5**2)),
    "lanczos3": lambda d: (d < 3) * np.sinc(d) * np.sinc(d / 3),
    "lanczos5": lambda d: (d < 5) * np.sinc(d) * np.sinc(d / 5),
}


def half_pixel(old, new):
    return (np.arange(new) + 0.5) * old / new - 0.5


def filter_matrix(old, new, method="bilinear", antialias=False):
    if method == "area":
        return np.eye(old).repeat(new, 0).reshape(new, old, old).mean(1)
    distances = abs(half_pixel(old, new)[:, None] - np.arange(old))
    weights = KERNELS[method](distances / (max(old / new, 1) if antialias else 1))
    return weights / weights.sum(1, keepdims=True)


def edge_matrix(old, centres, kernel):
    """The filter over an image whose edges repeat."""
    places = np.arange(-3, old + 3)
    return kernel(abs(centres[:, None] - places)) @ np.eye(old)[places.clip(0, old - 1)]


def separably(matrix, x, size):
    rows, columns = (matrix(old, new) for old, new in zip(x.shape[-3:-1], size))
    return np.einsum("ih,jw,...hwc->...ijc", rows, columns, x)


def resized(x, size, **settings):
    return separably(lambda old, new: filter_matrix(old, new, **settings), x, size)


def bilinear(x, height, width, align_corners):
    zoom = (1, height / x.shape[1], width / x.shape[2], 1)
    return scipy.ndimage.zoom(x, zoom, order=1, mode="nearest")


def bicubic(x, size):
    return separably(lambda n, m: edge_matrix(n, np.arange(m) * n / m, keys(-0.75)), x, size)


def crop_and_resize(images, boxes, indices, size, extrapolation_value=0, method="bilinear"):
    crops = []
    for (y1, x1, y2, x2), index in zip(boxes, indices):
        rows, columns = np.linspace(y1, y2, size[0]) * 6, np.linspace(x1, x2, size[1]) * 4
        grid = np.meshgrid(rows, columns, range(2), indexing="ij")
        order = int(method == "bilinear")
        crops.append(
            scipy.ndimage.map_coordinates(
                images[index], grid, order=order, cval=extrapolation_value
            )
        )
    return np.array(crops)


def suppression(boxes, scores, max_out_size, iou_threshold=0.5, score_threshold=-np.inf):
    def cells(box):
        (y1, y2), (x1, x2) = sorted(box[::2]), sorted(box[1::2])
        return {(y, x) for y in range(y1, y2) for x in range(x1, x2)}

    chosen = []
    for i in np.argsort(-scores):
        mine, others = cells(boxes[i]), [cells(boxes[j]) for j in chosen]
        apart = all(len(mine & other) <= iou_threshold * len(mine | other) for other in others)
        if apart and scores[i] > score_threshold:
            chosen.append(i)
    return np.array(chosen[:max_out_size])


BOXES = np.array([[0.11, 0.21, 0.93, 0.72], [0.86, -0.3, 0.04, 1.2], [0.3, 0.4, 0.41, 0.45]])

CASES = [
    Case(image.rgb_to_yiq, lambda x: np.inner(x, YIQ), [RGB]),
    Case(image.rgb_to_yuv, lambda x: np.inner(x, YUV), [RGB]),
    Case(image.yiq_to_rgb, by_pixel(lambda *pixel: np.linalg.solve(YIQ, pixel)), [RGB]),
    Case(image.yuv_to_rgb, by_pixel(lambda *pixel: np.linalg.solve(YUV, pixel)), [RGB]),
    Case(image.rgb_to_hsv, by_pixel(colorsys.rgb_to_hsv), [RGB]),
    Case(image.hsv_to_rgb, by_pixel(colorsys.hsv_to_rgb), [RGB]),
    Case(image.adjust_hue, by_pixel(turned), [RGB, np.array(-0.3)]),
    Case(image.adjust_saturation, by_pixel(saturated), [RGB, np.array(1.6)]),
    Case(
        image.adjust_contrast,
        lambda x, f: np.array([f * one + (1 - f) * one.mean((0, 1)) for one in x]),
        [IMAGES, np.array(1.7)],
    ),
    Case(image.image_resize, resized, [IMAGES], {"size": (4, 9)}),
    *(
        Case(
            image.image_resize,
            resized,
            [IMAGES[0]],
            {"size": (3, 8), "method": method, "antialias": method != "lanczos5"},
            order=0,
        )
        for method in ["area", *KERNELS]
    ),
    Case(
        image.image_resize,
        lambda x, **_: x[:, [0, 2, 4, 6]][:, :, [0, 2, 4]],
        [integers(0, 255, 2, 7, 5, 2, dtype="uint8")],
        {"size": (4, 10), "method": "nearest", "preserve_aspect_ratio": True},
    ),
    Case(
        image.resize_bilinear, bilinear, [IMAGES], {"height": 3, "width": 8, "align_corners": True}
    ),
    Case(image.resize_bicubic, bicubic, [IMAGES], {"size": (9, 3)}),
    Case(
        image.resize,
        lambda x, **_: edge_matrix(7, (np.arange(4) + 0.5) / 0.6 - 0.5, keys(-0.6)) @ x,
        [normal(7, 3)],
        {
            "size": 4,
            "axis": 0,
            "method": "bicubic",
            "scales": [0.6],
            "exclude_outside": False,
            "cubic_coefficient": -0.6,
        },
    ),
    Case(
        image.resize,
        lambda x, **_: x[[0, 0, 1, 1, 2, 2]],
        [normal(3)],
        {
            "size": 6,
            "axis": 0,
            "method": "nearest",
            "coordinates": "asymmetric",
            "rounding": "round_prefer_floor",
        },
    ),
    *(
        Case(
            image.crop_and_resize,
            crop_and_resize,
            [IMAGES, BOXES, np.array([1, 0, 1])],
            {"size": (3, 4), "extrapolation_value": 7.0, "method": method},
        )
        for method in ("bilinear", "nearest")
    ),
    *(
        Case(image.non_max_suppression, suppression, [integers(0, 9, 30, 4), normal(30)], keywords)
        for keywords in [
            {"max_out_size": 5},
            {"max_out_size": 50, "iou_threshold": 0.15, "score_threshold": -0.5},
        ]
    ),
]
