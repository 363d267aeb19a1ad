"""Compiles a small JAX classifier for any batch size, in memory and as a library."""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import occ


def classify(params, images):
    x = jax.lax.conv_general_dilated(
        images, params["filters"], (2, 2), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    logits = jax.nn.relu(x).mean((1, 2)) @ params["head"]
    return {"label": jnp.argmax(logits, -1), "probabilities": jax.nn.softmax(logits)}


draw = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
params, images = {"filters": draw((3, 3, 3, 16)), "head": draw((16, 10))}, draw((4, 32, 32, 3))

# What the function closes over is a weight, which is packed once, at compile time.
function, shapes = partial(classify, params), {"images": ("batch", 32, 32, 3)}
model = occ.compile(function, images, shapes=shapes)
found, wanted = model(images[:3]), jax.jit(function)(images[:3])
np.testing.assert_allclose(found["probabilities"], wanted["probabilities"], atol=1e-5)
print("labels:", found["label"], "and from jax.jit:", wanted["label"])

library = sys.argv[1] if len(sys.argv) > 1 else "classifier.so"
occ.CPUCompiler().compile(function, library, images, shapes=shapes)
print("from", library, occ.load(library).run({"images": images})["label"])
