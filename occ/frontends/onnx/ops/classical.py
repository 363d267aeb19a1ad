"""The ai.onnx.ml domain's linear models, and the operators that prepare their features."""

from collections.abc import Sequence

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.frontends.onnx.scores import (
    DOMAIN,
    best_labels,
    both_sides,
    class_labels,
    final_scores,
    rows_of,
)
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, less, select, when
from occ.ir.semantics import F32, I64
from occ.ops.arithmetic import as_float
from occ.ops.builder import Builder, Value
from occ.ops.checks import check_range, require_rank
from occ.ops.indexing import take
from occ.ops.products import matrix_product
from occ.ops.reductions import norm_along


@operator("ArrayFeatureExtractor", domain=DOMAIN)
def array_feature_extractor(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    build = node.build
    require_rank(x, 1)
    build.check(less(0, x.shape[-1]), "its input has no features")
    check_range(build, indices, x.shape[-1], "index {} is out of range for {} features")
    rows = build.reshape(x, (1, x.size)) if x.rank == 1 else x
    return take(build, rows, build.reshape(indices, (indices.size,)), rows.rank - 1)


@operator("Binarizer", domain=DOMAIN)
def binarizer(node: Node, x: Tensor) -> Tensor:
    threshold = node.real("threshold")
    return node.build.map(lambda x: as_float(x) > threshold, x)


def _for_each_feature(node: Node, x: Tensor, name: str, default: Sequence[float] | None) -> Tensor:
    """An attribute with one number for all features, or one for each."""
    values = np.array(node.attribute(name, default), x.dtype)
    require_rank(x, 1)
    if len(values) != 1:
        node.build.same(x.shape[-1], len(values), f"the numbers of features and of {name}")
    return node.build.constant(values, name)


@operator("Scaler", domain=DOMAIN)
def scaler(node: Node, x: Tensor) -> Value:
    build = node.build
    x = build.converted(x, x.dtype if x.dtype.kind == "f" else F32)
    offset, scale = (
        _for_each_feature(node, x, *pair) for pair in (("offset", [0]), ("scale", [1]))
    )
    return build.native(build.map(lambda x, a, b: cast((x - a) * b, F32), x, offset, scale))


@operator("Imputer", domain=DOMAIN)
def imputer(node: Node, x: Tensor) -> Tensor:
    kind = "float" if x.dtype.kind == "f" else "int64"
    node.ignore("replaced_value_float", "replaced_value_int64")
    missing = node.attribute(f"replaced_value_{kind}")

    def element(x: Scalar, imputed: Scalar) -> Scalar:
        return select(~equal(x, x) if np.isnan(missing) else equal(x, missing), imputed, x)

    return node.build.map(element, x, _for_each_feature(node, x, f"imputed_value_{kind}s", None))


@operator("Normalizer", domain=DOMAIN)
def normalizer(node: Node, x: Tensor) -> Value:
    build, norm = node.build, node.choice("norm", "MAX", "L1", "L2")
    rows = build.converted(rows_of(build, x), F32)
    if norm == "MAX":
        sizes = build.reduce_axes(rows, [1], "max")
    else:
        sizes = norm_along(build, rows, [1], order=int(norm[1]))
    scaled = build.map(lambda x, size: select(equal(size, 0), x, x / size), rows, sizes)
    return build.native(build.reshape(scaled, x.shape))


@operator("OneHotEncoder", domain=DOMAIN)
def one_hot_encoder(node: Node, x: Tensor) -> Value:
    build = node.build
    if node.has("cats_strings"):
        raise OccError("the element type string is not supported")
    known = build.constant(np.array(node.integers("cats_int64s"), I64), "categories")
    hits = build.compute(
        (*x.shape, known.size), lambda i: equal(cast(x[i[:-1]], I64), known[i[-1]])
    )
    if not node.flag("zeros"):
        found = build.reduce_axes(hits, [x.rank], "or")
        all_found = build.reduce((), found.shape, "and", lambda _, k: found[k])
        build.check(all_found[()], "its input holds a category that it does not know")
    return build.native(build.converted(hits, F32))


@operator("FeatureVectorizer", domain=DOMAIN)
def feature_vectorizer(node: Node, *parts: Tensor) -> Value:
    """Each input is cut or padded to its width."""
    build, widths = node.build, node.integers("inputdimensions")
    if len(widths) != len(parts) or min(widths) < 0:
        raise OccError("it must have a width for each input")

    def fitted(x: Tensor, width: int) -> Tensor:
        rows = build.converted(rows_of(build, x), F32)
        inside = rows.shape[1]
        return build.compute(
            (rows.shape[0], width), lambda i: when(apply("lt", i[1], inside), rows[i], 0)
        )

    return build.native(build.concat(list(map(fitted, parts, widths)), 1))


@operator("ZipMap", domain=DOMAIN)
def zip_map(node: Node, scores: Tensor) -> Value:
    """The scores stay a tensor, and the signature names its columns."""
    node.ignore("classlabels_int64s")
    return node.build.native(scores)


def linear_scores(
    build: Builder, x: Tensor, coefficients: Sequence[float], intercepts: Sequence[float]
) -> Tensor:
    if not intercepts or len(coefficients) % len(intercepts):
        raise OccError(f"its {len(coefficients)} coefficients do not make {len(intercepts)} rows")
    x = rows_of(build, x)
    weights = np.array(coefficients, x.dtype).reshape(len(intercepts), -1).T.copy()
    build.same(x.shape[1], len(weights), "the numbers of features and of coefficients")
    products = matrix_product(build, x, build.constant(weights, "coefficients"))
    return build.map(lambda a, b: a + b, products, build.constant(np.array(intercepts, x.dtype)))


@operator("LinearRegressor", domain=DOMAIN)
def linear_regressor(node: Node, x: Tensor) -> Value:
    coefficients, count = node.reals("coefficients"), node.integer("targets")
    intercepts = node.reals("intercepts", ()) or (0,) * min(count, len(coefficients))
    if len(intercepts) != count:
        raise OccError(f"it has {len(intercepts)} intercepts for {count} targets")
    return final_scores(node, linear_scores(node.build, x, coefficients, intercepts))


@operator("LinearClassifier", domain=DOMAIN)
def linear_classifier(node: Node, x: Tensor) -> tuple[Value, Value]:
    node.ignore("multi_class")
    build, labels = node.build, class_labels(node)
    intercepts = node.reals("intercepts", [0] * len(labels))
    scores = linear_scores(build, x, node.reals("coefficients"), intercepts)
    if (len(intercepts), len(labels)) == (1, 2):
        scores = both_sides(build, scores)
    elif len(intercepts) != len(labels):
        raise OccError(f"it has {len(intercepts)} intercepts for {len(labels)} classes")
    return best_labels(build, scores, labels), final_scores(node, scores)
