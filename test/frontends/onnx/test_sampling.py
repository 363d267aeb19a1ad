"""Resize, GridSample and the detection operators, with random attributes."""

import numpy as np
import pytest
from support.onnx_draws import Cases, normal, one_of, several
from support.onnx_models import assert_close, floats, ints, node_model, refused, run

TRANSFORMS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
NOTHING = np.float32([])


def draw_resize(rng, mode, opset):
    transforms = TRANSFORMS + ("half_pixel_symmetric",) * (opset >= 19)
    node = {"mode": mode, "coordinate_transformation_mode": one_of(rng, *transforms)}
    if mode == "nearest":
        return node | {"nearest_mode": one_of(rng, *ROUNDINGS)}
    if mode == "cubic":
        node |= {"cubic_coeff_a": one_of(rng, -0.5, -0.75), "exclude_outside": one_of(rng, 0, 1)}
    return node


@pytest.mark.parametrize("opset", [11, 19])
def test_resize(opset):
    """Sizes are powers of two, so that no coordinate depends on how a quotient is rounded."""
    rng, cases = np.random.default_rng(opset), Cases(opset, "onnxruntime")
    for mode in ("nearest", "nearest", "linear", "cubic"):
        x, node = normal(rng, 2, 3, 4, 8), draw_resize(rng, mode, opset)
        if rng.integers(2):
            scales = np.float32([1, 1, *rng.choice([0.5, 0.75, 1.5, 2, 3], 2)])
            cases.add("Resize", x, NOTHING, scales, **node, constants=[1, 2])
        else:
            sizes = ints(2, 3, *rng.choice([1, 2, 16], 2))
            cases.add("Resize", x, NOTHING, NOTHING, sizes, **node, constants=[1, 2, 3])
    cases.check(atol=1e-5)


def test_resize_with_axes_antialiasing_and_cropping():
    rng, cases = np.random.default_rng(0), Cases(19)
    for mode, policy in (("linear", "not_larger"), ("cubic", "not_smaller")):
        axes, sizes = rng.permutation([-1, 1]).tolist(), ints(*several(rng, 2, 2, 6))
        node = {"mode": mode, "axes": axes, "keep_aspect_ratio_policy": policy, "antialias": 1}
        cases.add("Resize", normal(rng, 2, 9, 7), None, None, sizes, **node, constants=[3])
    node = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    region = np.float32([*rng.uniform(-0.2, 0.4, 2), *rng.uniform(0.6, 1.3, 2)])
    cases.add("Resize", normal(rng, 5, 6), region, None, ints(4, 7), mode="linear", **node)
    cases.check(atol=1e-5)


@pytest.mark.parametrize(("op_type", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10)])
def test_before_opset_11(op_type, opset):
    cases, x, scales = Cases(opset, "onnxruntime"), floats(1, 2, 3, 4), [1.0, 1.0, 2.0, 1.5]
    for mode in ("nearest", "linear"):
        if opset == 7:
            cases.add(op_type, x, mode=mode, scales=scales)
        else:
            cases.add(op_type, x, np.float32(scales), mode=mode, constants=[1])
    assert_close(run(*cases.merged()), cases.expected)


@pytest.mark.parametrize("opset", [16, 20])
def test_grid_sample(opset):
    rng, cases = np.random.default_rng(opset), Cases(opset, "onnxruntime")
    paddings = rng.permutation(["zeros", "border", "reflection"]).tolist()
    for mode, padding in zip(("nearest", "linear", "cubic"), paddings):
        rank = 3 if opset >= 20 and mode == "linear" else 2
        x = normal(rng, 2, 3, *several(rng, rank, 2, 5))
        grid = rng.uniform(-1.6, 1.6, (2, *several(rng, rank, 1, 4), rank)).astype(np.float32)
        mode = f"bi{mode}" if opset < 20 and mode != "nearest" else mode
        node = {"mode": mode, "padding_mode": padding, "align_corners": one_of(rng, 0, 1)}
        cases.add("GridSample", x, grid, **node)
    cases.check(atol=1e-5)


def test_a_grid_of_infinities_reads_nothing_outside():
    grid = np.float32([np.inf, -np.inf, np.nan, 1e30]).reshape(1, 1, 2, 2)
    (y,) = run(*node_model("GridSample", floats(1, 1, 3, 3), grid))
    assert y[0, 0, 0, 0] == 0


def draw_boxes(rng, *count):
    corners = rng.uniform(0, 6, (*count, 2))
    return np.concatenate([corners, corners + rng.uniform(1, 6, (*count, 2))], -1, dtype=np.float32)


def test_regions_of_interest():
    rng, cases = np.random.default_rng(1), Cases(16, "onnxruntime")
    x, boxes, images = normal(rng, 2, 3, 9, 10), draw_boxes(rng, 4), ints(1, 0, 0, 1)
    for mode, ratio, transform in (("avg", 0, "half_pixel"), ("max", 2, "output_half_pixel")):
        node = dict(zip(("output_height", "output_width"), several(rng, 2, 1, 3)))
        node |= {"sampling_ratio": ratio, "coordinate_transformation_mode": transform}
        cases.add("RoiAlign", x, boxes, images, mode=mode, spatial_scale=0.9, **node)
    regions = np.column_stack([images, boxes]).astype(np.float32)
    cases.add("MaxRoiPool", x, regions, pooled_shape=[2, 3], spatial_scale=0.9)
    cases.check(atol=1e-5)


def test_non_max_suppression():
    rng, cases = np.random.default_rng(2), Cases(11, "onnxruntime")
    for is_centred in (0, 1):
        operands = draw_boxes(rng, 2, 30), rng.random((2, 3, 30), np.float32)
        limits = ints(one_of(rng, 5, 2**40)), np.float32([0.3]), np.float32([0.4])
        node = {"center_point_box": is_centred, "constants": [2, 3, 4]}
        cases.add("NonMaxSuppression", *operands, *limits, **node)
    cases.check()


@pytest.mark.parametrize(
    ("message", "operands"),
    [
        ("a scale must be positive and finite", [None, np.float32([1, np.nan])]),
        ("the scales must be 2 numbers, not 1", [None, np.float32([2])]),
        ("it has both scales and sizes", [None, np.float32([1, 1]), ints(2, 2)]),
        ("a dimension is -1, which is negative", [None, None, ints(2, -1)]),
    ],
)
def test_bad_sizes(message, operands):
    with refused(message):
        run(*node_model("Resize", floats(2, 3), *operands))
