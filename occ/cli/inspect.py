"""`occ inspect`"""

from pathlib import Path
from typing import Any

import click

from occ.cli import console, options
from occ.cli.running import is_compiled


@click.command("inspect")
@click.argument("path", metavar="FILE", type=options.PATH)
@options.as_json
def inspect_command(path: Path, as_json: bool) -> None:
    """Describe a model or a compiled library.

    Shows the inputs and outputs, and an ONNX model's operators with any that occ lacks. A library
    is only read, so it may be for any target.
    """
    from occ.abi.metadata import Placement, read_signature

    if is_compiled(path):
        facts = {"kind": "compiled model", **read_signature(path)}
    else:
        from occ.analysis.describe import describe_model
        from occ.driver.isolation import run_isolated
        from occ.driver.progress import ignore

        facts = run_isolated(lambda _: describe_model(path), ignore, str(path))
    dims = (dim for tensor in facts["inputs"] for dim in tensor["shape"] or ())
    facts["symbols"] = list(dict.fromkeys(d for d in dims if isinstance(d, str) and d != "?"))
    if as_json:
        console.show_json(facts)
        return

    console.show(f"{path}: {facts.pop('kind')}")
    tensors = [(role, tensor) for role in ("input", "output") for tensor in facts.pop(f"{role}s")]
    if len(entries := facts.pop("entries", [])) > 1:
        tensors = [
            (f"{entry['name']}: {role}", tensor)
            for entry in entries
            for role in ("input", "output")
            for tensor in entry[f"{role}s"]
        ]
    tensors += [("state", tensor) for tensor in facts.pop("state", [])]
    operators = facts.pop("operators", {})
    on_cpu = [(each["node"], each["why"]) for each in facts.pop("on_cpu", ())]
    devices = {name: Placement.of(x) for name, x in facts.pop("devices", {}).items()}
    facts.pop("has_cpu", None)
    for key, value in facts.items():
        console.show(f"  {key.replace('_', ' '):12} {_spelt(value) or 'none'}")
    for line in console.placements(on_cpu, devices):
        console.show(f"  {line}")
    console.show("")
    rows = [(role, t["name"], t["type"], _shape(t["shape"])) for role, t in tensors]
    console.show_table(("", "name", "type", "shape"), rows)
    for tensor in (tensor for _, tensor in tensors if "labels" in tensor):
        console.show(f"the labels of {tensor['name']}: {', '.join(map(str, tensor['labels']))}")
    if operators:
        console.show("")
        lacking = facts["unsupported"]
        counts = [(name, n, "unsupported" * (name in lacking)) for name, n in operators.items()]
        console.show_table(("operator", "nodes", ""), counts)


def _shape(dims: list[int | str] | None) -> str:
    return "unknown" if dims is None else console.shape(dims)


def _spelt(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} ({item})" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(value)
    return f"{value:,}" if isinstance(value, int) else str(value)
