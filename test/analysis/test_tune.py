"""The search runs against a made-up clock here, since no test depends on real times."""

from pathlib import Path

import onnx
import pytest
from support.kernel_cases import Case, given, weight

import occ
from occ.analysis import tune

NET = Case("p = MatMul(x, w) y = Relu(p)", x=given(40, 64), w=weight(64, 64))


@pytest.fixture
def tuned(command, monkeypatch):
    """Any kernel that has `unroll` of 1 is twice as quick."""

    def is_quick(changes):
        return any(each.get("unroll") == 1 for each in changes)

    def timer(self, tried, inputs):
        kernels = {k: tried.get(k, x.changes) for k, x in self._searches.items()}
        return lambda: {k: 1000 / (1 + is_quick(changes)) for k, changes in kernels.items()}

    times = iter([2, 1])
    monkeypatch.setattr(tune.Tuner, "_timer", timer)
    monkeypatch.setattr(tune, "_whole_timer", lambda *_: (lambda x: lambda: x)(next(times)))
    monkeypatch.setattr(tune, "_in_turn", lambda a, b, *_: [(a(), b())])
    monkeypatch.setattr(tune, "neighbours", lambda x: [(0, "unroll", n) for n in (99, 3, 1) if x])
    onnx.save(NET.model(), "net.onnx")
    printed = command("tune", "net.onnx")
    assert "round 1" in printed.err and "2.000 times as fast, by 1 kernels'" in printed.out
    return Path("net.tuning")


def test_a_build_follows_the_file_and_is_reproducible(command, tuned):
    assert 'about = "matmul_0: 40x64 over 64"' in tuned.read_text()
    for folder in "ab":
        assert (
            "ignored"
            not in command("compile", "net.onnx", "--tuning", tuned, "-o", f"{folder}/m.so").err
        )
        tuned.write_bytes(
            b"\xef\xbb\xbf" * (folder == "a") + tuned.read_bytes().replace(b"\n", b"\r\n")
        )
    assert Path("a/m.so").read_bytes() == Path("b/m.so").read_bytes()
    assert "unroll = 1" in Path("a/m.steps/step1_linalg.mlir").read_text()
    assert NET.fault(0, [occ.load("a/m.so")(**NET.feeds(0))]) is None


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("unroll = 1", "unroll = 99", 0, "'matmul_0: 40x64 over 64' is ignored: kernel 'matmul_0'"),
        ('digest = "', 'digest = "0', 0, "is ignored: the model has no such kernel"),
        ('target = "', 'target = "other', 0, "net.tuning is ignored: it is for other"),
        ("version = 1", "version = 2", 1, "needs a newer occ"),
        ("changes = ", "changes = 3 #", 1, "each [[kernel]] needs"),
    ],
)
def test_a_file_that_does_not_fit(command, tuned, old, new, status, message):
    tuned.write_text(tuned.read_text().replace(old, new))
    options = "--tuning", tuned, "--stop-after", "linalg"
    assert message in command("compile", "net.onnx", *options, status=status).err


def test_a_real_search_keeps_the_model_right(command):
    onnx.save(NET.model(), "net.onnx")
    assert "round 1" in command("tune", "net.onnx", "--seconds", "0", "-o", "new/a.tuning").err
    assert NET.fault(0, [occ.compile("net.onnx", tuning="new/a.tuning")(**NET.feeds(0))]) is None
