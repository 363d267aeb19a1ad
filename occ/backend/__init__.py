"""From LLVM IR to libraries, objects and headers."""

from occ.backend.artifact import Artifact
from occ.backend.header import c_header, c_identifier
from occ.backend.modules import jit_ir
from occ.backend.output import write_output

__all__ = ["Artifact", "c_header", "c_identifier", "jit_ir", "write_output"]
