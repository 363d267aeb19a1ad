"""The C compiler, assembler and linker, all of which are the `ziglang` package's one program."""

import logging
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ziglang

from occ.backend.cache import Cache, Value, key_of
from occ.errors import OccError
from occ.targets import TargetArch

_ZIG = Path(ziglang.__file__).with_name("zig")
# Relative, since the linker takes each `%` in a path as a digit to fill in.
_ZIG_CACHE = ".zig"
_RUNTIME_SOURCES = Path(__file__).parent.parent / "runtime" / "c"
_ZIG_SYSTEMS = {"linux": "linux-gnu.2.28", "macos": "macos.11.0"}
_LLVM_SYSTEMS = {"linux": "unknown-linux-gnu", "macos": "apple-macosx11.0.0"}
_RUNTIME_FLAGS = (
    *("-std=gnu11", "-O2", "-g0", "-mcpu=baseline", "-fPIC", "-fno-plt"),
    *("-fno-stack-protector", "-fno-sanitize=undefined", "-U_FORTIFY_SOURCE"),
)
# Kernels arrive tiled, unrolled and vectorised. Doing that again costs time and spills registers.
_KERNEL_FLAGS = ("-O2", "-fno-unroll-loops", "-mrelocation-model", "pic", "-pic-level", "2")
_LINK_FLAGS = ("-dynamic", "-OReleaseFast", "-fno-compiler-rt", "-fno-ubsan-rt", "-lc")


@dataclass(frozen=True)
class Toolchain:
    target: TargetArch
    cache: Cache = field(default_factory=Cache)

    @property
    def zig_target(self) -> str:
        return f"{self.target.arch}-{_ZIG_SYSTEMS[self.target.os]}"

    def key(self, *parts: str | bytes) -> str:
        """The cache's key for what these tools make of `parts`."""
        return key_of(_zig_version(), self.zig_target, *self._clang_flags(), *parts)

    def zig(self, *arguments: str | Path, cwd: Path, text: str = "") -> bytes:
        logging.getLogger("occ").debug(shlex.join(["zig", *map(str, arguments)]))
        caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), _ZIG_CACHE)
        done = subprocess.run(
            [_ZIG, *arguments],
            cwd=cwd,
            env=os.environ | caches,
            input=text.encode(),
            capture_output=True,
        )
        if done.returncode:
            report = done.stderr.decode(errors="replace").strip()[:2000]
            raise OccError(f"zig {arguments[0]} failed with status {done.returncode}: {report}")
        return done.stdout

    def clang(self, *arguments: str, cwd: Path, text: str = "") -> bytes:
        """Optimises LLVM IR. Unlike clang's driver, `-cc1` takes many files in one process."""
        return self.zig("clang", "-cc1", *self._clang_flags(), *arguments, cwd=cwd, text=text)

    def compile(self, llvm_ir: str, action: str, cwd: Path) -> bytes:
        """`action` is `-emit-obj`, `-S` or `-emit-llvm`."""
        return self.clang(action, "-o", "-", "-", cwd=cwd, text=llvm_ir)

    def link(self, objects: list[bytes], *options: str, cwd: Path) -> Path:
        """A shared library of the objects and the runtime."""
        _write_files(self.c_library(), cwd)
        return self._link([*objects, self.runtime_object()], *options, cwd=cwd)

    def prepare(self) -> dict[str, Any]:
        """Fetches what every library needs. A failure is left for `link` to meet and report."""
        with suppress(OccError, OSError):
            self.runtime_object()
            self.c_library()
        return self.cache.fetched

    def runtime_ir(self, source: str = "runtime.c", *defines: str) -> str:
        files = {path.name: path.read_bytes() for path in sorted(_RUNTIME_SOURCES.iterdir())}
        command = "cc", "-target", self.zig_target, *_RUNTIME_FLAGS, *defines, source

        def make(folder: Path) -> str:
            # The IR records the source's path, which must not depend on where occ is installed.
            _write_files(files, folder)
            self.zig(*command, "-S", "-emit-llvm", "-o", "runtime.ll", cwd=folder)
            return (folder / "runtime.ll").read_text("utf-8")

        return self._cached(make, *command, *files.values())

    def runtime_object(self) -> bytes:
        text = self.runtime_ir()
        return self._cached(lambda folder: self.compile(text, "-emit-obj", folder), text)

    def c_library(self) -> dict[str, bytes]:
        """The stubs of the target's C library, which zig leaves in its own cache as it links."""

        def make(folder: Path) -> dict[str, bytes]:
            self._link([self.runtime_object()], cwd=folder)
            files = filter(Path.is_file, (folder / _ZIG_CACHE).rglob("*"))
            return {str(path.relative_to(folder)): path.read_bytes() for path in files}

        return self._cached(make, *_LINK_FLAGS)

    def _link(self, objects: list[bytes], *options: str, cwd: Path) -> Path:
        _write_files(files := {f"{k}.o": code for k, code in enumerate(objects)}, cwd)
        self.zig(
            *("build-lib", "-target", self.zig_target, *_LINK_FLAGS, "--name", "model", *options),
            *(*files, "-femit-bin=library"),
            cwd=cwd,
        )
        return cwd / "library"

    def _clang_flags(self) -> tuple[str, ...]:
        arch, system = self.target.arch, self.target.os
        is_apple_arm = (arch, system) == ("aarch64", "macos")
        cpu = ("-target-cpu", "apple-m1", "-target-abi", "darwinpcs") if is_apple_arm else ()
        triple = f"{'arm64' if is_apple_arm else arch}-{_LLVM_SYSTEMS[system]}"
        return "-triple", triple, *cpu, *_KERNEL_FLAGS, "-Wno-override-module", "-x", "ir"

    def _cached(self, make: Callable[[Path], Value], *parts: str | bytes) -> Value:
        def make_in_scratch() -> Value:
            with tempfile.TemporaryDirectory(prefix="occ-") as folder:
                return make(Path(folder))

        return self.cache.fetch(self.key(*parts), make_in_scratch)


@cache
def _zig_version() -> str:
    return f"{version('ziglang')} {_ZIG.stat().st_size}"


def _write_files(files: Mapping[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
