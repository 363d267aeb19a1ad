"""Reads a .pt2 file as data, where `torch.export.load` unpickles, imports and evaluates."""

import json
from collections import namedtuple
from pathlib import Path
from typing import Any

import torch
from torch.export import ModuleCallSignature
from torch.export.pt2_archive import PT2ArchiveReader, constants

from occ.errors import OccError
from occ.frontends.pytorch.archive_grammar import record
from occ.frontends.pytorch.exported import Traced, adopt
from occ.frontends.pytorch.private import pytree, schema, serialize, shape_env_of

_HINT = "torch.export.save(torch.export.export(model, inputs), 'model.pt2')"
_WEIGHTS = (constants.WEIGHTS_CONFIG_FILENAME_FORMAT, constants.WEIGHTS_DIR)
_CONSTANTS = (constants.CONSTANTS_CONFIG_FILENAME_FORMAT, constants.CONSTANTS_DIR)


def read(path: Path) -> Traced:
    try:
        with path.open("rb") as file, PT2ArchiveReader(file) as archive:
            return _read(archive, str(path))
    except OccError as error:
        raise OccError(f"{path}: {error.message}", error.hint) from None
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise OccError(f"{path}: cannot read it as an exported program: {cause}", _HINT) from error


def _read(archive: PT2ArchiveReader, origin: str) -> Traced:
    """PyTorch gets the graph alone. The nesting, the arguments' names and the guards stay here."""
    files = archive.get_file_names()
    models = [Path(name).stem for name in files if name.startswith(constants.MODELS_DIR)]
    if len(models) != 1:
        raise OccError(f"it holds {len(models)} exported programs, not one", _HINT)
    weights, captured = (_tensors(archive, models[0], *kind) for kind in (_WEIGHTS, _CONSTANTS))
    fields = json.loads(archive.read_bytes(constants.MODELS_FILENAME_FORMAT.format(models[0])))
    checked = record(schema.ExportedProgram, fields, "program")
    checked.graph_module.module_call_graph = [_flat_call(checked.graph_module.signature)]
    program = serialize.ExportedProgramDeserializer().deserialize(checked, weights, captured)
    # The deserialiser files the range of a size like `2*s0` as a symbol's, which breaks a retrace.
    if sizes := shape_env_of(program.graph_module):
        for size in [size for size in sizes.var_to_range if not size.is_Symbol]:
            del sizes.var_to_range[size]

    module = fields["graph_module"]
    call = module["module_call_graph"][0]["signature"]
    tuples = module.get("treespec_namedtuple_fields", {})
    in_spec, out_spec = (_spec(json.loads(call[key])[1], tuples) for key in ("in_spec", "out_spec"))
    names = list(map(str, call.get("forward_arg_names") or ()))
    guards = list(map(str, fields.get("guards_code", ())))
    return adopt(program, origin, ModuleCallSignature([], [], in_spec, out_spec, names), guards)


def _tensors(archive: PT2ArchiveReader, model: str, config: str, folder: str) -> dict[str, Any]:
    pickled = OccError(
        "it holds pickled objects, which occ does not open",
        "if you trust it: occ.compile(torch.export.load(path))",
    )
    if config.format(model) not in archive.get_file_names():
        raise pickled
    listed = json.loads(archive.read_bytes(config.format(model)))
    tensors, storages = {}, {}
    for name, payload in record(schema.PayloadConfig, listed, "weights").config.items():
        if payload.use_pickle or (meta := payload.tensor_meta) is None:
            raise pickled
        if (file := folder + payload.path_name) not in storages:
            size = archive.archive_file.get_record_size(file)
            stored = archive.archive_file.get_storage_from_record(file, size, torch.uint8)
            storages[file] = stored.untyped_storage()
        tensor = _tensor(storages[file], meta, name.removeprefix("model."))
        tensors[name] = torch.nn.Parameter(tensor, False) if payload.is_param else tensor
    return tensors


def _tensor(storage: torch.UntypedStorage, meta: schema.TensorMeta, name: str) -> torch.Tensor:
    dtype = serialize.deserialize_scalar_type(meta.dtype)
    shape, strides = ([size.as_int for size in sizes] for sizes in (meta.sizes, meta.strides))
    whole = torch.empty(0, dtype=dtype).set_(storage, 0, [storage.nbytes() // dtype.itemsize])
    try:
        return whole.as_strided(shape, strides, meta.storage_offset.as_int)
    except RuntimeError:
        raise OccError(f"it does not hold all the data of the weight '{name}'") from None


def _flat_call(signature: schema.GraphSignature) -> schema.ModuleCallEntry:
    inputs = [0 for spec in signature.input_specs if spec.type in ("user_input", "constant_input")]
    outputs = [0 for spec in signature.output_specs if spec.type == "user_output"]
    trees: Any = (tuple(inputs), {}), tuple(outputs)
    specs = (pytree.treespec_dumps(pytree.tree_structure(tree)) for tree in trees)
    return schema.ModuleCallEntry("", schema.ModuleCallSignature([], [], *specs))


def _spec(tree: dict[str, Any], tuples: dict[str, Any]) -> pytree.TreeSpec:
    """A class that is not Python's own would have to be imported. It becomes a dict or a tuple."""
    if tree["type"] is None:
        return pytree.treespec_leaf()
    children = [_spec(child, tuples) for child in tree["children_spec"]]
    if tree["type"] == "collections.namedtuple":
        known = pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE.get(tree["context"])
        if pytree.is_namedtuple_class(known):
            return pytree.TreeSpec(namedtuple, known, children)
        return pytree.TreeSpec(
            dict, list(map(str, tuples[tree["context"]]["field_names"])), children
        )
    keys = json.loads(tree["context"]) if isinstance(tree["context"], str) else None
    keys = keys[0] if isinstance(keys, list) and keys and isinstance(keys[0], list) else keys
    if isinstance(keys, list) and len(keys) == len(children):
        return pytree.TreeSpec(
            dict, [k["name"] if isinstance(k, dict) else k for k in keys], children
        )
    return pytree.TreeSpec(list if tree["type"] == "builtins.list" else tuple, None, children)
