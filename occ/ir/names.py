"""Symbol names made from a model's own, which may repeat or be any text."""

import re
from collections import Counter

_MAX_LENGTH = 80


class UniqueNames:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def take(self, wanted: str) -> str:
        name = stem = re.sub(r"[^A-Za-z0-9_]+", "_", wanted)[:_MAX_LENGTH] or "_"
        while name in self._taken:
            self._repeats[stem] += 1
            name = f"{stem}_{self._repeats[stem]}"
        self._taken.add(name)
        return name
