"""Operators that look numbers up in a table that their attributes hold."""

from collections.abc import Sequence

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, minimum
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, from_index, less, select, when
from occ.ir.semantics import F32, I64
from occ.ops.builder import Builder
from occ.ops.sorting import sort_key


def find(build: Builder, table: np.ndarray, x: Tensor) -> Tensor:
    """The last position in a vector of each element of `x`, or -1. A NaN matches any NaN."""
    if not table.size:
        return build.full(x.shape, -1)
    order = np.argsort(table, kind="stable")
    keys, wanted = build.map(sort_key, build.constant(table[order])), build.map(sort_key, x)
    last, positions = table.size - 1, build.constant(order.astype(I64))
    passes = last.bit_length()

    def bisected(done: Dim, carried: Sequence[Tensor]) -> list[Tensor]:
        def element(i: Shape) -> Scalar:
            probe = apply("min", carried[0][i] + (1 << from_index(passes - 1 - done)), last)
            return select(keys[probe] <= wanted[i], probe, carried[0][i])

        return [build.compute(x.shape, element)]

    (at,) = build.loop([build.full(x.shape, 0)], lambda done, _: less(done, passes), bisected)
    return build.map(lambda at, key: select(equal(keys[at], key), positions[at], -1), at, wanted)


@operator("LabelEncoder", since=2, domain="ai.onnx.ml")
def label_encoder(node: Node, x: Tensor) -> Tensor:
    build, keys, values = node.build, _listed(node, "keys"), _listed(node, "values")
    if keys.dtype != x.dtype or keys.shape != values.shape:
        raise OccError("its keys must have its input's type, and one value each")
    default: Scalar | float
    if node.has("default_tensor"):
        default = build.item(node.tensor("default_tensor").tensor, "the default")
    else:
        default = node.attribute("default_float" if values.dtype.kind == "f" else "default_int64")
    node.ignore("default_float", "default_int64", "default_string")
    table, fallback = build.constant(values), cast(default, values.dtype)
    return build.map(lambda at: when(at >= 0, table[at], fallback), find(build, keys, x))


def _listed(node: Node, prefix: str) -> np.ndarray:
    for suffix, dtype in (("int64s", I64), ("floats", F32)):
        if node.has(f"{prefix}_{suffix}"):
            return np.array(node.attribute(f"{prefix}_{suffix}"), dtype)
    if node.has(f"{prefix}_strings"):
        raise OccError("the element type string is not supported")
    return node.array(f"{prefix}_tensor").ravel()


@operator("TfIdfVectorizer")
def tf_idf_vectorizer(node: Node, x: Tensor) -> Tensor:
    build, mode = node.build, node.choice("mode", "TF", "IDF", "TFIDF")
    if x.rank not in (1, 2):
        raise OccError(f"its input must have rank 1 or 2, not {x.rank}")
    shortest, longest = node.integer("min_gram_length"), node.integer("max_gram_length")
    skips = node.integer("max_skip_count")
    if not 1 <= shortest <= longest or skips < 0:
        raise OccError(f"it cannot count {shortest}- to {longest}-grams with {skips} skips")
    grams, columns = _pool(node), np.array(node.integers("ngram_indexes"), I64)
    weights = np.array(node.reals("weights", [1] * columns.size), F32)
    if not 0 < sum(map(len, grams)) == columns.size == weights.size or columns.min() < 0:
        raise OccError("each n-gram of its pool must have one weight and one index, not negative")

    tokens = build.map(lambda x: cast(x, I64), build.reshape(x, (1, *x.shape)[-2:]))
    counts = build.full((tokens.shape[0], columns.size), 0, F32)
    first = 0
    for length, table in enumerate(grams, 1):
        if shortest <= length <= longest and table.size:
            found = _match(build, table, tokens, skips if length > 1 else 0)
            counts = _tally(build, counts, found, first)
        first += len(table)
    places, scales = build.constant(columns), build.constant(weights)

    def step(y: Tensor, i: Shape) -> tuple:
        count = apply("min", counts[i], 1) if mode == "IDF" else counts[i]
        target = y[i[0], places[i[1]]]
        return target, target + (count if mode == "TF" else count * scales[i[1]])

    width = int(columns.max()) + 1
    y = build.update(build.full((tokens.shape[0], width), 0, F32), counts.shape, step)
    return build.reshape(y, (*x.shape[:-1], width))


def _pool(node: Node) -> list[np.ndarray]:
    """The 1-grams, the 2-grams and so on, each as a matrix with an n-gram in a row."""
    pool, starts = np.array(node.integers("pool_int64s"), I64), node.integers("ngram_counts")
    spans = list(enumerate(zip(starts, (*starts[1:], pool.size)), 1))
    if any(not 0 <= start <= end or (end - start) % length for length, (start, end) in spans):
        raise OccError("its ngram_counts do not divide its pool into whole n-grams")
    return [pool[start:end].reshape(-1, length) for length, (start, end) in spans]


def _match(build: Builder, table: np.ndarray, tokens: Tensor, skips: int) -> Tensor:
    """Which row of `table` starts at each (row, skip, position) of the tokens, or -1.

    A prefix is known by one number, which its next token refines, as in a trie.
    """
    rows, length = tokens.shape
    shape = (rows, minimum(length, skips + 1), length)
    vocabulary, spelt = np.unique(table, return_inverse=True)
    letters, radix = find(build, vocabulary, tokens), vocabulary.size

    def extended(prefixes: Tensor, place: int) -> Tensor:
        def element(i: Shape) -> Scalar:
            at = i[2] + place * (i[1] + 1)
            letter = when(less(at, length), letters[i[0], at], -1)
            return select((prefixes[i] >= 0) & (letter >= 0), prefixes[i] * radix + letter, -1)

        return build.compute(shape, element)

    found, known = build.full(shape, 0), np.zeros(len(table), I64)
    for place, column in enumerate(spelt.reshape(table.shape).T):
        codes = known * radix + column
        if place < table.shape[1] - 1:
            codes, known = np.unique(codes, return_inverse=True)
        found = find(build, codes, extended(found, place))
    return found


def _tally(build: Builder, counts: Tensor, found: Tensor, first: int) -> Tensor:
    def step(y: Tensor, i: Shape) -> tuple:
        target = y[i[0], found[i] + first]
        return target, target + 1, found[i] >= 0

    return build.update(counts, found.shape, step)
