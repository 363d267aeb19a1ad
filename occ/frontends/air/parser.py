"""Parses AIR's operations, and respells them so that MLIR can parse the file without the dialect.

    air.herd @h tile (%x) in (%n=%c) args(%a=%v) : T { BODY }

becomes an unregistered operation around a function, which gives the body what the real operation
does: a scope for affine symbols, and checked dominance. Its names get a prefix, so that it cannot
see those outside.

    "air.herd"(%c, %v) ({ func.func @h(%x: index, %n: index, %a: T) { BODY return } }, {})

The second, empty region is what lets MLIR look for symbols outside an operation it does not know.

Program order satisfies every token. So a token becomes a constant, lists of them are dropped, and
an air.execute is an scf.execute_region.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from occ.codegen.gpu.air import CHANNEL, DMA, HIERARCHY, TRANSFERS
from occ.frontends.air.tokens import Cursor, Token
from occ.frontends.common.parsing import MAX_NESTING

Item = TypeVar("Item")
Piece = str | Token

_AIR_NAME = re.compile(r'["!#]?(air\.[\w.]+)')
_EXECUTE, _WAIT, _TOKEN = "air.execute", "air.wait_all", "!air.async.token"
_OPERATIONS = (*HIERARCHY, DMA, _EXECUTE, _WAIT, CHANNEL, *TRANSFERS)
_SUPPORTED = f"occ reads {', '.join(_OPERATIONS)} and their terminators"
_MAX_RESULT_TOKENS = 256
_NEW_TOKEN = " = arith.constant true "
_ORDERINGS = ("dependency", "affinity", "concurrency")
_PLACEMENTS = ("x_loc", "y_loc", "x_size", "y_size", "link_with")
_DMA_EXTENSIONS = ("pad_before", "pad_after", "src_rank", "dst_rank")


@dataclass
class Respelt:
    """The new text, in pieces that each know where in the file they came from."""

    pieces: list[str] = field(default_factory=list)
    starts: list[int] = field(default_factory=lambda: [0])
    origins: list[tuple[int, bool]] = field(default_factory=list)  # and whether it is a copy

    def add(self, text: str, origin: int, is_copy: bool) -> None:
        self.pieces.append(text)
        self.starts.append(self.starts[-1] + len(text))
        self.origins.append((origin, is_copy))

    def origin(self, offset: int) -> int:
        piece = min(bisect_right(self.starts, offset), len(self.pieces)) - 1
        origin, is_copy = self.origins[piece]
        return origin + is_copy * (offset - self.starts[piece])


def as_written(message: str) -> str:
    return re.sub(r"%air\d+\$", "%", message)


def respell(text: str, path: Path) -> Respelt:
    return _Parser(text, path).parse()


class _Parser(Cursor):
    def parse(self) -> Respelt:
        self.output, self.copied = Respelt(), 0
        # For each open bracket: if it opens an AIR body, the operation and what is to close it.
        self.open: list[tuple[Token, list[Piece]] | None] = []
        while (token := self.peek()).kind != "end":
            start, results = self.position, self._results()
            if self.peek().text in _OPERATIONS and self._is_operation():
                self._replace(token, self._operation(results))
            else:
                self.position = start + 1
                self._other(token)
            if len(self.open) > MAX_NESTING:
                raise self.error(token, f"brackets are nested more than {MAX_NESTING} deep")
        if unclosed := next(filter(None, reversed(self.open)), None):
            raise self.error(unclosed[0], f"the body of this {unclosed[0].text} is never closed")
        self.output.add(self.text[self.copied :], self.copied, True)
        return self.output

    def _results(self) -> list[Token]:
        """Takes `%a, %b:2 =`, if that is what comes next."""
        start = self.position
        while self.peek().kind == "value" and self.position < start + _MAX_RESULT_TOKENS:
            self.position += 3 if self.peek(1).text == ":" else 1
            if self.accept("="):
                return self.tokens[start : self.position - 1]
            if not self.accept(","):
                break
        self.position = start
        return []

    def _is_operation(self) -> bool:
        """As opposed to the name of an attribute."""
        before, after = self.peek(-1).text, self.peek(1).text
        return not (after == "=" or (before in ("{", ",") and after in (",", "}")))

    def _operation(self, results: list[Token]) -> list[Piece]:
        names: list[Piece] = [self._scoped(x) if x.kind == "value" else x for x in results]
        if (name := self.peek().text) == _EXECUTE:
            return [*names, " = " * bool(names), *self._execute()]
        token = [*names, _NEW_TOKEN] if names else []
        if name in HIERARCHY:
            return token + self._hierarchy()
        if name == CHANNEL:
            return self._channel()
        if name != _WAIT:
            return token + (self._dma() if name == DMA else self._transfer())
        self.next()
        self._synchrony()
        self._attributes()
        if self.accept("loc"):
            self.bracketed()
        return token

    def _execute(self) -> list[Piece]:
        op, types = self.next(), list[list[Piece]]([["i1"]])
        self._synchrony()
        if self.accept("->"):
            types += self._list("()", self._type) if self.peek().text == "(" else [self._type()]
        self.expect("{")
        self.open.append((op, [f" scf.yield %air${op.start} : i1 }}"]))
        return ["scf.execute_region -> (", *_joined(types), f") {{ %air${op.start}{_NEW_TOKEN}"]

    def _end_execute(self, op: Token) -> list[Piece]:
        values: list[list[Piece]] = [[f"%air${op.start}"]]
        while self.peek().kind == "value" or (len(values) > 1 and self.accept(",")):
            values.append([self._scoped(self._value())])
        types: list[list[Piece]] = [["i1"]]
        while len(types) < len(values):
            self.expect(":" if len(types) == 1 else ",")
            types.append(self._type())
        self.open[-1] = op, ["}"]
        return ["scf.yield ", *_joined(values), " : ", *_joined(types)]

    def _channel(self) -> list[Piece]:
        self.next()
        name = self.take("the channel's name", "symbol")
        sizes = (
            self._list("[]", lambda: [self.take("a size", "number")])
            if self.peek().text == "["
            else []
        )
        options = self._attributes()
        text = self.text[options[0].start : options[-1].end] if options else "{}"
        attributes = [
            "sizes = array<i64",
            ": " * bool(sizes),
            *_joined(sizes),
            f">, options = {text}",
        ]
        return [f'"{CHANNEL}"() {{channel = ', name, ", ", *attributes, "} : () -> ()"]

    def _transfer(self) -> list[Piece]:
        op = self.next()
        self._synchrony()
        name, indices = self.take("the channel's name", "symbol"), self._list("[]", self._index)
        self.expect("(")
        groups = [*self._side(), indices]
        self.expect(")")
        return self._copy(op, groups, ["channel = ", name, ", "])

    def _attributes(self) -> list[Token]:
        return self.bracketed() if self.peek().text == "{" else []

    def _other(self, token: Token) -> None:
        body = self.open[-1] if self.open else None
        if token.kind == "value":
            self._replace(token, [self._scoped(token)])
        elif token.text in ("(", "[", "{"):
            self.open.append(None)
        elif token.text in (")", "]", "}") and self.open:
            if body and token.text != "}":
                raise self.error(token, f"unexpected '{token.text}' in the body of {body[0].text}")
            self.open.pop()
            if body:
                self._replace(token, body[1])
        elif token.text == _TOKEN:
            self._replace(token, ["i1"])
        elif token.text.endswith("_terminator") and token.text.removesuffix("_terminator") in (
            *HIERARCHY,
            _EXECUTE,
        ):
            if not body or token.text != f"{body[0].text}_terminator":
                owner = token.text.removesuffix("_terminator")
                raise self.error(token, f"{token.text} can only end the body of an {owner}")
            pieces = self._end_execute(body[0]) if body[0].text == _EXECUTE else []
            if self.accept("loc") and self.peek().text == "(":
                self.bracketed()
            if self.peek().text != "}":
                raise self.expected(f"'}}' after {token.text}")
            self._replace(token, pieces)
        elif (name := _AIR_NAME.match(token.text)) and self._is_used_as_air(token):
            generic = "the generic form of " * (token.kind == "string")
            raise self.error(token, f"{generic}{name[1]} is not supported: {_SUPPORTED}")

    def _scoped(self, value: Token, deeper: int = 0) -> Token:
        depth = sum(x[0].text != _EXECUTE for x in self.open if x) + deeper
        return replace(value, text=f"%air{depth}${value.text[1:]}") if depth else value

    def _is_used_as_air(self, token: Token) -> bool:
        """As opposed to the text of a string, or the name of an attribute."""
        if token.kind == "string":
            return self.peek().text == "("
        before, after = self.peek(-2).text, self.peek().text
        return token.text[0] in "!#" or not (after == "=" or (before in "{," and after in ",}"))

    def _hierarchy(self) -> list[Piece]:
        op = self.next()
        self._check_nesting(op)
        self._synchrony()
        name: Piece = self.next() if self.peek().kind == "symbol" else "@_"
        self._synchrony()
        ids: list[Token] = []
        sizes: list[tuple[Token, Token]] = []
        if self.accept("tile", "unroll") or self.peek().text == "(" or op.text == "air.herd":
            ids = self._list("()", self._value)
            keyword = self.expect("in")
            sizes = self._list("()", self._binding)
            if len(ids) != len(sizes):
                raise self.error(keyword, f"{len(ids)} indices, but {len(sizes)} sizes")
        arguments, types = self._arguments()
        self._annotations()
        self.expect("{")

        bindings = [*sizes, *arguments]
        index: list[Piece] = ["index"]
        types = [index] * len(sizes) + types
        names = [self._scoped(x, 1) for x in (*ids, *(inner for inner, _ in bindings))]
        parameters = [_typed(*each) for each in zip(names, [index] * len(ids) + types)]
        operands = _joined([[self._scoped(outer)] for _, outer in bindings])
        self.open.append((op, [" func.return } }, {}) : (", *_joined(types), ") -> ()"]))
        function = [") ({ func.func ", name, "(", *_joined(parameters), ") {"]
        return [f'"{op.text}"(', *operands, *function]

    def _check_nesting(self, op: Token) -> None:
        for outer, _ in filter(None, self.open):
            if outer.text == "air.herd" or (op.text == "air.launch" and outer.text != _EXECUTE):
                raise self.error(op, f"an {op.text} cannot be inside an {outer.text}")

    def _synchrony(self) -> None:
        self.accept("async", "sync")
        if self.peek().text == "[" and self.peek(1).kind != "word":
            self._list("[]", self._value)

    def _arguments(self) -> tuple[list[tuple[Token, Token]], list[list[Piece]]]:
        arguments = self._list("()", self._binding) if self.accept("args") else []
        if not arguments:
            self.accept(":")
            return [], []
        colon, types = self.expect(":"), [self._type()]
        while self.accept(","):
            types.append(self._type())
        if len(types) != len(arguments):
            raise self.error(colon, f"{len(arguments)} arguments, but {len(types)} types")
        return arguments, types

    def _annotations(self) -> None:
        """Placement means nothing on a GPU, and program order satisfies all but concurrency."""
        while self.peek().text in ("[", "attributes", *_ORDERINGS, *_PLACEMENTS):
            if self.accept("attributes"):
                if self.peek().text != "{":
                    raise self.expected("'{'")
                self.bracketed()
                continue
            is_bracketed = self.accept("[")
            key = self.take("a list of tokens or a placement", "word")
            if key.text == "concurrency" or key.text not in (*_ORDERINGS, *_PLACEMENTS):
                raise self.error(key, f"'{key.text}' is not supported")
            self.expect("=")
            if key.text in _ORDERINGS:
                self._list("[]", self._value)
            else:
                self.take("a number or a string", "number", "string")
            if is_bracketed:
                self.expect("]")

    def _dma(self) -> list[Piece]:
        op = self.next()
        self._synchrony()
        self.expect("(")
        target = self._side()
        self.expect(",")
        groups = [*target, *self._side()]
        self.expect(")")
        return self._copy(op, groups, [])

    def _copy(self, op: Token, groups: list[list[Token]], attributes: list[Piece]) -> list[Piece]:
        """Each side has four groups of operands, and its memref is the first."""
        for token in self._attributes():
            if token.text in _DMA_EXTENSIONS:
                raise self.error(token, f"'{token.text}' on {op.text} is not supported")
        colon = self.expect(":")
        if len(memrefs := self._list("()", self._type)) != len(groups) // 4:
            wanted = (
                "types of the destination and of the source" if op.text == DMA else "memref's type"
            )
            raise self.error(colon, f"expected the {wanted}")

        constants: list[Piece] = []
        operands: list[list[Piece]] = []
        types: list[list[Piece]] = []
        for position, group in enumerate(groups):
            for token in group:
                name: Piece = self._scoped(token)
                if token.kind == "number":
                    name = f"%air${token.start}"
                    constants += [f"{name} = arith.constant ", token, " : index "]
                operands.append([name])
                is_memref = position in range(0, 4 * len(memrefs), 4)
                types.append(memrefs[position // 4] if is_memref else ["index"])
        counts = ", ".join(str(len(group)) for group in groups)
        signature = [
            ") {",
            *attributes,
            f"groups = array<i32: {counts}>}} : (",
            *_joined(types),
            ") -> ()",
        ]
        return [*constants, f'"{op.text}"(', *_joined(operands), *signature]

    def _side(self) -> list[list[Token]]:
        """The memref, and its offsets, sizes and strides."""
        return [[self._value()], *(self._list("[]", self._index) for _ in range(3))]

    def _index(self) -> Token:
        is_integer = re.fullmatch(r"-?\d+", self.peek().text)
        return self.next() if is_integer else self.take("a value or an integer", "value")

    def _list(self, brackets: str, item: Callable[[], Item]) -> list[Item]:
        self.expect(brackets[0])
        items: list[Item] = []
        while not self.accept(brackets[1]):
            if items and not self.accept(","):
                raise self.expected(f"',' or '{brackets[1]}'")
            items.append(item())
        return items

    def _value(self) -> Token:
        return self.take("a value such as %x", "value")

    def _binding(self) -> tuple[Token, Token]:
        inner = self._value()
        self.expect("=")
        return inner, self._value()

    def _type(self) -> list[Piece]:
        first = self.take("a type", "word")
        if first.text == _TOKEN:
            return ["i1"]
        tokens = [first, *(self.bracketed() if self.peek().text == "<" else ())]
        for token in tokens:
            if name := _AIR_NAME.match(token.text):
                raise self.error(token, f"{name[1]} is not supported: {_SUPPORTED}")
        return [Token("type", self.text[first.start : tokens[-1].end], first.start)]

    def _replace(self, first: Token, pieces: Sequence[Piece]) -> None:
        """Writes `pieces` in place of the tokens from `first` to the one just taken."""
        self.output.add(self.text[self.copied : first.start], self.copied, True)
        for piece in pieces:
            if isinstance(piece, Token):
                self.output.add(piece.text, piece.start, piece.kind != "value")
            else:
                self.output.add(piece, first.start, False)
        self.copied = self.peek(-1).end


def _typed(name: Token, type_: Sequence[Piece]) -> list[Piece]:
    return [name, ": ", *type_]


def _joined(items: Sequence[Sequence[Piece]]) -> list[Piece]:
    return [piece for item in items for piece in (", ", *item)][1:]
