"""Files beside the dumps that are there to be read: Metal's source, and Core ML's packages.

A compile cannot resume from one. So one that has been edited is never replaced or removed.
"""

import json
import re
from pathlib import Path

from occ.codegen.core_ml.package import digest_of
from occ.driver.dumps.seal import read_seal, sealed
from occ.driver.dumps.text import contents_of
from occ.ir.graph import Constant, Graph, Prediction

_SOURCE = re.compile(r'api=Metal, [^"\n]*assembly = "([^"]*)"')
_DATA = "Data/com.apple.CoreML"
_PARTS = "Manifest.json", f"{_DATA}/model.mlmodel", f"{_DATA}/weights/weight.bin"


def write_metal(dump: str, path: Path) -> None:
    """The kernels that a dump's text holds, if any, as one source file."""
    sources = [
        re.sub(r"\\([0-9A-F]{2})", lambda x: chr(int(x[1], 16)), x) for x in _SOURCE.findall(dump)
    ]
    if sources:
        text = sources[0] + "".join("\n" + x[x.find("kernel void") :] for x in sources[1:])
        path.write_bytes(sealed(text, "// {}"))


def write_packages(graph: Graph, folder: Path) -> None:
    weights = {node.result: node.weight for node in graph.walk() if isinstance(node, Constant)}
    for number, node in enumerate(x for x in graph.walk() if isinstance(x, Prediction)):
        if all(tensor in weights for tensor in node.arguments[:3]):
            digest, *contents = (weights[tensor].load().tobytes() for tensor in node.arguments[:3])
            package = folder / f"ane_subgraph{number}.mlpackage"
            (package / _PARTS[-1]).parent.mkdir(parents=True, exist_ok=True)
            for name, content in zip(_PARTS, (_manifest(digest.decode("latin-1")), *contents)):
                (package / name).write_bytes(content)


def _manifest(digest: str) -> bytes:
    ids = [f"00000000-0000-4000-8000-00000000000{number}" for number in (1, 2)]
    items = {
        id_: {"author": "com.apple.CoreML", "description": f"occ wrote this with SHA-256 {digest}"}
        | {"name": name, "path": f"com.apple.CoreML/{name}"}
        for id_, name in zip(ids, ("model.mlmodel", "weights"))
    }
    fields = {"fileFormatVersion": "1.0.0", "itemInfoEntries": items, "rootModelIdentifier": ids[0]}
    return json.dumps(fields, indent=2).encode()


def is_companion(path: Path) -> bool:
    return path.suffix == ".metal" or _package_of(path) is not None


def is_unedited(path: Path) -> bool:
    if package := _package_of(path):
        manifest, *contents = (contents_of(package / name) for name in _PARTS)
        return digest_of(*contents).encode() in manifest
    seal = read_seal(contents_of(path))
    return bool(seal and seal.is_intact)


def companions_in(folder: Path) -> list[Path]:
    """Those that are as occ wrote them."""
    found = [path for path in folder.glob("metal_step*.metal") if is_unedited(path)]
    for package in folder.glob("ane_subgraph*.mlpackage"):
        found += [package / name for name in _PARTS] * is_unedited(package / _PARTS[0])
    return found


def remove_empty_packages(folder: Path) -> None:
    for package in folder.glob("ane_subgraph*.mlpackage"):
        for path in sorted([package, *package.rglob("*")], reverse=True):
            if path.is_dir() and not any(path.iterdir()):
                path.rmdir()


def _package_of(path: Path) -> Path | None:
    packages = (
        path.parents[name.count("/")] for name in _PARTS if path.match(f"*.mlpackage/{name}")
    )
    return next(packages, None)
