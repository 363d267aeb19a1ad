"""What the Neural Engine of an M1 takes. Later ones take at least as much."""

MAX_RANK = 5
MAX_WIDTH = 16_384  # of a tensor's last two axes
MAX_CHANNELS = 65_536  # of the others
MAX_KERNEL = 13  # of a window, along each axis
LARGEST = 65_504.0  # of its numbers, which are float16
SMALLEST = 2.0**-24
