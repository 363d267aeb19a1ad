"""The thresholds of the cost model. They change how fast a model runs, and never what it computes.

What differs from one machine to the next is in `occ/targets/cpus.toml`.
"""

# Fusion. A cost is in vector instructions, as `occ.ir.patterns.cost` counts them.
MAX_VIEW_SIZE = 40  # subscripts that have grown past this are better worked out once, in a copy
MAX_GENERATED_COST = 3  # of a map that reads nothing, to be computed wherever it is used
MAX_REPEATED_COST = 1  # of a map that is computed again by each of several users
MIN_NORMALIZED_REUSE = 8  # rows of attention's weights for each value, to repay scaling it
MAX_FUSED_STAGES = 16
MIN_FUSED_ROWS = 4
TILES_PER_FUSED_BLOCK = 8  # how many register tiles of rows fused contractions take at a time

# Layouts.
LONG_ROW = 48  # elements that are enough to fill vectors, whatever lies across them
MIN_CHANNELS = 16  # with fewer, it does not pay to transpose, to fold a padding or to use Winograd
MIN_SPREAD_REUSE = 8  # reads of each element of a small operand, to repay repeating it in lanes
MIN_PACKED_REUSE_CONTIGUOUS = 24  # reads of each element of a computed operand, to repay packing
MIN_PACKED_REUSE_STRIDED = 3
MAX_UNPACKED_ROWS = 4  # of a symbolic number, each of which then reads the whole operand
MIN_DOT_DEPTH = 8
MAX_PAIRING_GROWTH = 1 / 6  # of a sum's steps, for pmaddubsw's sake: the weights grow as much

# Splitting a reduction into partial ones.
MIN_SPLIT_STEPS = 1 << 15
MIN_PART = 256
PART_SIZES = range(4096, MIN_PART - 1, -1)  # best first
PART_COUNTS = range(128, 7, -1)
ENOUGH_RESULTS = 4  # to keep the threads busy with no split
ENOUGH_COLUMNS = 1024
MAX_SPLIT_RUN = 32  # elements of the reduction that may lie between two results

# Winograd's algorithm.
MIN_WINOGRAD_GAIN = 1.15
TYPICAL_IMAGE_SIDE = 256  # stands for a symbolic one

# Contractions.
MAX_TILE_VECTORS = 8
MAX_UNROLL = 4
FMAS_PER_ITERATION = 48  # hides the loop's own instructions
MAX_UNROLLED_DEPTH = 8
MAX_INLINE_TAIL_COST = 10
DEEP_SUM = 256  # terms after which a loop over the tail costs next to nothing
MAX_UNSLICED_DEPTH = 1024
MIN_TILES_PER_PANEL = 16  # repays the fetch of a panel even if the rows then outgrow the cache
MIN_TILES_PER_DECODING = 40  # likewise, where the panel is decoded too
MIN_MATRIX_ROWS = 7  # of AMX's 16, to beat a dot product
BLOCK_TILE_VECTORS = 2
UNROLLED_BLOCK = 32  # terms of a block product in each iteration
MIN_DECODED_TILES = 3  # that share a panel, to repay decoding it in advance
MAX_REPEATED_DECODING = 2  # the cost at which each tile may as well decode for itself

# Other reductions.
ROW_ACCUMULATORS = 4  # hides the latency of the combining instruction
ROWS_TOGETHER = 4  # of a product, which then share the loads of one operand
MIN_ROWS_TO_GROUP = 16
MAX_UNROLLED_TAPS = 7
ENOUGH_WINDOW_TASKS = 12
MAX_SEPARATED_LINES = 16  # of a window, each of which gets code of its own
MIN_SEPARATED_ROW = 4

# Maps.
MAX_PARTS = 16
MIN_VECTOR_ROW = 16  # elements; a shorter row is joined to its neighbours, or transposed
MIN_MASKED_RUN = 4  # fewer elements are quicker one by one
SQUARES_IN_A_RUN = 16  # of a transpose, for each item of a task
MAX_SHUFFLED_STRIDE = 8  # up to which lanes are picked out of whole vectors, and not gathered
MIN_PREFETCHED_SIZE = 1 << 16  # elements of a transpose; a smaller one stays in the cache
MIN_SIEVED_RUN = 64  # steps of a conditional store, to be worth testing a vector at a time
MIN_UPDATE_RUN = 8  # contiguous stores of a scatter, to be worth a vector
