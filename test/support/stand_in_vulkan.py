"""A Vulkan loader that passes calls on to lavapipe's, counts them, and fails one when told to."""

import ctypes
import os
import re
import tempfile
from functools import cache
from pathlib import Path

import occ
from support.children import in_child
from support.gpus import LAVAPIPE, lavapipe_environment
from support.stand_in_driver import shared_library

_DECLARATIONS = Path(occ.__file__).parent / "runtime/c/vulkan_device.h"
# No call takes a float, or over ten arguments.
_SOURCE = """
#include <dlfcn.h>
#include <stdint.h>
#define TEN(type) type a, type b, type c, type d, type e, type f, type g, type h, type i, type j
#define FORWARD(name) int name##_calls, name##_result; \\
    intptr_t vk##name(TEN(intptr_t)) { \\
        intptr_t (*real)(TEN(intptr_t)) = dlsym(dlopen(LOADER, RTLD_NOW), "vk" #name); \\
        return name##_calls++, name##_result ? name##_result : real(TEN()); \\
    }
"""


@cache
def _built():
    folder = tempfile.TemporaryDirectory()
    calls = "".join(
        f"FORWARD({x})\n" for x in re.findall(r"\bX\((\w+)\)", _DECLARATIONS.read_text())
    )
    loader = f'#define LOADER "{LAVAPIPE}/lib/libvulkan.so.1"\n'
    (source := Path(folder.name, "loader.c")).write_text(loader + _SOURCE + calls)
    return folder, shared_library(source, Path(folder.name, "libvulkan.so.1"))


class Loader:
    def __init__(self, path):
        self._library = ctypes.CDLL(str(path))

    def calls(self, *names):
        return [ctypes.c_int.in_dll(self._library, f"{name}_calls").value for name in names]

    def answer(self, name, result):
        """From now on the call does nothing but return that, unless it is 0."""
        ctypes.c_int.in_dll(self._library, f"{name}_result").value = result


def with_loader(work):
    """`work(loader)`, in a child."""
    environment, (_, path) = lavapipe_environment(), _built()
    return in_child(lambda: os.environ.update(environment) or work(Loader(path)))
