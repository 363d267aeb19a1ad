"""The `occ` command. It imports next to nothing until it is ready for signals."""

import os
import sys

from occ.driver.signals import exit_on_signals


def main() -> None:
    exit_on_signals()
    # NumPy would start threads that spin, compete with the compile and are in the way of a fork.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.exit(execute(sys.argv[1:]))


def execute(arguments: list[str]) -> int:
    """Runs a command line, and returns its exit status."""
    from occ.cli.commands import dispatch

    return dispatch(arguments)
