"""The programs that tests need from the system, and what happens when one is missing."""

import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest

from occ.runtime.api import Handle
from occ.runtime.calls import Calls

FULL_SUITE = os.environ.get("OCC_FULL_SUITE") == "1"
# The `test` extra installs it among the packages.
CUDA_TOOLKIT = next(
    (folder for packages in sys.path for folder in Path(packages).glob("nvidia/cu[0-9]*")),
    Path("/usr/local/cuda"),
)
OVERSUBSCRIBED = {"OCC_OVERSUBSCRIBE": "1"}

_ONLY_ON_LINUX = {"aarch64-linux-gnu-gcc", "ptxas", "qemu-aarch64", "qemu-x86_64", "valgrind"}
_ONLY_ON_LINUX |= {"musl-gcc", "nvdisasm"}


only_in_full_suite = pytest.mark.skipif(not FULL_SUITE, reason="left to the full suite")


def in_full_suite(*values):
    """A test's parameters, for a case that `make test` leaves out."""
    return pytest.param(*values, marks=only_in_full_suite)


def missing(what):
    """Skips the test. The full suite fails it, so that CI cannot pass with less than it claims."""
    if FULL_SUITE:
        pytest.fail(f"{what} is not installed, and the full suite needs it", pytrace=False)
    pytest.skip(f"{what} is not installed")


def need_linux(what):
    if sys.platform != "linux":
        pytest.skip(f"{what} exists only for Linux")


def tool(name):
    """The path of a program."""
    if name in _ONLY_ON_LINUX:
        need_linux(name)
    return shutil.which(name) or shutil.which(name, path=CUDA_TOOLKIT / "bin") or missing(name)


def context_on(model, threads):
    """A new context of the model with that many threads, however few cores there are."""
    with mock.patch.dict(os.environ, OVERSUBSCRIBED):
        return Calls(Handle(model._api, threads), 0, model.signature, has_state=False)
