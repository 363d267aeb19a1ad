"""Packs a library into a wheel, with the part of occ that loads and calls it."""

import base64
import csv
import hashlib
import io
import keyword
import re
import shutil
import sys
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from occ.abi.element_types import numpy_dtype
from occ.abi.signature import Signature
from occ.backend.header import c_identifier
from occ.errors import UsageError
from occ.targets import TargetArch

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from occ\.([\w.]+) import (\w+)", re.MULTILINE)
_NAME = re.compile(r"(.*?)(?:-(\d+(?:\.\d+)*(?:(?:a|b|rc)\d+)?))?(?:-py3-none-[\w.]+)?", re.DOTALL)
_MARK = b"Written by occ."
_PLATFORMS = {
    ("linux", "x86_64"): "manylinux_2_28_x86_64.musllinux_1_2_x86_64",
    ("linux", "aarch64"): "manylinux_2_28_aarch64.musllinux_1_2_aarch64",
    ("macos", "x86_64"): "macosx_11_0_x86_64",
    ("macos", "aarch64"): "macosx_11_0_arm64",
}
_INIT = '''"""A model that occ has compiled.

`load()` gives a model of your own. `run`, `context`, `signature` and the like are a shared one's.
"""

import functools
import pathlib

from {name}._occ.errors import OccError
from {name}._occ.runtime.library import CPURuntimeExecutor

__all__ = ["OccError", "load"]


def load(threads=None, device=None):
    """By default it runs on every core."""
    return CPURuntimeExecutor(pathlib.Path(__file__).with_name("{library}"), threads, device)


_shared = functools.cache(load)


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(_shared(), name)
'''


def name_and_version(path: Path) -> tuple[str, str | None]:
    """Of `NAME.whl`, `NAME-VERSION.whl` or a wheel's full name."""
    found = _NAME.fullmatch(path.stem)
    assert found
    name = c_identifier(found[1]).strip("_") or "model"
    if keyword.iskeyword(name) or name in {*sys.stdlib_module_names, "numpy", "ml_dtypes"}:
        raise UsageError(f"{path}: Python could not import a package called {name}", "another name")
    return name, found[2]


def is_ours(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return archive.comment == _MARK


def earlier_wheels(path: Path) -> list[Path]:
    """Those that were named for their contents, when `path` was written before."""
    name, version = name_and_version(path)
    return [] if version else list(filter(is_ours, path.parent.glob(f"{name}-0+*-py3-none-*.whl")))


def write_wheel(path: Path, library: Path, target: TargetArch, signature: Signature) -> None:
    """Takes all the files in the library's folder. pip accepts only a wheel's full name, so the
    file gets that one too.

    pip also skips a version that it has installed, so the default one changes with the library.
    """
    name, version = name_and_version(path)
    version = version or f"0+h{_digest(library).hex()[:10]}"
    tags, info = _PLATFORMS[target.os, target.arch], f"{name}-{version}.dist-info"
    dtypes = (numpy_dtype(x.dtype) for x in (*signature.inputs, *signature.outputs))
    needs = ["numpy", *["ml_dtypes"] * any(dtype.isbuiltin == 2 for dtype in dtypes)]
    files: dict[str, Path | str] = {f"{name}/{x.name}": x for x in sorted(library.parent.iterdir())}
    files[f"{name}/__init__.py"] = _INIT.format(name=name, library=library.name)
    files |= {f"{name}/_occ/{file}": text for file, text in sorted(_runtime(name))}
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Python: >=3.11\n"
        + "".join(f"Requires-Dist: {package}\n" for package in needs)
    )
    files[f"{info}/WHEEL"] = (
        "Wheel-Version: 1.0\nGenerator: occ\nRoot-Is-Purelib: false\n"
        + "".join(f"Tag: py3-none-{tag}\n" for tag in tags.split("."))
    )
    files[f"{info}/RECORD"] = _record(files) + f"{info}/RECORD,,\n"
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = _MARK
        for member, content in files.items():
            entry = zipfile.ZipInfo(member)  # with no date, so that builds give the same bytes
            entry.external_attr, entry.file_size = 0o100644 << 16, _size(content)
            with _opened(content) as source, archive.open(entry, "w") as destination:
                shutil.copyfileobj(source, destination)
    if (full := path.with_name(f"{name}-{version}-py3-none-{tags}.whl")) != path:
        shutil.copyfile(path, full)


def _runtime(name: str) -> Iterator[tuple[str, str]]:
    """The modules that loading a library needs, as they are inside the wheel's own package."""
    modules = ["runtime/library.py"]
    for module in modules:
        text = (_PACKAGE / module).read_text("utf-8")
        for source, first in _IMPORT.findall(text):
            stem = source.replace(".", "/")
            needed = f"{stem}/{first}.py" if (_PACKAGE / stem).is_dir() else f"{stem}.py"
            modules += [needed] * (needed not in modules)
        yield module, _IMPORT.sub(rf"from {name}._occ.\1 import \2", text)
    for folder in {Path(module).parent for module in modules}:
        yield (folder / "__init__.py").as_posix(), ""


def _record(files: Mapping[str, Path | str]) -> str:
    text = io.StringIO()
    for member, content in files.items():
        digest = base64.urlsafe_b64encode(_digest(content)).rstrip(b"=").decode()
        csv.writer(text, lineterminator="\n").writerow([member, f"sha256={digest}", _size(content)])
    return text.getvalue()


def _opened(content: Path | str) -> io.BufferedIOBase:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content.encode())


def _size(content: Path | str) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content.encode())


def _digest(content: Path | str) -> bytes:
    with _opened(content) as file:
        return hashlib.file_digest(file, "sha256").digest()
