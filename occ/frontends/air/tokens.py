"""MLIR's tokens, and a cursor over them."""

import re
from dataclasses import dataclass
from pathlib import Path

from occ.errors import OccError

_TOKEN = re.compile(
    r"""\s+|//.*
      | (?P<string>"(?:[^"\\\n]+|\\.)*+")
      | (?P<value>%[\w$.-]+(?:\#\d+)?)
      | (?P<symbol>@(?:[\w$.]+|"(?:[^"\\\n]+|\\.)*+"))
      | (?P<number>-?\d[\w.]*)
      | (?P<word>[!#^]?[\w$.]+)
      | (?P<mark>->|.)""",
    re.VERBOSE,
)
_GPU_OPERATION = re.compile(r'"?(?:air|gpu)\.[a-z]')
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


@dataclass(frozen=True)
class Token:
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def has_gpu_operations(text: str) -> bool:
    return ("air." in text or "gpu." in text) and any(
        _GPU_OPERATION.match(match[0]) and (match["word"] or text.startswith("(", match.end()))
        for match in _TOKEN.finditer(text)
    )


class Cursor:
    def __init__(self, text: str, path: Path) -> None:
        self.text, self.path, self.position = text, path, 0
        self.tokens = [
            Token(m.lastgroup, m[0], m.start()) for m in _TOKEN.finditer(text) if m.lastgroup
        ]
        self.tokens.append(Token("end", "", len(text)))

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def next(self) -> Token:
        token = self.peek()
        self.position += 1
        return token

    def accept(self, *texts: str) -> bool:
        found = self.peek().text in texts
        self.position += found
        return found

    def expect(self, text: str) -> Token:
        if self.peek().text != text:
            raise self.expected(f"'{text}'")
        return self.next()

    def take(self, description: str, *kinds: str) -> Token:
        if self.peek().kind not in kinds:
            raise self.expected(description)
        return self.next()

    def bracketed(self) -> list[Token]:
        """Takes an opening bracket, and everything up to its partner."""
        tokens = [self.next()]
        pending = [_CLOSERS[tokens[0].text]]
        while pending:
            if (text := self.peek().text) in _CLOSERS:
                pending.append(_CLOSERS[text])
            tokens.append(self.expect(pending.pop()) if text in ("", *")]}>") else self.next())
        return tokens

    def expected(self, description: str) -> OccError:
        found = f"'{self.peek().text[:40]}'" if self.peek().text else "the end of the file"
        return self.error(self.peek(), f"expected {description}, but found {found}")

    def error(self, token: Token, cause: str, hint: str | None = None) -> OccError:
        line = self.text.count("\n", 0, token.start) + 1
        column = token.start - self.text.rfind("\n", 0, token.start)
        return OccError(f"{self.path}:{line}:{column}: {cause}", hint)
