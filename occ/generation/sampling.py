"""Picks the next token from a model's logits."""

from functools import cached_property

import numpy as np

from occ.errors import OccError

_FIRST_CANDIDATES = 256  # these usually hold the nucleus, which saves sorting the vocabulary


class Sampler:
    """A temperature of 0 takes the likeliest token."""

    def __init__(self, temperature: float = 0, top_p: float = 1, seed: int | None = None) -> None:
        self._temperature, self._top_p = temperature, top_p
        self._seed = seed

    @cached_property
    def _random(self) -> "np.random.Generator":
        """Its module is slow to import."""
        return np.random.default_rng(self._seed)

    def __call__(self, logits: np.ndarray) -> int:
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise OccError(f"the model gives a logit of {logits[best]}")
        if not self._temperature:
            return best
        with np.errstate(over="ignore"):
            weights = np.exp((logits.astype(np.float64) - logits[best]) / self._temperature)
        tokens = np.arange(len(weights)) if self._top_p >= 1 else self._nucleus(weights)
        totals = weights[tokens].cumsum()
        return int(tokens[np.searchsorted(totals, self._random.random() * totals[-1], "right")])

    def _nucleus(self, weights: np.ndarray) -> np.ndarray:
        """The fewest of the likeliest tokens that make up `top_p`."""
        wanted, count = self._top_p * weights.sum(), min(_FIRST_CANDIDATES, len(weights))
        tokens = np.argpartition(-weights, count - 1)[:count]
        if weights[tokens].sum() < wanted:
            tokens = np.arange(len(weights))
        tokens = tokens[np.lexsort((tokens, -weights[tokens]))]
        return tokens[: np.searchsorted(weights[tokens].cumsum(), wanted) + 1]
