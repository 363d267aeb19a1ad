"""Compiles many `op_db` samples as one model, and finds which of them are refused."""

import re
from collections import defaultdict

import torch
from torch.utils._pytree import tree_leaves

import occ

_CALLS_IN_A_MODEL = 48
_UNSUPPORTED = re.compile("the operation is not supported|random|cannot trace")


def outcomes(samples, pipeline=None):
    """Gives each sample with its results, or with the exception that it ends in."""
    by_signature = defaultdict(list)
    for sample in samples:
        by_signature[sample.signature].append(sample)
    calls, runner = list(by_signature.values()), _Runner(pipeline)
    for start in range(0, len(calls), _CALLS_IN_A_MODEL):
        yield from runner.outcomes(calls[start : start + _CALLS_IN_A_MODEL])


class _Runner:
    """A call is a list of samples with one signature, which share their compiled code."""

    def __init__(self, pipeline):
        self._pipeline = pipeline
        self._unsupported = {}

    def outcomes(self, calls):
        """A sample that needs the very operations of an unsupported one is not tried."""
        pending = []
        for call in calls:
            if self._unsupported and (error := self._unsupported.get(_needs(call[0]))):
                yield from ((sample, error) for sample in call)
            else:
                pending.append(call)
        try:
            found = self._run(pending) if pending else []
        except Exception as error:
            found = self._after(error, pending)
        yield from found

    def _after(self, error, calls):
        if len(calls) == 1 or (line := re.search(r"<call>:(\d+)", str(error))):
            blamed = calls.pop(int(line[1]) - 1 if len(calls) > 1 else 0)
            if isinstance(error, occ.OccError) and _UNSUPPORTED.search(error.message):
                self._unsupported[_needs(blamed[0])] = error
            yield from ((sample, error) for sample in blamed)
            parts = [calls] if len(calls) < _CALLS_IN_A_MODEL // 3 else [calls[::2], calls[1::2]]
        else:
            parts = [calls[:1], calls[1::2], calls[2::2]]
        for part in parts:
            yield from self.outcomes(part)

    def _run(self, calls):
        steps = [_on_line(line) for line in range(1, len(calls) + 1)]

        def program(*inputs):
            results = [
                tree_leaves(step(first.operator, *first.arguments(own)))
                for step, (first, *_), own in zip(steps, calls, inputs)
            ]
            return results, inputs[-1] + 1  # a model needs a tensor, and a sample may have none

        def inputs(turn):
            return *(call[turn % len(call)].tensors for call in calls), torch.zeros(1)

        model = occ.compile(program, inputs(0), threads=1, pipeline=self._pipeline)
        return [
            (call[turn], results)
            for turn in range(max(map(len, calls)))
            for call, results in zip(calls, model(*inputs(turn))[0])
            if turn < len(call)
        ]


def _needs(sample):
    return sample.dtype.is_floating_point, sample.kernels


def _on_line(line):
    """A function that makes a call from a line of its own, so that an error tells which it was."""
    step = lambda operator, args, kwargs: operator(*args, **kwargs)  # noqa: E731
    step.__code__ = step.__code__.replace(co_filename="<call>", co_firstlineno=line)
    return step
