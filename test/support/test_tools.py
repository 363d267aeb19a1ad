import pytest

from support import tools


@pytest.mark.parametrize(
    ("is_full", "system", "outcome"),
    [(True, "linux", pytest.fail), (False, "linux", pytest.skip), (True, "darwin", pytest.skip)],
    ids=["ci", "by-hand", "ci-on-a-mac"],
)
def test_a_missing_emulator_fails_wherever_ci_could_have_it(monkeypatch, is_full, system, outcome):
    with monkeypatch.context() as patch, pytest.raises(outcome.Exception, match="qemu-aarch64"):
        patch.setenv("PATH", "")
        patch.setattr(tools, "FULL_SUITE", is_full)
        patch.setattr(tools.sys, "platform", system)
        tools.tool("qemu-aarch64")
