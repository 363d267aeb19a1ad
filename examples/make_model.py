"""Writes shapes.onnx, a small convolutional classifier, and a picture of each class.

usage: make_model.py [FOLDER]

The model needs no training. Its four 3x3 filters each answer to one stroke, and its last layer
says which strokes make which shape.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

SIDE = 16
GRAPH = f"""
<ir_version: 9, opset_import: ["" : 20]>
shapes (float[1, 1, {SIDE}, {SIDE}] image) => (float[1, 4] probabilities) {{
    [strokes] response = Conv <pads = [1, 1, 1, 1]> (image, filters, threshold)
    [relu] found = Relu (response)
    [axes] pixels = Constant <value_ints = [2, 3]> ()
    [pool] features = ReduceMean <keepdims = 0> (found, pixels)
    [classify] scores = Gemm <transB = 1> (features, classes)
    [softmax] probabilities = Softmax (scores)
}}
"""
STROKES_OF = {  # horizontal, vertical, falling, rising
    "dash": [1, 0, 0, 0],
    "bar": [0, 1, 0, 0],
    "plus": [1, 1, 0, 0],
    "cross": [0, 0, 1, 1],
}


def strokes(side: int) -> np.ndarray:
    horizontal, falling = np.zeros((side, side)), np.eye(side)
    horizontal[side // 2] = 1
    return np.array([horizontal, horizontal.T, falling, falling[::-1]], np.float32)


def make_model() -> onnx.ModelProto:
    classes = np.array(list(STROKES_OF.values()))
    weights = {
        "filters": strokes(3)[:, None],
        "threshold": np.full(4, -2),  # all three pixels of a stroke must be lit
        "classes": SIDE**2 * classes / np.linalg.norm(classes, axis=1, keepdims=True),
    }
    model = onnx.parser.parse_model(GRAPH)
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    return model


def main(folder: Path) -> None:
    onnx.save(make_model(), folder / "shapes.onnx")
    for name, drawn in STROKES_OF.items():
        picture = strokes(SIDE)[np.array(drawn, bool)].max(axis=0)
        np.save(folder / f"{name}.npy", picture[None, None])
        rows = ("".join("#" if pixel else "." for pixel in row) for row in picture)
        (folder / f"{name}.txt").write_text("\n".join(rows) + "\n")
    print(f"wrote {folder / 'shapes.onnx'}, whose classes are {', '.join(STROKES_OF)}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
