"""Says where in a file an operation came from."""

import re

from occ.ir.mlir import Operation, ir

_POSITION = re.compile(r'"-":(\d+):(\d+)')  # text parsed from memory is the file "-"
_NAME = re.compile(r'loc\("([^"]+)"[()]')


def line_and_column(location: ir.Location) -> str:
    """`:line:column`, or nothing if the operation says that it came from elsewhere."""
    position = _POSITION.search(str(location))
    return f":{position[1]}:{position[2]}" if position else ""


def source_name(op: Operation) -> str:
    location = str(op.location)
    if name := _NAME.match(location):
        return name[1]
    position = _POSITION.search(location)
    return f"{op.name} at line {position[1]}" if position else op.name
