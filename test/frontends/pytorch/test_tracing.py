"""Tracing leaves a program and its arguments as they were, and refuses one that keeps state."""

import numpy as np
import pytest
import torch
from support.torch_batches import assert_matches, randn
from torch import nn

import occ

X = randn(3, 4)


def load(source, examples):
    return occ.PyTorchFrontend().load(source, occ.TargetArch.detect_host(), example_inputs=examples)


class Notes:
    __slots__ = ("__dict__", "last")

    def __init__(self):
        self.seen, self.counts, self.total = [], np.zeros(2), torch.zeros(4)


class Untidy(nn.Module):
    def __init__(self, fails):
        super().__init__()
        self.fails, self.calls, self.notes, self.inner = fails, 0, Notes(), nn.Identity()
        self.register_buffer("table", torch.ones(4))

    def forward(self, x, items, named, notes):
        self.calls += 1
        self.latest = y = x.mul_(2) * self.table
        self.inner.eval()
        items.append(y)
        named["y"] = y
        for each in (notes, self.notes):
            each.seen.append(y)
            each.counts += 1
            each.last = y
        if self.fails:
            self.table += 1
            notes.total += y[0]
            raise ValueError("untidy")
        return y


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_is_left_changed(fails):
    net, x, items, named, notes = Untidy(fails), X.clone(), [1], {}, Notes()
    if fails:
        with pytest.raises(occ.OccError, match="untidy"):
            load(net, (x, items, named, notes))
    else:
        load(net, (x, items, named, notes))
    assert (net.calls, net.inner.training, items, named) == (0, True, [1], {})
    assert torch.equal(x, X) and net.table.tolist() == [1] * 4 and not hasattr(net, "latest")
    for each in (notes, net.notes):
        assert (each.seen, each.counts.tolist(), each.total.tolist()) == ([], [0, 0], [0] * 4)
        assert not hasattr(each, "last")


def test_what_a_hook_or_a_closure_collects_is_undone():
    net, seen, calls = nn.Linear(4, 4), [], 0
    net.register_forward_hook(lambda module, inputs, output: seen.append(output))

    def function(x):
        nonlocal calls
        calls += 1
        return net(x)

    load(function, X)
    assert (seen, calls) == ([], 0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_module_keeps_its_buffers():
    net = torch.jit.script(nn.BatchNorm1d(4))
    with pytest.raises(occ.OccError):
        load(net, X)
    assert net.num_batches_tracked == 0 and not net.running_mean.any()


def test_an_object_may_not_change_after_it_is_compiled_in():
    notes = Notes()
    model = occ.compile(lambda x, notes: x + notes.total, (X, notes))
    for _ in range(2):
        assert_matches(model(X, notes), X)
    notes.total.data[3] = 1
    with pytest.raises(occ.OccError, match=r"'notes' is a Notes .* cannot change"):
        model(X, notes)


class Stateful(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.count, self.hidden, self.plain = step, 0, None, torch.zeros(3, 4)
        self.register_buffer("kept", torch.zeros(3, 4))

    def forward(self, x):
        return self.step(self, x)


def counting(net, x):
    net.count += 1
    return x * net.count


def recurrent(net, x):
    net.hidden = x if net.hidden is None else net.hidden + x
    return net.hidden


@pytest.mark.parametrize("step", [counting, recurrent, lambda n, x: n.plain.add_(x)])
def test_state_outside_buffers_is_refused(step):
    net = Stateful(step)
    with pytest.raises(occ.OccError, match=r"keeps state only in buffers|plain is mutated"):
        load(net, X)
    assert (net.count, net.hidden) == (0, None) and not net.kept.any() and not net.plain.any()


def test_a_table_made_on_first_use_is_no_state():
    def step(net, x):
        if net.hidden is None:
            net.hidden = torch.arange(4.0).cos()
        return x * net.hidden

    assert_matches(occ.compile(Stateful(step), X)(X), X * torch.arange(4.0).cos())


def test_weights_are_read_once():
    net = nn.Linear(4, 4)
    model, expected = occ.compile(net, X), net(X)
    net.weight.data.zero_()
    assert_matches(model(X), expected)


def test_the_strides_of_an_example_are_not_guessed():
    for example in (X.T, X[1:]):
        with pytest.raises(occ.OccError, match="it uses as_strided"):
            load(lambda x: x.as_strided((2, 2), (1, 2), 0), example)


def test_the_strides_of_an_example_that_is_not_restrided_do_not_matter():
    def function(x, y):
        return x.as_strided((2, 2), (1, 2), 0) + y.sum()

    found = occ.compile(function, (X, X.T))(X, X.T)
    torch.testing.assert_close(torch.from_numpy(found), function(X, X.T))
