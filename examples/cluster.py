"""Scores the rows of an .npy file with a compiled model, on Dask's workers.

usage: cluster.py MODEL.so ROWS.npy SCORES.npy [SCHEDULER]

With no scheduler's address, it starts two workers on this machine. Workers need occ, or the
model's wheel, and no copy of the library: the pickled model carries it.
"""

import sys
from typing import Any

import numpy as np
from dask.distributed import Client

import occ

ROWS_PER_TASK = 10_000


def score(model: Any, rows: np.ndarray) -> np.ndarray:
    """The model's last output, which for a classifier is its probabilities."""
    return list(model.run({model.signature.inputs[0].name: rows}).values())[-1]


def main(library: str, source: str, destination: str, scheduler: str | None = None) -> None:
    rows = np.load(source, mmap_mode="r")
    local = (
        {} if scheduler else {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    )
    with Client(scheduler, **local) as client:
        # The cluster has a task for each core, so the model needs no threads of its own.
        model = client.scatter(occ.load(library, threads=1), broadcast=True, hash=False)
        parts = (np.array(rows[k : k + ROWS_PER_TASK]) for k in range(0, len(rows), ROWS_PER_TASK))
        tasks = [client.submit(score, model, client.scatter(part), pure=False) for part in parts]
        np.save(destination, np.concatenate(client.gather(tasks)))


if __name__ == "__main__":
    main(*sys.argv[1:])
