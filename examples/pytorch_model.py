"""Compiles a small PyTorch classifier in memory, as a library, and through torch.compile."""

import sys

import numpy as np
import torch
from torch import nn

import occ


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 16, 3, 2), nn.BatchNorm2d(16), nn.ReLU())
        self.head = nn.Linear(16, 10)

    def forward(self, images):
        logits = self.head(self.features(images).mean((2, 3)))
        return {"label": logits.argmax(-1), "probabilities": logits.softmax(-1)}


torch.manual_seed(0)
net, images = Classifier().eval(), torch.randn(4, 3, 32, 32)
with torch.no_grad():
    wanted = net(images[:3])

# A name in a shape leaves that dimension open.
shapes = {"images": ("batch", 3, 32, 32)}
found = occ.compile(net, images, shapes=shapes)(images[:3])
np.testing.assert_allclose(found["probabilities"], wanted["probabilities"], atol=1e-5)
print("labels:", found["label"], "and from PyTorch:", wanted["label"].numpy())

library = sys.argv[1] if len(sys.argv) > 1 else "classifier.so"
occ.CPUCompiler().compile(net, library, images, shapes=shapes)
print("from", library, occ.load(library).run({"images": images})["label"])

print("from torch.compile:", torch.compile(net, backend="occ")(images)["label"].numpy())
