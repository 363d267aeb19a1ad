"""The sizes past which a model is refused. docs/onnx.md states them."""

MAX_RANK = 32
MAX_ELEMENTS = 2**40  # in one tensor, counting only the dimensions known at compile time
MAX_NESTING = 32  # subgraphs and function calls inside one another
MAX_LOOP_NESTING = 8  # a loop's body may be translated twice, which doubles at each level
MAX_NODES = 1_000_000  # once functions are expanded
MAX_DENSE_BYTES = 2**31 - 1  # of a sparse or uniform tensor, once written out
