"""`torch.nn`'s layers and functions."""

from functools import cache, partial

import pytest
import torch
import torch.nn.functional as F
from support.torch_batches import Batch, assert_matches, randn
from torch import nn

torch.manual_seed(0)
INPUTS = {
    "rows": randn(3, 8) * 3,
    "others": randn(4, 8)[1:],
    "line": randn(2, 4, 11),
    "image": randn(2, 4, 7, 6),
    "volume": randn(1, 2, 4, 5, 4),
    "text": randn(2, 5, 8),
    "heads": randn(2, 4, 5, 8),
    "fewer_heads": randn(2, 2, 6, 8),
    "grid": randn(2, 3, 3, 2),
    "columns": randn(2, 8, 9),
    "tokens": torch.tensor([[1, 9, 0], [4, 4, 2]]),
    "labels": torch.tensor([7, 0, 2]),
    "offsets": torch.tensor([0, 2, 2]),
    "padding": torch.tensor([[False] * 5, [False] * 3 + [True] * 2]),
    "visible": torch.ones(5, 5, dtype=torch.bool).tril(-1),
}
ACTIVATIONS = [
    *(nn.ReLU(), nn.ReLU6(), nn.LeakyReLU(0.2), nn.PReLU(8), nn.ELU(0.7), nn.SELU(), nn.CELU(0.5)),
    *(nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Sigmoid(), nn.LogSigmoid(), nn.Tanh()),
    *(nn.Hardtanh(-2, 1), nn.Hardsigmoid(), nn.Hardswish(), nn.Hardshrink(), nn.Softshrink()),
    *(nn.Softplus(2, 5), nn.Softsign(), nn.Tanhshrink(), nn.Threshold(0.5, 7), nn.GLU()),
    *(nn.Softmax(0), nn.Softmin(1), nn.LogSoftmax(-1), nn.Dropout(), nn.Identity(), nn.RReLU()),
]
attention = F.scaled_dot_product_attention


def on(*keys, layers):
    return {" ".join(repr(layer).split())[:90]: (layer, *keys) for layer in layers}


def resized(**options):
    return partial(F.interpolate, **options), "image"


GROUPS = {
    "activations": on("rows", layers=ACTIVATIONS),
    "convolutions": {
        **on("line", layers=[nn.Conv1d(4, 3, 3, 2, 1), nn.ConvTranspose1d(4, 2, 3, 2, 1, 1)]),
        **on(
            "image",
            layers=[
                nn.Conv2d(4, 6, (3, 2), (1, 2), (1, 0), (2, 1), groups=2),
                nn.Conv2d(4, 4, 3, padding=1, groups=4, bias=False, padding_mode="reflect"),
                nn.Conv2d(4, 2, (3, 2), padding="same", dilation=(1, 2)),
                nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2),
                nn.Unfold(2, padding=1, stride=2),
            ],
        ),
        **on("volume", layers=[nn.Conv3d(2, 3, 2), nn.ConvTranspose3d(2, 1, 2, 2)]),
        "unbatched": (nn.Conv2d(2, 3, 2), "line"),
        "Fold": (nn.Fold((4, 4), 2), "columns"),
        "Linear": (nn.Linear(8, 5), "text"),
        "Bilinear": (nn.Bilinear(8, 8, 2), "rows", "others"),
    },
    "pools": {
        **on("line", layers=[nn.MaxPool1d(3, 2), nn.AvgPool1d(4, 3, 1), nn.AdaptiveAvgPool1d(4)]),
        **on("volume", layers=[nn.MaxPool3d(2), nn.AvgPool3d(2), nn.AdaptiveAvgPool3d((3, 2, 2))]),
        **on(
            "image",
            layers=[
                nn.MaxPool2d(3, 2, 1, return_indices=True, ceil_mode=True),
                nn.AvgPool2d(3, 2, 1, ceil_mode=True),
                nn.AvgPool2d(2, 2, 1, count_include_pad=False),
                nn.AvgPool2d(3, 1, 1, divisor_override=2),
                nn.AdaptiveAvgPool2d(1),
                nn.AdaptiveAvgPool2d((3, 8)),
                nn.AdaptiveMaxPool2d((4, 3), return_indices=True),
                nn.LPPool2d(2, 2),
            ],
        ),
        "max_unpool2d": (
            lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
            "image",
        ),
    },
    "norms": {
        **on("line", layers=[nn.BatchNorm1d(4), nn.InstanceNorm1d(4), nn.LayerNorm((4, 11))]),
        **on("rows", layers=[nn.LayerNorm(8, elementwise_affine=False), nn.RMSNorm(8)]),
        **on(
            "image",
            layers=[
                nn.BatchNorm2d(4),
                nn.BatchNorm2d(4, affine=False, track_running_stats=False),
                nn.InstanceNorm2d(4, affine=True),
                nn.GroupNorm(2, 4),
                nn.LocalResponseNorm(3, 0.1),
            ],
        ),
        "BatchNorm3d": (nn.BatchNorm3d(2), "volume"),
        "normalize": (F.normalize, "text"),
        "weight_norm": (nn.utils.parametrizations.weight_norm(nn.Linear(8, 3)), "rows"),
    },
    "resampling": {
        **on(
            "image",
            layers=[
                *(nn.ZeroPad2d((1, -1, 0, 2)), nn.ConstantPad2d(1, 2.5), nn.ReflectionPad2d(2)),
                *(nn.ReplicationPad2d((0, 3, 1, 0)), nn.CircularPad2d(1), nn.PixelShuffle(2)),
                *(nn.ChannelShuffle(2), nn.Flatten(), nn.Unflatten(1, (2, -1))),
            ],
        ),
        "PixelUnshuffle": (nn.PixelUnshuffle(2), "fewer_heads"),
        "nearest twice": resized(scale_factor=2),
        "nearest": resized(size=(10, 4)),
        "nearest-exact": resized(scale_factor=1.7, mode="nearest-exact"),
        "bilinear": resized(scale_factor=1.5, mode="bilinear"),
        "bilinear corners": resized(size=(3, 9), mode="bilinear", align_corners=True),
        "bicubic": resized(size=(9, 4), mode="bicubic"),
        "antialiased": resized(size=(3, 4), mode="bilinear", antialias=True),
        "linear": (nn.Upsample(5, mode="linear"), "line"),
        "grid_sample": (partial(F.grid_sample, align_corners=False), "image", "grid"),
    },
    "sequences": {
        **on(
            "text",
            layers=[
                nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True),
                nn.GRU(8, 4),
                nn.RNN(8, 4, nonlinearity="relu", bias=False),
            ],
        ),
        **on("rows", layers=[nn.LSTMCell(8, 3), nn.GRUCell(8, 3)]),
        "Embedding": (nn.Embedding(10, 4), "tokens"),
        "EmbeddingBag": (nn.EmbeddingBag(10, 4, padding_idx=4), "tokens"),
        "EmbeddingBag max": (nn.EmbeddingBag(10, 4, mode="max"), "labels", "offsets"),
        "one_hot": (partial(F.one_hot, num_classes=10), "tokens"),
    },
    "attention": {
        "MultiheadAttention": (
            nn.MultiheadAttention(8, 2, batch_first=True),
            *("text", "text", "text", "padding"),
        ),
        "TransformerEncoderLayer": (nn.TransformerEncoderLayer(8, 2, 16), "text"),
        "TransformerDecoderLayer": (nn.TransformerDecoderLayer(8, 2, 16), "text", "text"),
        "a row that sees nothing": (attention, "heads", "heads", "heads", "visible"),
        "causal and grouped": (
            partial(attention, is_causal=True, enable_gqa=True, scale=0.2),
            *("heads", "fewer_heads", "fewer_heads"),
        ),
        "no heads": (attention, "text", "text", "text"),
    },
    "losses": {
        **on(
            "rows",
            "others",
            layers=[
                *(nn.MSELoss(), nn.L1Loss(), nn.SmoothL1Loss(), nn.BCEWithLogitsLoss()),
                *(nn.CosineSimilarity(), nn.PairwiseDistance()),
            ],
        ),
        "CrossEntropyLoss": (nn.CrossEntropyLoss(ignore_index=0), "rows", "labels"),
    },
}


@cache
def results(group):
    return Batch(GROUPS[group]).results(INPUTS)


@pytest.mark.parametrize("group, case", [(g, case) for g in GROUPS for case in GROUPS[g]])
def test_it_matches_pytorch(group, case):
    assert_matches(*results(group)[case])
