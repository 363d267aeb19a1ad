"""Descriptions of the CPUs that occ compiles for."""

from occ.targets.target_arch import TargetArch

__all__ = ["TargetArch"]
