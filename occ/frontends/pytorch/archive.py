"""Reads a .pt2 file without unpickling any part of it, as `torch.export.load` may."""

import ast
import json
from pathlib import Path
from typing import Any

from torch._export.serde import schema, serialize
from torch.export import ExportedProgram
from torch.export.pt2_archive import PT2ArchiveReader, _package, constants

from occ.errors import OccError

_HINT = "torch.export.save(torch.export.export(model, inputs), 'model.pt2')"
_CONFIGS = (constants.WEIGHTS_CONFIG_FILENAME_FORMAT, constants.CONSTANTS_CONFIG_FILENAME_FORMAT)
_PLAIN_TREES = ("builtins.tuple", "builtins.list", "builtins.dict", "collections.namedtuple")
_ARITHMETIC: tuple = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Tuple)
_ARITHMETIC += (ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.Load, ast.keyword)


def read(path: Path) -> ExportedProgram:
    try:
        with path.open("rb") as file, PT2ArchiveReader(file) as archive:
            return _read(archive)
    except OccError as error:
        raise OccError(f"{path}: {error.message}", error.hint) from None
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise OccError(f"{path}: cannot read it as an exported program: {cause}", _HINT) from error


def _read(archive: PT2ArchiveReader) -> ExportedProgram:
    files = archive.get_file_names()
    models = [Path(name).stem for name in files if name.startswith(constants.MODELS_DIR)]
    if len(models) != 1:
        raise OccError(f"it holds {len(models)} exported programs, not one", _HINT)
    (model,) = models
    for config in (name.format(model) for name in _CONFIGS):
        payloads = json.loads(archive.read_bytes(config))["config"] if config in files else None
        is_raw = payloads is not None and all(map(_is_raw_tensor, payloads.values()))
        if not is_raw or config.replace(config.rpartition("/")[2], f"{model}.pt") in files:
            raise OccError(
                "it holds pickled objects, which occ does not open",
                "if you trust it: occ.compile(torch.export.load(path))",
            )
    text = archive.read_bytes(constants.MODELS_FILENAME_FORMAT.format(model))
    fields = json.loads(text, object_hook=_checked)
    return serialize.ExportedProgramDeserializer().deserialize(
        serialize._dict_to_dataclass(schema.ExportedProgram, fields),
        _package._load_state_dict(archive, model),
        _package._load_constants(archive, model),
    )


def _is_raw_tensor(payload: dict[str, Any]) -> bool:
    prefixes = (constants.WEIGHT_FILENAME_PREFIX, constants.TENSOR_CONSTANT_FILENAME_PREFIX)
    return not payload["use_pickle"] and payload["path_name"].startswith(prefixes)


def _checked(fields: dict[str, Any]) -> dict[str, Any]:
    if "expr_str" in fields:
        _check_size(fields["expr_str"])
    for key in fields.keys() & ("in_spec", "out_spec"):
        fields[key] = json.dumps(json.loads(fields[key], object_hook=_plain))
    return fields


def _check_size(text: str) -> None:
    """SymPy evaluates a size's expression as Python."""
    tree = ast.parse(text, mode="eval")
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    names = [c.args[0] for c in calls if ast.unparse(c.func) in ("Symbol", "Float") and c.args]
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name)) if name[0].isupper():
                continue
            case ast.Call(ast.Name("floor" | "ceiling" | "sqrt")) | ast.Name():
                continue
            case ast.Constant(value) if not isinstance(value, str | bytes) or node in names:
                continue
        if not isinstance(node, _ARITHMETIC):
            raise OccError(f"the size {text[:80]!r} is not arithmetic")


def _plain(tree: dict[str, Any]) -> dict[str, Any]:
    """A class that is not Python's own would have to be imported. It becomes a dict or a tuple."""
    if tree.get("type") in (None, *_PLAIN_TREES):
        return tree
    keys = json.loads(tree["context"]) if isinstance(tree["context"], str) else None
    keys = keys[0] if isinstance(keys, list) and keys and isinstance(keys[0], list) else keys
    if isinstance(keys, list) and len(keys) == len(tree["children_spec"]):
        return tree | {"type": "builtins.dict", "context": json.dumps(keys)}
    return tree | {"type": "builtins.tuple", "context": "null"}
