"""Writes a model as a shared library, an object, an archive, assembly or LLVM IR."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from occ.backend import elf_weights, mach_o_weights
from occ.backend.artifact import Artifact
from occ.backend.cache import Cache
from occ.backend.descriptor import API, WEIGHTS_SYMBOL, WeightsLayout, descriptor_module
from occ.backend.llvm_text import quoted
from occ.backend.modules import KernelModule, link_modules
from occ.backend.objects import compile_objects
from occ.backend.toolchain import Toolchain
from occ.backend.weights_file import HEADER, weights_size, write_weights, write_weights_file
from occ.errors import OccError, UsageError
from occ.ir.weights import ALIGNMENT
from occ.targets import TargetArch, tables

LIBRARY_SUFFIXES = (".so", ".dylib")
_TEXT_SUFFIXES = (".s", ".ll")


def write_output(artifact: Artifact, path: Path, cache: Cache | None = None) -> list[Path]:
    """Writes `path` in the format that its suffix names, and returns the files written.

    `path` is the first. External weights, and those of `.s` and `.ll`, go in `<path>.weights`.
    """
    writers = {
        **dict.fromkeys(LIBRARY_SUFFIXES, _Build.library),
        ".o": _Build.object,
        ".a": _Build.archive,
        ".s": _Build.assembly,
        ".ll": _Build.llvm_ir,
    }
    if (writer := writers.get(path.suffix.lower())) is None:
        raise UsageError(f"{path.name}: the output must end in one of {', '.join(writers)}")
    with tempfile.TemporaryDirectory(prefix=".occ-", dir=path.parent) as scratch:
        build = _Build(artifact, path.absolute(), Path(scratch).absolute(), cache or Cache())
        writer(build, path.absolute())
    return [path, *(path.with_name(file.name) for file in build.companions)]


class _Build:
    """The tools see only plain relative names, since they read `%` in a path as a template."""

    def __init__(self, artifact: Artifact, path: Path, scratch: Path, cache: Cache) -> None:
        self.artifact, self.target, self.scratch = artifact, artifact.target, scratch
        self.tools = Toolchain(artifact.target, cache)
        self.companions: list[Path] = []
        self.weights_assembly = ""
        self.late_weights: Callable[[BinaryIO], object] | None = None
        self.layout = self._place_weights(path)

    def library(self, path: Path) -> None:
        is_open = self.artifact.calls_outside
        if self.target.os == "macos":
            options = ["-install_name", f"@rpath/{path.name}"]
            options += ["-fallow-shlib-undefined"] * is_open
        else:
            (self.scratch / "weights.ld").write_text(elf_weights.LINKER_SCRIPT)
            options = [f"-fsoname={path.name}", "-T", "weights.ld"]
            options += [] if is_open else ["-z", "defs"]
        objects = compile_objects(self.tools, [*self.artifact.all_modules, self._descriptor()])
        self.tools.link(objects, *options, cwd=self.scratch).replace(path)
        self._append_weights(path)

    def object(self, path: Path) -> None:
        module = self._whole_module()
        if ".incbin" in self.weights_assembly:  # the cache holds no weights
            self.tools.clang("-emit-obj", "-o", "object", "-", cwd=self.scratch, text=module)
            (self.scratch / "object").replace(path)
        else:
            path.write_bytes(compile_objects(self.tools, [KernelModule(module, {})])[0])
        self._append_weights(path)

    def archive(self, path: Path) -> None:
        member = f"{self.artifact.name}.o"
        self.object(self.scratch / member)
        flavour = "darwin" if self.target.os == "macos" else "gnu"
        self.tools.zig("ar", f"--format={flavour}", "rcsD", "archive", member, cwd=self.scratch)
        (self.scratch / "archive").replace(path)

    def assembly(self, path: Path) -> None:
        # LLVM would run the `.incbin` as it prints, so that part is added afterwards.
        weights, self.weights_assembly = self.weights_assembly, ""
        code = self.tools.compile(self._whole_module(), "-S", self.scratch)
        path.write_bytes(self._arch_directive().encode() + code + weights.encode())

    def llvm_ir(self, path: Path) -> None:
        path.write_bytes(self.tools.compile(self._whole_module(), "-emit-llvm", self.scratch))

    def _place_weights(self, path: Path) -> WeightsLayout:
        artifact, beside = self.artifact, path.with_name(f"{path.name}.weights")
        if artifact.external_weights:
            self.companions.append(beside)
            return replace(write_weights_file(artifact, beside), file_name=beside.name)

        if not any(map(weights_size, artifact.variants)):
            self._define_weights(f".zero {ALIGNMENT}")
            return WeightsLayout([0] * len(artifact.variants), 0)

        if path.suffix.lower() in _TEXT_SUFFIXES:
            self.companions.append(beside)
            self._define_weights(f'.incbin "{_octal_escaped(beside.name)}", {HEADER.size}')
            return write_weights_file(artifact, beside)

        staged = self.scratch / "weights"
        is_mach_o = self.target.os == "macos"
        can_append = not is_mach_o or path.suffix.lower() in LIBRARY_SUFFIXES
        if can_append and not artifact.alternatives:
            layout = WeightsLayout([0], weights_size(artifact))
            self.late_weights = lambda file: write_weights(artifact, file)
        else:  # which variants share their weights is known only once they are written
            with staged.open("wb") as file:
                layout = write_weights(artifact, file)
            self.late_weights = (lambda file: _copy(staged, file)) if can_append else None
        if is_mach_o and layout.size > mach_o_weights.MAX_BYTES:
            raise OccError(
                f"{path.name}: a Mach-O file cannot hold {layout.size / 1e9:.1f} GB of weights",
                "--weights external",
            )
        self._define_weights(f".zero {ALIGNMENT}" if can_append else f'.incbin "{staged.name}"')
        return layout

    def _define_weights(self, content: str) -> None:
        if self.target.os == "macos":
            section, label = mach_o_weights.SECTION, f"_{WEIGHTS_SYMBOL}"
        else:
            flags = "al" if self.target.arch == "x86_64" else "a"
            section, label = f'{elf_weights.SECTION},"{flags}",%progbits', WEIGHTS_SYMBOL
        self.weights_assembly = (
            f".section {section}\n.balign {ALIGNMENT}\n{label}:\n{content}\n.text\n"
        )

    def _append_weights(self, path: Path) -> None:
        if self.late_weights:
            file_format = mach_o_weights if self.target.os == "macos" else elf_weights
            file_format.append_weights(path, self.layout.size, self.late_weights)

    def _descriptor(self) -> KernelModule:
        module = descriptor_module(self.artifact, self.layout)
        return KernelModule(f"module asm {quoted(self.weights_assembly)}\n{module}", {})

    def _whole_module(self) -> str:
        """One module in which only the C API is visible, so that models can share a program."""
        runtime = KernelModule(self.tools.runtime_ir(), {})
        modules = [runtime, *self.artifact.all_modules, self._descriptor()]
        return str(link_modules(modules, {f"{self.artifact.name}_{name}" for name in API}))

    def _arch_directive(self) -> str:
        """An ARM assembler, unlike an x86 one, refuses the extensions that it was not told of."""
        if self.target.arch != "aarch64":
            return ""
        targets: list[TargetArch] = [variant.target for variant in self.artifact.variants]
        extensions = [
            feature["assembler"]
            for name, feature in tables.features("aarch64").items()
            if "assembler" in feature and any(name in target.features for target in targets)
        ]
        base = "armv8.4-a+sha3" if self.target.os == "macos" else "armv8-a"
        return f"\t.arch\t{'+'.join([base, *extensions])}\n"


def _copy(source: Path, file: BinaryIO) -> None:
    with source.open("rb") as opened:
        shutil.copyfileobj(opened, file, 16 << 20)


def _octal_escaped(name: str) -> str:
    return re.sub(rb"[^\w .+-]", lambda match: b"\\%03o" % match[0][0], os.fsencode(name)).decode()
