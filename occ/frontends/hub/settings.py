"""What a library carries so that text can be generated from it alone."""

import json
from typing import Any

import numpy as np

from occ.abi.metadata import GENERATION_VERSION
from occ.ir.program import GENERATION
from occ.ir.weights import Weight


def generation_settings(model: Any, tokenizer: Any | None, limit: int | None) -> Weight:
    config = model.generation_config
    stops = [config.eos_token_id, getattr(tokenizer, "eos_token_id", None)]
    backend = getattr(tokenizer, "backend_tokenizer", None)
    template = getattr(tokenizer, "chat_template", None)
    fields = {
        "version": GENERATION_VERSION,
        "max_length": limit,
        "start_token": config.decoder_start_token_id if model.config.is_encoder_decoder else None,
        "stop_tokens": sorted({int(x) for ids in stops if ids is not None for x in np.ravel(ids)}),
        "suppressed_tokens": list(config.suppress_tokens or ()),
        "suppressed_first_tokens": list(config.begin_suppress_tokens or ()),
        "special_tokens": {
            k: str(x) for k, x in getattr(tokenizer, "special_tokens_map", {}).items()
        },
        "chat_template": template.get("default") if isinstance(template, dict) else template,
        # As text, so that a reader parses it only once.
        "tokenizer": backend.to_str() if backend else None,
    }
    return Weight.of(GENERATION, np.frombuffer(json.dumps(fields).encode(), np.uint8))
