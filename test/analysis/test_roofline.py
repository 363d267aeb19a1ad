"""The loops that measure the machine. Their speeds are checked only for being speeds."""

import math

from occ.analysis import roofline
from occ.analysis.roofline import Bandwidth, Roofline
from occ.codegen.cpu.counters import ARITHMETIC
from occ.targets import TargetArch


def test_measures_every_peak_and_level(monkeypatch):
    host = TargetArch.detect_host()
    monkeypatch.setattr(roofline, "_TRIALS", 1)
    monkeypatch.setattr(roofline, "_BEYOND_CACHES", 8 * host.l2_bytes)
    measured = roofline.measure_roofline(host, 1, ARITHMETIC)
    assert tuple(measured.peak_gflops) == ARITHMETIC
    assert [level.bytes / host.l2_bytes for level in measured.bandwidths] == [0.25, 1, 4, 8]
    rates = [*measured.peak_gflops.values(), *(b.gb_per_second for b in measured.bandwidths)]
    assert all(0 < rate < math.inf for rate in rates)


def test_a_working_set_gets_the_rate_of_the_level_below():
    machine = Roofline(1, {}, [Bandwidth(100, 9.0), Bandwidth(400, 5.0), Bandwidth(1600, 2.0)])
    assert [machine.gb_per_second(n) for n in (0, 399, 400, 10**9)] == [9, 9, 5, 2]
