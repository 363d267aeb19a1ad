"""Where in the user's code an FX node came from."""

import re
from contextlib import AbstractContextManager
from pathlib import Path

import torch

from occ.frontends.pytorch.private import anchoring_stack_traces

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_LIBRARIES = (f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[2]}/")


def is_users(file: str) -> bool:
    return not file.startswith((*_LIBRARIES, "<eval_with_key>")) and "contextlib" not in file


class _UsersFunctions(set):
    def __contains__(self, function: object) -> bool:
        return isinstance(function, tuple) and is_users(function[0])


def noting_every_line() -> AbstractContextManager:
    """Export itself notes only the lines of functions that are named `forward`."""
    return anchoring_stack_traces(_UsersFunctions())


def frames(stack_trace: str) -> list[tuple[str, int]]:
    return [(file, int(line)) for file, line in _FRAME.findall(stack_trace)]


def source_line(node: torch.fx.Node) -> tuple[str, int] | None:
    """The innermost line that is not PyTorch's own."""
    return next((at for at in reversed(frames(node.stack_trace or "")) if is_users(at[0])), None)


def checked(node: torch.fx.Node) -> torch.fx.Node:
    """For an assertion that export has added, the user's node whose size or value it is about."""
    if "_assert_scalar" not in str(node.target):
        return node
    while node.all_input_nodes and not torch.is_tensor(node.meta.get("val")):
        node = node.all_input_nodes[0]
    return node


def label(node: torch.fx.Node) -> str:
    """The path of the node's module, and its own name."""
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    module = re.sub(r"^(model|L\['self'\])(\.|$)", "", paths[-1]) if paths else ""
    return f"{module}/{node.name}" if module else node.name
