"""What a model or a compiled library takes, returns and is made of, as plain data."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import onnx

from occ.abi.element_types import ELEMENT_TYPES
from occ.abi.metadata import Metadata
from occ.abi.signature import TensorSpec
from occ.driver.loading import load_source
from occ.errors import blame
from occ.frontends.common.protocol import Choices
from occ.frontends.detection import format_of, open_source
from occ.frontends.onnx.element_types import type_name
from occ.frontends.onnx.interface import declared_shape, input_infos
from occ.frontends.onnx.model_file import read_model
from occ.frontends.onnx.structure import all_nodes, opsets_of
from occ.frontends.onnx.support import operator_name, unsupported_operators

_KINDS = {"torch": "PyTorch program", "hub": "model of transformers"}


def describe_model(path: Path) -> dict[str, Any]:
    return _onnx(open_source(path)) if format_of(path) == "onnx" else _imported(path)


def _onnx(path: Path) -> dict[str, Any]:
    """Reads the model without importing it, so this works on one that does not compile."""
    with blame(str(path)):
        model = read_model(path).model
        operators = Counter(map(operator_name, all_nodes(model.graph.node)))
        return {
            "kind": "ONNX model",
            "producer": f"{model.producer_name} {model.producer_version}".strip(),
            "opsets": {str(domain or "ai.onnx"): v for domain, v in opsets_of(model).items()},
            "parameters": sum(math.prod(tensor.dims) for tensor in model.graph.initializer),
            "inputs": list(map(_declared, input_infos(model.graph))),
            "outputs": list(map(_declared, model.graph.output)),
            "operators": dict(operators.most_common()),
            "unsupported": dict(unsupported_operators(model).most_common()),
        }


def _imported(path: Path) -> dict[str, Any]:
    loaded = load_source(path, None, None, Choices())
    program = loaded.program
    fields = Metadata.describing("", "", program.signature).fields()
    kind = _KINDS.get(format_of(path) or "", "MLIR model")
    return {
        "kind": "dump" if loaded.resumed_from else kind,
        **({"target": program.target.spelling} if loaded.resumed_from else {}),
        **{key: fields[key] for key in ("inputs", "outputs", "entries", "state") if key in fields},
    }


def _declared(info: onnx.ValueInfoProto) -> dict[str, Any]:
    described = _tensor(TensorSpec(str(info.name), info.type.tensor_type.elem_type, ()))
    if (kind := info.type.WhichOneof("value")) != "tensor_type":
        described["type"] = (kind or "unknown").removesuffix("_type")
    return described | {"shape": declared_shape(info)}


def _tensor(spec: TensorSpec) -> dict[str, Any]:
    name = ELEMENT_TYPES[spec.dtype].name if spec.dtype in ELEMENT_TYPES else type_name(spec.dtype)
    return {"name": spec.name, "dtype": spec.dtype, "type": name, "shape": spec.shape}
