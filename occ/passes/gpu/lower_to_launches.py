"""Plans the device's memory, and generates a `gpu.launch` for each kernel."""

from occ.codegen.cpu.entry import lower_program
from occ.codegen.gpu.host import DeviceEntry
from occ.ir.program import Program
from occ.passes.gpu import choose_gpu_schedules


def run(program: Program) -> None:
    choose_gpu_schedules.run(program)  # the schedules may have been edited
    lower_program(program, DeviceEntry)
