# ruff: noqa: F821 (lit provides `config`)
import os
import sys

import lit.formats

root = os.path.dirname(os.path.abspath(__file__))

config.name = "occ"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".onnxtxt", ".test"]
config.excludes = ["Inputs", "build", "docs", "examples"]
config.test_source_root = root
config.test_exec_root = os.path.join(root, "build", "lit")

# The occ and filecheck of the environment that lit is in, whether or not it is activated.
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
if "HOME" in os.environ:
    config.environment["HOME"] = os.environ["HOME"]
# pytest's cache folder, or else one of lit's own.
config.environment["OCC_CACHE_DIR"] = os.environ.get(
    "OCC_CACHE_DIR", os.path.join(config.test_exec_root, "cache")
)
