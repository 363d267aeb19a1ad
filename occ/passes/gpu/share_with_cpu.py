"""Leaves on the CPU each stretch of kernels whose launches would cost more than they save.

They share their memory, so only a turn from the GPU to the CPU costs anything: the CPU must wait.
The quickest way through a scope's kernels is found exactly, a kernel at a time.
"""

from dataclasses import replace

from occ.codegen.common.work import Call, operations_of, traffic_of
from occ.codegen.gpu.kernels import target_gpu
from occ.ir import index
from occ.ir.graph import Check, Constant, Graph
from occ.ir.patterns import estimate, is_reshape
from occ.ir.program import Program
from occ.schedule.gpu.kernels import CPU
from occ.targets.gpus import Sharing

Way = tuple[float, tuple]  # its time, and its nodes on the CPU as a linked list


def _nanoseconds(node: Call, gflops: int, gb_per_second: int) -> float:
    operations = estimate(index.total([*operations_of(node).values()]))
    traffic = estimate(traffic_of(node, [*node.reads(), *node.results]))
    return max(operations / gflops, traffic / gb_per_second)


def _share(graph: Graph, speeds: Sharing) -> None:
    on_cpu: Way = (0, ())
    on_gpu: Way = (float("inf"), ())

    def best(*ways: Way) -> Way:
        return min(ways, key=lambda way: way[0])

    for number, node in enumerate(graph.nodes):
        if (
            isinstance(node, Constant | Check)
            or is_reshape(node)
            or not (node.reads() or node.results)
        ):
            continue
        waited = best(on_cpu, (on_gpu[0] + speeds.wait_ns, on_gpu[1]))
        if not isinstance(node, Call):  # a size or a branch, which the CPU reads
            on_cpu, on_gpu = waited, (float("inf"), ())
            continue
        time, chosen = best(on_cpu, on_gpu)
        time += speeds.launch_ns + _nanoseconds(node, speeds.gpu_gflops, speeds.gpu_gb_per_second)
        on_gpu = float("inf") if node.schedule.get("kind") == CPU else time, chosen
        time = waited[0] + _nanoseconds(node, speeds.cpu_gflops, speeds.cpu_gb_per_second)
        on_cpu = time, (number, waited[1])
    chosen = best(on_cpu, (on_gpu[0] + speeds.wait_ns, on_gpu[1]))[1]
    while chosen:
        number, chosen = chosen
        graph.nodes[number] = replace(graph.nodes[number], schedule={"kind": CPU})


def run(program: Program) -> None:
    if speeds := target_gpu(program).sharing:
        for graph in program.graph.scopes():
            _share(graph, speeds)
