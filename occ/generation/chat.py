"""Renders a chat template. It comes with the model, so it runs in Jinja's sandbox."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.sandbox import ImmutableSandboxedEnvironment

from occ.errors import OccError

_MAX_REPEATED = 1 << 24  # characters or items that one `*` may make
_MAX_EXPONENT = 64


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**"])

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "**":
            is_huge = abs(right) > _MAX_EXPONENT or abs(left) > _MAX_REPEATED
        else:
            a, b = (len(x) if hasattr(x, "__len__") else abs(x) for x in (left, right))
            is_huge = a * b > _MAX_REPEATED and not all(hasattr(x, "real") for x in (left, right))
        if is_huge:
            raise TemplateError(f"a result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


class _GenerationBlocks(Extension):
    """Templates mark the assistant's words with this tag, for training."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def rendered(
    template: str, messages: Sequence[Mapping[str, str]], tokens: Mapping[str, str]
) -> str:
    """The conversation so far, up to where the assistant speaks."""
    extensions = loopcontrols, _GenerationBlocks
    sandbox = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
    sandbox.filters["tojson"] = lambda x, **options: json.dumps(
        x, **{"ensure_ascii": False} | options
    )
    sandbox.globals.update(
        raise_exception=_refuse, strftime_now=lambda x: datetime.now().strftime(x)
    )
    given = {**tokens, "messages": messages, "add_generation_prompt": True, "tools": None}
    try:
        return sandbox.from_string(template).render(given)
    except Exception as error:  # a template can raise any of Python's
        raise OccError(f"its chat template fails: {error}", "--raw") from None
