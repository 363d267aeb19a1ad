"""Each kernel's kind, tile, blocks and instruction, and the cost model that picks them."""
