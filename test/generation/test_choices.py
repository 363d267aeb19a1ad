"""Sampling, and the sandbox of chat templates."""

import numpy as np
import pytest

import occ
from occ.generation.chat import rendered
from occ.generation.sampling import Sampler

SHARES = np.array([0.1, 0.5, 0, 0.25, 0.15])


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [(0, 1, [0, 1, 0, 0, 0]), (1, 1, SHARES), (0.5, 1, SHARES**2), (1, 0.7, [0, 2, 0, 1, 0])],
)
def test_tokens_come_as_often_as_they_should(temperature, top_p, expected):
    with np.errstate(divide="ignore"):
        logits, sample = np.float32(np.log(SHARES) + 50), Sampler(temperature, top_p, seed=0)
    counts = np.bincount([sample(logits) for _ in range(4000)], minlength=5)
    np.testing.assert_allclose(counts / 4000, expected / np.sum(expected), atol=0.025)
    assert ((counts > 0) == np.greater(expected, 0)).all()


def test_a_nucleus_may_be_most_of_the_vocabulary():
    sample = Sampler(1, 0.9, seed=0)
    assert 800 < max(sample(np.zeros(1000, np.float32)) for _ in range(200)) <= 900


def test_a_template_sees_the_messages_as_text():
    template = "{{ bos }}{% generation %}{{ messages[0] | tojson }}{% endgeneration %}"
    assert rendered(template, [{"c": "{{ 1 }}é"}], {"bos": "<s>"}) == '<s>{"c": "{{ 1 }}é"}'


@pytest.mark.parametrize(
    "template",
    [
        "{{ messages.__class__.__mro__ }}",
        "{{ messages.append(1) }}",
        "{% include 'other' %}",
        "{{ 'a' * 99999999999 }}",
        "{{ raise_exception('no') }}",
        "{% if %}",
    ],
)
def test_a_template_stays_in_its_sandbox(template):
    with pytest.raises(occ.OccError, match="its chat template fails"):
        rendered(template, [], {})
