"""Exports the models that the benchmarks run: NAME.onnx, and its inputs as NAME.npz.

The reference models are those that occ was tuned on. The others are narrow forms of those, or
have random weights.
"""

import argparse
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

from benchmarks import harness
from benchmarks.engines import Arrays

Inputs = Callable[[np.random.Generator], Arrays]


def signal(name: str, *shape: int) -> Inputs:
    return lambda random: {name: random.standard_normal((1, *shape), np.float32)}


def picture(side: int = 224) -> Inputs:
    return signal("pixel_values", 3, side, side)


def words(count: int) -> Inputs:
    return lambda random: {"input_ids": random.integers(999, 30000, (1, count))}


def padded_sentence(random: np.random.Generator) -> Arrays:
    first_segment = np.zeros((1, 128), np.int64)
    mask = np.pad(np.ones((1, 120), np.int64), ((0, 0), (0, 8)))
    return words(128)(random) | {"attention_mask": mask, "token_type_ids": first_segment}


@dataclass(frozen=True)
class Published:
    """An ONNX file on the Hugging Face hub."""

    repository: str
    file: str
    inputs: Inputs

    def write(self, path: Path, _: Arrays) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(self.repository, self.file), path)


@dataclass(frozen=True)
class Exported:
    """A class of `transformers`, with the weights of a hub repository or else random ones."""

    architecture: str
    inputs: Inputs
    repository: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    part: str | None = None

    def write(self, path: Path, inputs: Arrays) -> None:
        import torch
        import transformers

        torch.manual_seed(0)
        tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
        kind = getattr(transformers, self.architecture)
        if self.repository:
            model = kind.from_pretrained(self.repository)
        else:
            model = kind(kind.config_class(**self.settings))
            # With batch norm's initial scales and statistics, the signal can die out to subnormals.
            for layer in model.modules():
                if isinstance(layer, torch.nn.BatchNorm2d):
                    layer.reset_parameters()
            (example,) = tensors.values()
            noise = [torch.randn(4, *example.shape[1:])] if example.is_floating_point() else []
            torch.optim.swa_utils.update_bn(noise, model)
        model.config.use_cache = False
        model = attrgetter(self.part)(model) if self.part else model
        torch.onnx.export(
            model.eval(), (), path, kwargs=tensors, external_data=False, verbose=False
        )


@dataclass(frozen=True)
class Narrowed:
    """A reference model, in a narrow form that ONNX Runtime's tools make."""

    name: str
    form: Literal["qdq", "int4", "fp16"]

    @property
    def inputs(self) -> Inputs:
        return REFERENCE[self.name].inputs

    def write(self, path: Path, inputs: Arrays) -> None:
        import onnx
        from onnxruntime import quantization
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
        from onnxruntime.transformers import float16

        REFERENCE[self.name].write(path, inputs)
        if self.form == "qdq":
            samples = (self.inputs(np.random.default_rng(seed)) for seed in range(4))
            quantization.quantize_static(
                path,
                path,
                SimpleNamespace(get_next=partial(next, samples, None)),
                per_channel=True,
                reduce_range=True,  # or ONNX Runtime saturates where there is no VNNI
                activation_type=quantization.QuantType.QUInt8,
            )
        elif self.form == "int4":
            blocks = MatMulNBitsQuantizer(
                onnx.load(path), block_size=32, is_symmetric=True, accuracy_level=4
            )
            blocks.process()
            onnx.save(blocks.model.model, path)
        else:
            onnx.save(float16.convert_float_to_float16(onnx.load(path), keep_io_types=True), path)


_MINILM, _CLASSES = "Xenova/all-MiniLM-L6-v2", {"num_labels": 1000}
_B0 = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "image_size": 224, "hidden_dim": 1280}
_PLAIN_ATTENTION = {
    "attn_implementation": "eager"
}  # for those whose fused attention fails to export
_SMALL_DECODER = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 12,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}
Recipe = Published | Exported | Narrowed

REFERENCE: dict[str, Recipe] = {
    "resnet50": Exported("ResNetForImageClassification", picture(), "microsoft/resnet-50"),
    "mobilenetv2": Exported("MobileNetV2ForImageClassification", picture(), settings=_CLASSES),
    "minilm": Published(_MINILM, "onnx/model.onnx", padded_sentence),
    "minilm_int8": Published(_MINILM, "onnx/model_quantized.onnx", padded_sentence),
    "vit": Exported("ViTForImageClassification", picture(), "google/vit-base-patch16-224"),
    "distilgpt2": Exported("GPT2LMHeadModel", words(64), "distilbert/distilgpt2"),
    "whisper_encoder": Exported(
        "WhisperModel", signal("input_features", 80, 3000), "openai/whisper-tiny", part="encoder"
    ),
}
OTHERS: dict[str, Recipe] = {
    "resnet50_qdq_int8": Narrowed("resnet50", "qdq"),
    "mobilenetv2_qdq_int8": Narrowed("mobilenetv2", "qdq"),
    "minilm_int4": Narrowed("minilm", "int4"),
    "resnet50_fp16": Narrowed("resnet50", "fp16"),
    "convnext": Exported("ConvNextForImageClassification", picture(), settings=_CLASSES),
    "llama": Exported("LlamaForCausalLM", words(64), settings=_SMALL_DECODER),
    "swin": Exported("SwinForImageClassification", picture(), None, _CLASSES | _PLAIN_ATTENTION),
    "regnet": Exported("RegNetForImageClassification", picture(), settings=_CLASSES),
    "t5_encoder": Exported("T5EncoderModel", words(128), settings=_PLAIN_ATTENTION),
    "wav2vec2": Exported("Wav2Vec2ForCTC", signal("input_values", 32000)),
    "efficientnet": Exported("EfficientNetForImageClassification", picture(), None, _B0 | _CLASSES),
    "segformer": Exported("SegformerForSemanticSegmentation", picture(512)),
    "distilbert": Exported("DistilBertModel", words(256)),
    "mobilevit": Exported("MobileViTForImageClassification", picture(256), settings=_CLASSES),
    "resnet18": Exported(
        "ResNetForImageClassification",
        picture(),
        settings={"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]},
    ),
    "albert": Exported(
        "AlbertModel",
        words(128),
        settings={"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072},
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"others: {' '.join(OTHERS)}")
    harness.add_models(parser, list(REFERENCE))
    options, recipes = parser.parse_args(), REFERENCE | OTHERS
    if unknown := [name for name in options.names if name not in recipes]:
        parser.error(f"no model is called {unknown[0]}; there are {', '.join(recipes)}")
    options.models.mkdir(parents=True, exist_ok=True)
    table = harness.Table("model", "MB")
    for name in options.names:
        model, saved_inputs = options.models / f"{name}.onnx", options.models / f"{name}.npz"
        if not (model.exists() and saved_inputs.exists()):
            inputs = recipes[name].inputs(np.random.default_rng(0))
            recipes[name].write(model, inputs)
            np.savez(saved_inputs, allow_pickle=False, **inputs)  # last, as the mark of success
        table.add(name, harness.megabytes(model.stat().st_size))


if __name__ == "__main__":
    main()
