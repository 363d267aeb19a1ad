"""The C compiler, assembler and linker, all of which are the `ziglang` package's one program."""

import atexit
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import ziglang

from occ.errors import OccError
from occ.targets import TargetArch

Log = Callable[[str], None]

_ZIG = Path(ziglang.__file__).with_name("zig")
_RUNTIME_SOURCES = Path(__file__).parent.parent / "runtime" / "c"
_ZIG_SYSTEMS = {"linux": "linux-gnu.2.28", "macos": "macos.11.0"}
_LLVM_SYSTEMS = {"linux": "unknown-linux-gnu", "macos": "apple-macosx11.0.0"}
_RUNTIME_FLAGS = (
    *("-std=gnu11", "-O2", "-g0", "-mcpu=baseline", "-fPIC", "-fno-plt"),
    *("-fno-stack-protector", "-fno-sanitize=undefined", "-U_FORTIFY_SOURCE"),
)
# Kernels arrive tiled, unrolled and vectorised. Doing that again costs time and spills registers.
_KERNEL_FLAGS = ("-O2", "-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops")


@dataclass(frozen=True)
class Toolchain:
    target: TargetArch
    log: Log | None = None

    @property
    def zig_target(self) -> str:
        return f"{self.target.arch}-{_ZIG_SYSTEMS[self.target.os]}"

    def zig(self, *arguments: str | Path, cwd: Path, text: str | None = None) -> bytes:
        command = [str(_ZIG), *map(str, arguments)]
        if self.log:
            self.log(shlex.join(["zig", *command[1:]]))
        # zig keeps the C library's stubs, which take a second to make, in its global cache.
        with tempfile.TemporaryDirectory(prefix="zig-", dir=cwd) as folder:
            # The linker takes each `%` in a path as a digit to fill in, so it must see none.
            local, shared = Path(Path(folder).name), _cache_folder()
            if "%" in str(shared):
                (cwd / local / "shared").symlink_to(shared)
                shared = local / "shared"
            caches = {"ZIG_GLOBAL_CACHE_DIR": str(shared), "ZIG_LOCAL_CACHE_DIR": str(local)}
            done = subprocess.run(
                command,
                cwd=cwd,
                env=os.environ | caches,
                input=(text or "").encode(),
                capture_output=True,
            )
        if done.returncode:
            report = done.stderr.decode(errors="replace").strip()[:2000]
            raise OccError(f"zig {arguments[0]} failed with status {done.returncode}: {report}")
        return done.stdout

    def compile(self, llvm_ir: str, *arguments: str | Path, cwd: Path) -> bytes:
        """Optimises LLVM IR and emits it as `arguments` say."""
        triple = f"{self.target.arch}-{_LLVM_SYSTEMS[self.target.os]}"
        return self.zig(
            *("clang", "-target", triple, *_KERNEL_FLAGS, "-fPIC", "-fno-addrsig"),
            *("-Wno-override-module", "-x", "ir", "-", *arguments),
            cwd=cwd,
            text=llvm_ir,
        )

    def runtime_ir(self, source: str = "runtime.c", *defines: str) -> str:
        def build(path: Path) -> None:
            # The IR records the source's path, which must not depend on where occ is installed.
            for file in _RUNTIME_SOURCES.iterdir():
                shutil.copyfile(file, path.with_name(file.name))
            self.zig(
                *("cc", "-target", self.zig_target, *_RUNTIME_FLAGS, *defines),
                *("-S", "-emit-llvm", source, "-o", path.name),
                cwd=path.parent,
            )

        return self._cached(f"-{Path(source).stem}{''.join(defines)}.ll", build).read_text("utf-8")

    def runtime_object(self) -> Path:
        def build(path: Path) -> None:
            self.compile(self.runtime_ir(), "-c", "-o", path.name, cwd=path.parent)

        return self._cached(".o", build)

    def _cached(self, suffix: str, build: Callable[[Path], None]) -> Path:
        path = _cache_folder() / f"runtime-{self.zig_target}-{_runtime_digest()}{suffix}"
        if not path.exists():
            with tempfile.TemporaryDirectory() as scratch:
                build(built := Path(scratch, path.name))
                # Other compiles may be building it too: each renames a whole file into place.
                copy = path.with_name(f"{Path(scratch).name}.part")
                shutil.copyfile(built, copy).replace(path)
        return path


@cache
def _runtime_digest() -> str:
    digest = hashlib.sha256(repr((_ZIG.stat().st_size, _RUNTIME_FLAGS, _KERNEL_FLAGS)).encode())
    for source in sorted(_RUNTIME_SOURCES.iterdir()):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _cache_folder() -> Path:
    folder = _choose_cache_folder()
    folder.mkdir(parents=True, exist_ok=True)  # the user may delete it between two compiles
    return folder


@cache
def _choose_cache_folder() -> Path:
    """The user's cache or, if that cannot be written, one that lasts as long as this process."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(home, "occ").absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="occ-cache-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
