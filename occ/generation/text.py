"""From a prompt to tokens, and from those to text."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from occ.errors import OccError
from occ.runtime.model import Model


class Generator:
    def __init__(self, model: Model) -> None:
        settings = model.generation
        if not settings or not settings["tokenizer"]:
            raise OccError(
                "it carries no tokenizer", "compile a language model by its name, folder or .gguf"
            )
        if (name := model.signature.inputs[0].name) != "input_ids":
            raise OccError(f"it takes '{name}', and not text", "examples/whisper.py")
        try:
            import jinja2  # noqa: F401
            import tokenizers
        except ImportError as error:
            raise OccError(f"{error}", "pip install 'opencompiler[generate]'") from None
        self._model, self._settings = model, settings
        self._tokenizer = tokenizers.Tokenizer.from_str(settings["tokenizer"])
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._stream: Any = tokenizers.decoders.DecodeStream

    def encoded(self, prompt: str, system: str | None = None, is_raw: bool = False) -> list[int]:
        template = None if is_raw else self._settings["chat_template"]
        if system is not None and not template:
            raise OccError("a system message needs a chat template")
        if template:
            from occ.generation.chat import rendered

            roles = {"system": system, "user": prompt}
            messages = [
                {"role": k, "content": text} for k, text in roles.items() if text is not None
            ]
            prompt = rendered(template, messages, self._settings["special_tokens"])
        return self._tokenizer.encode(prompt, add_special_tokens=not template).ids

    def tokens(self, prompt: Sequence[int], pick: Callable[[np.ndarray], int]) -> Iterator[int]:
        """Until a stop token, which comes too, or the model's limit."""
        settings, entry = self._settings, None
        with self._model.context() as context:
            if "encode" in self._model.entries:
                context.run({"input_ids": np.array([prompt], np.int64)}, "encode")
                prompt, entry = [settings["start_token"]], "decode"
            length, barred = 0, settings["suppressed_first_tokens"]
            while True:
                logits = context.run({"input_ids": np.array([prompt], np.int64)}, entry)["logits"][
                    0
                ]
                length += len(prompt)
                logits[barred + settings["suppressed_tokens"]] = -np.inf
                yield (token := pick(logits))
                if self.is_stop(token) or length == settings["max_length"]:
                    return
                prompt, barred = [token], []

    def is_stop(self, token: int) -> bool:
        return token in self._settings["stop_tokens"]

    def speller(self, prompt: Sequence[int]) -> Callable[[int], str]:
        """Gives each token's text once it makes whole characters. The prompt sets its spacing."""
        is_continued = "encode" not in self._model.entries
        stream = self._stream(list(prompt[-4:]) * is_continued, skip_special_tokens=True)
        return lambda token: (
            "" if self.is_stop(token) else stream.step(self._tokenizer, token) or ""
        )
