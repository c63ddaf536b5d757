"""What every NVIDIA GPU that we support asks of a texture."""

LARGEST_EXTENTS = {1: (131072,), 2: (131072, 65536), 3: (16384, 16384, 16384)}
"""In texels, x first, by the number of axes."""
LONGEST_INDEXED_ROW = 1 << 27
"""A row that is only read by index may be longer."""
START_ALIGNMENT, ROW_ALIGNMENT = 512, 32
