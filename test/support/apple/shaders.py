"""Compiles a kernel in Metal for this CPU, and runs it."""

import ctypes
import re
import tempfile
from functools import cache
from pathlib import Path

import occ
from occ.backend.cache import Cache, key_of
from occ.backend.toolchain import Toolchain
from support.stand_in_driver import shared_library

_HERE = Path(__file__).parent
_FLAGS = "-x clcpp -cl-std=clc++2021 -cl-no-stdinc -Xclang -cl-ext=-cl_khr_fp64,-__opencl_c_fp64"
_FLAGS += " -Wno-unknown-attributes -Werror -O1 -march=native -ffp-contract=off -fPIC -c"
_BUILT_INS = {
    "thread_position_in_threadgroup": "uint3{number, 0, 0}",
    "threadgroup_position_in_grid": "uint3{x, y, 0}",
    "simdgroup_index_in_threadgroup": "number / 32",
}
# What this compiler would take, and Apple's does not.
_FORBIDDEN = re.compile(
    r"\b(goto|double|long long)\b|\((?!(const )?(device|threadgroup) )[\w ]+\*\)"
)


@cache
def threads_library():
    folder = tempfile.TemporaryDirectory()
    path = shared_library(_HERE / "threads.c", Path(folder.name, "threads.so"))
    return ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)


def _compiled(source):
    tools, flags = Toolchain(occ.TargetArch.detect_host()), (*_FLAGS.split(), f"-I{_HERE}")
    with tempfile.TemporaryDirectory() as folder:
        tools.zig("clang", *flags, "-o", "kernel.o", "-", cwd=Path(folder), text=source)
        tools.zig("ld.lld", "-shared", "kernel.o", "-o", "kernel.so", cwd=Path(folder))
        return Path(folder, "kernel.so").read_bytes()


class Shader:
    """Raises occ.OccError if the source does not compile."""

    def __init__(self, source):
        assert not _FORBIDDEN.search(source)
        self.name, parameters = re.search(
            r"kernel void (\w+)\((.*?)\) \{", source, re.DOTALL
        ).groups()
        self.slots, arguments = {}, []  # whether each holds a tensor
        for type_, mark, attribute in re.findall(
            r"(\w[\w ]*?) ([*&]?)\w+ \[\[(.*?)\]\]", parameters
        ):
            if attribute in _BUILT_INS:
                arguments.append(_BUILT_INS[attribute])
                continue
            slot = int(attribute.removeprefix("buffer(").removesuffix(")"))
            self.slots[slot] = mark == "*"
            arguments.append(f"{'*' * (mark == '&')}({type_} *)given[{slot}]")
        entry = 'extern "C" void entry(const ulong *given, uint number, uint x, uint y)'
        source += f"{entry} {{ {self.name}({', '.join(arguments)}); }}"
        threads_library()
        with tempfile.NamedTemporaryFile() as file:
            file.write(Cache().fetch(key_of(source, _FLAGS), lambda: _compiled(source)))
            file.flush()
            self._library = ctypes.CDLL(file.name)

    def run(self, addresses, grid, threads):
        table = (ctypes.c_void_p * 31)(*(addresses.get(slot) for slot in range(31)))
        has_met = threads_library().run_grid(self._library.entry, table, *grid, threads)
        assert has_met, "threads wait at different places"
