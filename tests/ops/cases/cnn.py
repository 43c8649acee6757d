import numpy as np

from samediff.ops import cnn
from tests.ops.table import Case, complex_normal, integers, normal

IMAGE = normal(2, 6, 5, 4)
VOLUME = normal(2, 4, 5, 3, 2)


def each(value, rank):
    return list(value) if isinstance(value, tuple) else [value] * rank


def path(n, k, stride, dilation, padding, ceil_mode=False):
    """For each window along one axis, the places that it reads; and the padding."""
    span = (k - 1) * dilation + 1
    total = max((-(-n // stride) - 1) * stride + span - n, 0)
    named = {
        "valid": (0, 0),
        "same": (total // 2, total - total // 2),
        "same_lower": (total - total // 2, total // 2),
        "causal": (span - 1, 0),
    }
    before, after = named.get(padding) or each(padding, 2)
    starts = list(range(-before, n + after - span + 1, stride))
    if ceil_mode and starts[-1] + span < n + after and starts[-1] + stride < n:
        starts.append(starts[-1] + stride)
    return [range(s, s + span, dilation) for s in starts], range(-before, n + after)


def taps(space, kernel, stride=1, dilation=1, padding="same", ceil_mode=False):
    """The number of windows, and (position, offset, place, whether in the padded image)."""
    settings = (each(value, len(space)) for value in (kernel, stride, dilation, padding))
    paths = [path(*axis, ceil_mode) for axis in zip(space, *settings)]
    counts = [len(windows) for windows, _ in paths]
    found = []
    for position in np.ndindex(*counts):
        for offset in np.ndindex(*each(kernel, len(space))):
            place = tuple(w[i][j] for (w, _), i, j in zip(paths, position, offset))
            inside = all(0 <= i < n for i, n in zip(place, space))
            padded = all(i in bounds for i, (_, bounds) in zip(place, paths))
            found.append((position, offset, place if inside else None, padded))
    return counts, found


def in_any_layout(reference):
    def adapted(x, *others, data_format="NHWC", **keywords):
        if not data_format.startswith(("NC", "channels_first")):
            return reference(x, *others, **keywords)
        return np.moveaxis(reference(np.moveaxis(x, 1, -1), *others, **keywords), -1, 1)

    return adapted


def block_diagonal(w, groups):
    *kernel, inputs, outputs = w.shape
    dense = np.zeros((*kernel, groups * inputs, outputs), w.dtype)
    for o in range(outputs):
        group = o // (outputs // groups)
        dense[..., group * inputs : (group + 1) * inputs, o] = w[..., o]
    return dense


@in_any_layout
def conv(x, w, bias=0, groups=1, weights_format="YXIO", **settings):
    w = block_diagonal(w.transpose(2, 3, 1, 0) if weights_format == "OIYX" else w, groups)
    counts, found = taps(x.shape[1:-1], w.shape[:-2], **settings)
    y = np.zeros((len(x), *counts, w.shape[-1]), x.dtype)
    for position, offset, place, _ in found:
        if place is not None:
            y[:, *position] += x[:, *place] @ w[offset]
    return y + bias


def deconv_to(*space):
    @in_any_layout
    def deconv(x, w, bias=0, groups=1, output_padding=0, **settings):
        w = block_diagonal(w, groups)
        y = np.zeros((len(x), *space, w.shape[-2]), x.dtype)
        for position, offset, place, _ in taps(space, w.shape[:-2], **settings)[1]:
            if place is not None:
                y[:, *place] += x[:, *position] @ w[offset].T
        return y + bias

    return deconv


def depth_wise(x, w, bias=0, **settings):
    planes = [conv(x[..., [c]], w[:, :, [c]], **settings) for c in range(x.shape[-1])]
    return np.concatenate(planes, -1) + bias


def pooling(reduce):
    @in_any_layout
    def pool(x, kernel=2, stride=None, padding="valid", count_include_pad=False, **settings):
        counts, found = taps(x.shape[1:-1], kernel, stride or kernel, padding=padding, **settings)
        members = {position: [] for position in np.ndindex(*counts)}
        for position, _, place, padded in found:
            if place is not None:
                members[position].append(x[:, *place])
            elif padded and count_include_pad:
                members[position].append(np.zeros((len(x), x.shape[-1]), x.dtype))
        y = np.stack([reduce(window, axis=0) for window in members.values()], 1)
        return y.reshape(len(x), *counts, -1)

    return pool


max_pool, avg_pool = pooling(np.max), pooling(np.mean)


def max_pool_with_argmax(x, **settings):
    y = max_pool(x, **settings)
    places = [[list(a.flat).index(value) for value in b.flat] for a, b in zip(x, y)]
    return y, np.reshape(places, y.shape)


def dilation2d(x, w, **settings):
    counts, found = taps(x.shape[1:3], w.shape[:2], **settings)
    y = np.full((len(x), *counts, x.shape[-1]), -np.inf, x.dtype)
    for position, offset, place, _ in found:
        if place is not None:
            y[:, *position] = np.maximum(y[:, *position], x[:, *place] + w[offset])
    return y


def response_normalization(x, depth, alpha, beta):
    sums = [(x[..., max(c - depth, 0) : c + depth + 1] ** 2).sum(-1) for c in range(x.shape[-1])]
    return x / (1 + alpha * np.stack(sums, -1)) ** beta


def patches(x, kernel, padding="valid", **settings):
    """(batch, rows, columns, kh, kw, channels)"""
    counts, found = taps(x.shape[1:3], kernel, padding=padding, **settings)
    y = np.zeros((len(x), *counts, *kernel, x.shape[-1]), x.dtype)
    for position, offset, place, _ in found:
        if place is not None:
            y[:, *position, *offset] = x[:, *place]
    return y


def col2im(columns, size, **settings):
    y = np.zeros((*columns.shape[:2], *size), columns.dtype)
    for position, offset, place, _ in taps(size, columns.shape[2:4], **settings)[1]:
        if place is not None:
            y[..., *place] += columns[..., *offset, *position]
    return y


def block_places(x, blocks):
    return [x[:, i :: blocks[0], j :: blocks[1]] for i, j in np.ndindex(*blocks)]


def assembled(parts, blocks):
    batch, height, width, channels = parts[0].shape
    y = np.empty((batch, height * blocks[0], width * blocks[1], channels), parts[0].dtype)
    for view, part in zip(block_places(y, blocks), parts):
        view[...] = part
    return y


@in_any_layout
def depth_to_space(x, block_size, mode="DCR"):
    count = block_size**2
    parts = np.split(x, count, -1) if mode == "DCR" else [x[..., i::count] for i in range(count)]
    return assembled(parts, (block_size, block_size))


@in_any_layout
def upsampling(x, scale):
    for axis, count in enumerate(each(scale, x.ndim - 2), 1):
        x = x.repeat(count, axis)
    return x


CASES = [
    Case(cnn.conv2d, conv, [IMAGE, normal(3, 2, 4, 3), normal(3)]),
    Case(cnn.conv2d, conv, [IMAGE, normal(3, 2, 2, 6)], {"stride": (2, 3), "groups": 2}),
    Case(
        cnn.conv2d,
        conv,
        [normal(2, 3, 6, 5), normal(4, 3, 2, 2)],
        {
            "padding": ((3, 0), 1),
            "dilation": (1, 2),
            "data_format": "NCHW",
            "weights_format": "OIYX",
        },
    ),
    Case(cnn.conv1d, conv, [normal(2, 9, 3), normal(3, 3, 2)], {"padding": "causal", "stride": 2}),
    Case(cnn.conv3d, conv, [VOLUME, normal(2, 3, 2, 2, 3)], {"padding": "valid"}),
    Case(
        cnn.conv,
        conv,
        [complex_normal(2, 5, 2), complex_normal(2, 2, 3)],
        {"padding": "same_lower"},
    ),
    Case(cnn.deconv2d, deconv_to(12, 10), [IMAGE, normal(3, 1, 2, 4), normal(2)], {"stride": 2}),
    Case(
        cnn.deconv3d,
        deconv_to(5, 6, 4),
        [VOLUME, normal(2, 2, 2, 3, 2)],
        {"padding": "valid"},
    ),
    Case(
        cnn.deconv,
        deconv_to(13),
        [normal(2, 4, 4), normal(3, 3, 4)],
        {
            "stride": 3,
            "dilation": 2,
            "padding": ((2, 0),),
            "output_padding": 1,
            "groups": 2,
            "data_format": "channels_first",
        },
    ),
    Case(cnn.depth_wise_conv2d, depth_wise, [IMAGE, normal(3, 3, 4, 2), normal(8)]),
    Case(
        cnn.separable_conv2d,
        lambda x, depth, point, bias, stride: conv(
            depth_wise(x, depth, stride=stride), point, bias
        ),
        [IMAGE, normal(2, 3, 4, 1), normal(1, 1, 4, 3), normal(3)],
        {"stride": 2},
    ),
    Case(cnn.max_pooling2d, max_pool, [IMAGE]),
    Case(cnn.max_pooling2d, max_pool, [IMAGE], {"kernel": 3, "stride": 2, "padding": "same"}),
    Case(cnn.max_pooling3d, max_pool, [VOLUME], {"kernel": (2, 1, 2), "data_format": "NCDHW"}),
    Case(
        cnn.max_pooling,
        max_pool,
        [integers(-100, 0, 2, 8, 3, dtype="int8")],
        {"kernel": 2, "stride": 3, "padding": 1, "dilation": 2, "ceil_mode": True},
    ),
    Case(cnn.avg_pooling2d, avg_pool, [IMAGE], {"kernel": (3, 2), "stride": 1, "padding": "same"}),
    Case(cnn.avg_pooling3d, avg_pool, [VOLUME], {"kernel": (2, 3, 1)}),
    Case(
        cnn.avg_pooling,
        avg_pool,
        [IMAGE],
        {"kernel": 3, "stride": 2, "padding": 1, "ceil_mode": True, "count_include_pad": True},
    ),
    Case(cnn.max_pool_with_argmax, max_pool_with_argmax, [IMAGE], {"padding": "same"}),
    Case(cnn.max_pool_with_argmax, max_pool_with_argmax, [IMAGE], {"data_format": "NCHW"}),
    Case(cnn.dilation2d, dilation2d, [IMAGE, normal(2, 3, 4)], {"stride": (2, 1), "dilation": 2}),
    Case(
        cnn.local_response_normalization,
        response_normalization,
        [IMAGE],
        {"depth": 1, "alpha": 0.3, "beta": 0.75},
    ),
    Case(
        cnn.extract_image_patches,
        lambda x, **settings: patches(x, **settings).reshape(2, 3, 3, -1),
        [IMAGE],
        {"kernel": (2, 3), "stride": 2, "padding": "same"},
    ),
    Case(
        cnn.im2col,
        lambda x, **settings: np.einsum(
            "brsijc->bcijrs", patches(np.moveaxis(x, 1, 3), **settings)
        ),
        [IMAGE],
        {"kernel": (3, 2), "dilation": (1, 2)},
    ),
    Case(
        cnn.col2im, col2im, [normal(2, 3, 3, 2, 3, 4)], {"size": (6, 6), "stride": 2, "padding": 1}
    ),
    Case(
        cnn.space_to_batch,
        lambda x, blocks, padding: np.concatenate(
            block_places(np.pad(x, [(0, 0), *padding, (0, 0)]), blocks)
        ),
        [IMAGE],
        {"blocks": (2, 3), "padding": ((1, 1), (0, 1))},
    ),
    Case(
        cnn.batch_to_space,
        lambda x, blocks, crops: assembled(np.split(x, 6), blocks)[:, 1:, :-2],
        [normal(12, 2, 3, 2)],
        {"blocks": (2, 3), "crops": ((1, 0), (0, 2))},
    ),
    Case(
        cnn.space_to_depth,
        lambda x, block_size: np.concatenate(block_places(x, (2, 2)), -1),
        [normal(2, 4, 6, 3)],
        {"block_size": 2},
    ),
    Case(cnn.depth_to_space, depth_to_space, [normal(2, 2, 3, 8)], {"block_size": 2}),
    Case(
        cnn.depth_to_space,
        depth_to_space,
        [normal(2, 8, 2, 3)],
        {"block_size": 2, "data_format": "NCHW", "mode": "CRD"},
    ),
    Case(cnn.upsampling2d, upsampling, [IMAGE], {"scale": (2, 3), "data_format": "NCHW"}),
    Case(cnn.upsampling3d, upsampling, [VOLUME], {"scale": 2}),
]
