"""What `occ profile` counts and concludes. Nothing here depends on how fast the machine is."""

import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.kernel_cases import Case, given, weight

from occ.analysis import profile
from occ.analysis.roofline import Bandwidth, Roofline
from occ.codegen.cpu.counters import COUNTERS
from occ.ir.semantics import I32
from occ.targets import TargetArch

MACHINE = Roofline(
    1, {"f32": 100.0, "f64": 50.0, "int8": 400.0}, [Bandwidth(1000, 80.0), Bandwidth(10**6, 10.0)]
)
LAYERS = Case(
    """
    [first] p = MatMul(x, w1)
    [bend] q = Relu(p)
    [second] r = MatMul(q, w2)
    [bend_again] y1 = Relu(r)
    [bytes] y2 = MatMulInteger(a, b)
    [doubles] y3 = Add(d, d)
    [stem] features = Conv(image, mix)
    [image] mixed = Conv<pads=[1,1,1,1]>(features, filters)
    [head] y4 = Conv(mixed, mix)
    """,
    x=given("rows", 48),
    w1=weight(48, 48),
    w2=weight(48, 48),
    a=given(8, 32, dtype="uint8"),
    b=weight(32, 16, dtype="int8", between=(-32, 32)),  # of which no step has to be split
    d=given(100, dtype="float64"),
    image=given(1, 64, 32, 32),
    mix=weight(64, 64, 1, 1),
    filters=weight(64, 64, 3, 3),
)


@pytest.fixture(autouse=True)
def known_machine(monkeypatch):
    monkeypatch.setattr(profile, "measure_roofline", lambda *_: MACHINE)


def saved(case, path="model.onnx"):
    onnx.save(case.model(), path)
    return path


def rows_of(report, source):
    return [kernel for kernel in report["kernels"] if source in kernel["sources"]]


def test_counts_the_work_of_each_call(command):
    np.savez("inputs.npz", **LAYERS.at(rows=[10]).feeds(0))
    flags = "-i", "inputs.npz", "--runs", 3, "--json", "--each-call"
    report = json.loads(command("profile", saved(LAYERS), *flags).out)
    assert (report["version"], report["runs"], report["inputs"]["x"]) == (1, 3, [10, 48])
    assert sum(kernel["share"] for kernel in report["kernels"]) == pytest.approx(1)
    assert report["flops"] == sum(kernel["flops"] for kernel in report["kernels"])

    (first,), (doubles,) = rows_of(report, "first"), rows_of(report, "doubles")
    assert (first["sources"], first["calls"]) == (["first", "bend"], 1)
    assert first["flops"] == 2 * 10 * 48 * 48 + 10 * 48
    assert first["bytes"] == 4 * (2 * 10 * 48 + 48 * 48)
    assert first["intensity"] == first["flops"] / first["bytes"]
    assert first["gflops"] == pytest.approx(first["flops"] / first["time_ms"] / 1e6)
    assert (doubles["arithmetic"], doubles["flops"], doubles["bytes"]) == ("f64", 100, 1600)
    if TargetArch.detect_host().dot(I32):
        dots = [row["flops"] for row in rows_of(report, "bytes") if row["arithmetic"] == "int8"]
        assert dots == [2 * 8 * 32 * 16]

    # Winograd's 6x6 patches take a quarter of the multiplications, and few sums to transform.
    *transforms, product = sorted(kernel["flops"] for kernel in rows_of(report, "image"))
    assert product == 2 * 32 * 32 * 64 * 64 * 9 // 4
    assert 0 < sum(transforms) < product / 8


def test_table_puts_the_calls_of_a_kernel_together(command):
    case = Case(
        "[one] p = MatMul(x, w1) [two] y = MatMul(p, w2)",
        x=given(5, 32),
        w1=weight(32, 32),
        w2=weight(32, 32),
    )
    header, row = command("profile", saved(case), "--runs", 1).out.splitlines()[-2:]
    assert header.split()[:4] == ["kernel", "shape", "calls", "ms"]
    assert row.split()[:5] == ["matmul_0", "5x32", "over", "32", "2"]
    assert "100.0%" in row and "20.5 k" in row and row.endswith("one, two")


def test_counts_each_turn_of_a_loop(command):
    body = """turn (int64 i, bool go, float[4, 32] s) => (bool on, float[4, 32] t) {
        on = Identity(go)
        [step] t = MatMul(s, w)
    }"""
    case = Case(f'y = Loop<body={body}>(n, "", x)', n=7, x=given(4, 32), w=weight(32, 32))
    report = json.loads(command("profile", saved(case), "--runs", 2, "--json").out)
    (step,) = (kernel for kernel in report["kernels"] if kernel["kernel"] == "matmul_0")
    assert (step["calls"], step["flops"]) == (7, 7 * 2 * 4 * 32 * 32)


def test_what_bounds_a_kernel():
    counted = [
        {"nanoseconds": 20_000, "f32": 10**6, "bytes": 800},
        {"nanoseconds": 5_000, "int8": 10**6, "bytes": 800},
        {"nanoseconds": 2_000, "f32": 100, "bytes": 80_000},
        # Small, but other weights have pushed these out of the cache since the last run.
        {"nanoseconds": 16_000, "f32": 100, "bytes": 80_000, "weight_bytes": 80_000},
        {"nanoseconds": 10**7, "f32": 100, "bytes": 10**6, "weight_bytes": 10**6},
    ]
    table = np.array([[({"calls": 1} | row).get(name, 0) for name in COUNTERS] for row in counted])
    sites = [profile.Site(f"kernel_{row}", (), "") for row in range(len(table))]
    kernels = profile.judge(sites, table, MACHINE, each_call=True)
    assert [k.bound for k in kernels] == ["compute", "compute", "memory", "memory", "latency"]
    assert [k.roofline_share for k in kernels] == pytest.approx([0.5, 0.5, 0.5, 0.5, 0.01])
    slowest_first = profile.judge(sites, table, MACHINE, each_call=False)
    assert [k.kernel[-1] for k in slowest_first] == list("40312")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, text):
        self.texts.append(text)


def test_page_stands_alone_and_keeps_names_as_text(command, tmp_path):
    name = '"><script>é</script><img src=x>&amp;\x1b[31m'
    model = Case("y = Exp(x)", x=given(64)).model()
    model.graph.node[0].name = name
    onnx.save(model, "<b>é x.onnx")
    printed = command("profile", "<b>é x.onnx", "--runs", 1, "--html", "page.html")
    assert "\x1b" not in printed.out
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert name in page.texts and "occ profile: <b>é x.onnx" in page.texts
    assert (page.tags.count("svg"), page.tags.count("circle")) == (1, 1)
    assert not {"script", "img", "link", "b"} & set(page.tags)
    assert not {"src", "href"} & page.attributes


def test_a_model_that_computes_nothing(command, tmp_path):
    model = saved(Case("y = Neg(x)", x=given(0)))
    printed = command("profile", model, "--runs", 1, "--json", "--html", "page.html")
    assert json.loads(printed.out)["kernels"] == []
    assert "svg" in Page((tmp_path / "page.html").read_text("utf-8")).tags


def test_ordinary_builds_have_no_counters_and_cannot_be_profiled(command, tmp_path):
    model = saved(Case("y = Relu(x)", x=given(64)))
    command("compile", model, "-o", "model.so")
    lowered = tmp_path / "model.steps" / "step2_vector.mlir"
    assert "call @occ_clock" not in lowered.read_text()
    assert "has no counters" in command("profile", "model.so", status=2).err
    assert "step1_linalg.mlir" in command("profile", lowered, status=2).err
    assert "map_0" in command("profile", lowered.with_name("step1_linalg.mlir"), "--runs", 1).out
    assert "not a folder" in command("profile", model, "--html", f"{model}/a.html", status=1).err
    assert "overwrite" in command("profile", model, "--html", model, status=2).err


def test_a_gpu_program_is_refused(command):
    program = Path(__file__).parents[2] / "examples" / "air" / "matmul_threads.mlir"
    assert "a GPU program" in command("profile", program, status=2).err


def test_symbolic_sizes_are_shown_as_they_were(command):
    case = Case("a = Concat<axis=0>(x, x) y = MatMul(a, w)", x=given("n", 8), w=weight(8, 8))
    onnx.save(case.model(), "sizes.onnx")
    np.save("x.npy", np.ones((7, 8), np.float32))
    assert "14x8 over 8" in command("profile", "sizes.onnx", "-i", "x.npy", "--runs", "1").out
