"""The built-in puzzles, from easy to hard.

Each has one block shape, so that grading compiles a kernel only twice. Its first size is small enough to draw, and
its budget is for the last.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hpc_magic.course.puzzle import Puzzle

_LENGTHS = {"n": [100, 1, 64, 65, 256, 1000]}
_LONG_LENGTHS = {"n": [200, 1, 127, 128, 129, 1000]}
_IMAGES = {"rows": [6, 1, 16, 35, 3, 45], "cols": [19, 1, 16, 2, 50, 61]}
_TRANSPOSED = {"rows": [6, 1, 32, 33, 70, 64], "cols": [19, 1, 32, 65, 3, 96]}
_PRODUCTS = {"rows": [5, 1, 16, 17, 33, 48], "inner": [7, 1, 16, 35, 3, 64], "cols": [9, 1, 16, 2, 18, 32]}


def _numbers(rng: np.random.Generator, *shape: int) -> Any:
    """Odd eighths: never zero, so that each one matters, and their sums and products are exact in any order."""
    return (2 * rng.integers(-32, 32, shape) + 1) / 8


def _integers(rng: np.random.Generator, n: int) -> Any:
    return rng.integers(1, 50, n) * rng.choice([-1, 1], n)


def _in_blocks(x: NDArray[Any], length: int) -> NDArray[Any]:
    return np.pad(x, (0, -len(x) % length)).reshape(-1, length)


def _planted_maxima(rng: np.random.Generator, rows: int, cols: int) -> Any:
    """Negative rows. The largest moves one column to the left each row, so that no column can be skipped."""
    matrix = _numbers(rng, rows, cols) - 40
    matrix[np.arange(rows), (-1 - np.arange(rows)) % cols] += 20
    return matrix


def _signs_mixed(rng: np.random.Generator, n: int) -> Any:
    """Both ends are kept and their neighbours are not, so that a slip at an end or with zero always shows."""
    x = _integers(rng, n)
    x[1::7] = 0
    x[[0, -1]] = rng.integers(1, 50, 2)
    return x


def _vector(rng: np.random.Generator, n: int) -> dict[str, Any]:
    return {"x": _numbers(rng, n)}


def _matrix(rng: np.random.Generator, rows: int, cols: int) -> dict[str, Any]:
    return {"x": _numbers(rng, rows, cols)}


def _factors(rng: np.random.Generator, rows: int, inner: int, cols: int) -> dict[str, Any]:
    return {"a": _numbers(rng, rows, inner), "b": _numbers(rng, inner, cols)}


PUZZLES = (
    Puzzle(
        "map",
        """Turn 32 temperatures into Fahrenheit: `out[i]` is `celsius[i]` times 1.8, plus 32. There is one block,
        with one thread for each temperature.""",
        topic="one thread for each element",
        kernel="fahrenheit(const float* celsius, float* out)",
        sizes={"n": [32]},
        inputs=lambda rng, n: {"celsius": 4 * _numbers(rng, n)},
        expect=lambda celsius: {"out": celsius * 1.8 + 32},
        block=32,
        budget={"accesses": 4},
        hint="You need no loop. Every thread runs the same code, and its index tells it which element is its own.",
    ),
    Puzzle(
        "zip",
        """Set `out[i]` halfway between `a[i]` and `b[i]`. There is one thread for each element, but now in several
        blocks, all of them full.""",
        topic="more than one block",
        kernel="midpoints(const float* a, const float* b, float* out)",
        sizes={"n": [96, 32, 640]},
        inputs=lambda rng, n: {"a": _numbers(rng, n), "b": _numbers(rng, n)},
        expect=lambda a, b: {"out": (a + b) / 2},
        block=32,
        budget={"accesses": 6},
        hint="A thread's index starts at 0 again in each block. Add the number of threads in the blocks before it.",
    ),
    Puzzle(
        "guard",
        """Multiply each of the `n` elements of `x` by `factor`, into `out`. Threads come in whole blocks, so there
        may be more of them than elements.""",
        topic="more threads than elements",
        kernel="amplify(const float* x, float* out, float factor, int n)",
        sizes=_LENGTHS,
        inputs=lambda rng, n: {"x": _numbers(rng, n), "factor": _numbers(rng)},
        expect=lambda x, factor: {"out": x * factor},
        budget={"accesses": 4},
        hint="A thread whose index is `n` or more must touch nothing.",
    ),
    Puzzle(
        "reverse",
        "Reverse the `n` elements of `x` in place. There is one thread for each element, though not all need work.",
        topic="two threads, one element",
        kernel="mirror(float* x, int n)",
        sizes=_LENGTHS,
        inputs=lambda rng, n: {"x": rng.permutation(n) + rng.integers(100) + 0.5},
        expect=lambda x: {"x": x[::-1]},
        budget={"accesses": 8},
        hint="Blocks run in any order, so no thread may read what another writes. Let one thread swap a whole pair.",
    ),
    Puzzle(
        "stride",
        "Add `amount` to each of the `n` elements of `x`, in place. However large `n` is, there are only two blocks.",
        topic="fewer threads than elements",
        kernel="raise_all(float* x, float amount, int n)",
        sizes={"n": [150, 1, 128, 129, 2000]},
        inputs=lambda rng, n: {"x": _numbers(rng, n), "amount": _numbers(rng)},
        expect=lambda x, amount: {"x": x + amount},
        threads=lambda: 128,
        budget={"sectors": 600, "accesses": 40},
        hint="""Loop. Memory is fastest when neighbouring threads take neighbouring elements, so step by the number
        of threads in the grid.""",
    ),
    Puzzle(
        "grid",
        """Flip the image `x`, of `rows` by `cols` pixels, from left to right into `out`. There is one thread for
        each pixel: its x index counts columns and its y index counts rows.""",
        topic="two dimensions",
        kernel="flip_image(const float* x, float* out, int rows, int cols)",
        sizes=_IMAGES,
        inputs=_matrix,
        expect=lambda x: {"out": x[:, ::-1]},
        block=(16, 4),
        budget={"accesses": 4},
        hint="The pixel in row `r` and column `c` is `x[r * cols + c]`. Both indices need a guard.",
    ),
    Puzzle(
        "broadcast",
        """Fill the `rows` by `cols` table `out`: the entry in row `r` and column `c` is `price[r]` times `rate[c]`.
        There is one thread for each entry, with x counting columns.""",
        topic="arrays of different shapes",
        kernel="price_table(const float* price, const float* rate, float* out, int rows, int cols)",
        sizes=_IMAGES,
        inputs=lambda rng, rows, cols: {"price": _numbers(rng, rows), "rate": _numbers(rng, cols)},
        expect=lambda price, rate: {"out": np.outer(price, rate)},
        block=(16, 4),
        budget={"accesses": 6},
        hint="Each of the three arrays has its own index. Many threads may read one element.",
    ),
    Puzzle(
        "matmul",
        """Multiply `a`, of `rows` by `inner`, with `b`, of `inner` by `cols`, into `out`. There is one thread for
        each element of `out`, with x counting columns.""",
        topic="a loop in each thread",
        kernel="matmul(const float* a, const float* b, float* out, int rows, int inner, int cols)",
        sizes=_PRODUCTS,
        inputs=_factors,
        expect=lambda a, b: {"out": a @ b},
        block=(16, 16),
        budget={"writes": 1536, "accesses": 200},
        hint="Walk along a row of `a` and down a column of `b`. Keep the sum in a variable, and write it once.",
    ),
    Puzzle(
        "neighbours",
        """Set `out[i]` to `x[i] - x[i - 1]`, taking the element before the first as 0. There is one thread for each
        element. Two threads need each element, but the budget pays for little more than one read of it.""",
        topic="shared memory and a barrier",
        kernel="differences(const float* x, float* out, int n)",
        sizes=_LENGTHS,
        inputs=_vector,
        expect=lambda x: {"out": np.diff(x, prepend=0)},
        budget={"reads": 1100, "accesses": 12},
        hint="""Each thread puts its element into shared memory, and all wait at a barrier. The first thread of a
        block fetches its neighbour itself.""",
    ),
    Puzzle(
        "convolution",
        """Set `out[i]` to the sum of `taps[k] * x[i + k]` for each `k` below `width`, which is at most 16. Past its
        `n` elements `x` counts as 0. There is one thread for each element.""",
        topic="a halo around each block",
        kernel="convolve(const float* x, const float* taps, float* out, int n, int width)",
        sizes={"n": [100, 1, 64, 65, 7, 1000], "width": [3, 1, 5, 16, 12, 9]},
        inputs=lambda rng, n, width: {"x": _numbers(rng, n), "taps": _numbers(rng, width)},
        expect=lambda x, taps, width: {"out": sliding_window_view(np.pad(x, (0, width - 1)), width) @ taps},
        budget={"reads": 2000, "accesses": 60},
        hint="A block needs its own 64 elements, the `width - 1` after them, and the taps. Share all three.",
    ),
    Puzzle(
        "reduce",
        """Set `out[b]` to the sum of the elements of `x` that belong to block `b`. There is one thread for each of
        the `n` elements, and none of them may do the adding alone.""",
        topic="a tree of sums",
        kernel="block_sums(const float* x, float* out, int n)",
        sizes=_LONG_LENGTHS,
        inputs=_vector,
        expect=lambda x: {"out": _in_blocks(x, 128).sum(axis=1)},
        threads=lambda n: n,
        block=128,
        budget={"reads": 1100, "atomics": 32, "accesses": 40},
        hint="""In shared memory, add the upper half onto the lower half until one element is left. Spare threads
        bring a 0, and must reach every barrier too.""",
    ),
    Puzzle(
        "dot",
        """Add the dot product of `a` and `b` to `total[0]`, which starts at 0. There is one thread for each of the
        `n` pairs.""",
        topic="one result from many blocks",
        kernel="dot_product(const int* a, const int* b, int* total, int n)",
        sizes=_LONG_LENGTHS,
        inputs=lambda rng, n: {"a": _integers(rng, n), "b": _integers(rng, n), "total": [0]},
        expect=lambda a, b: {"total": a @ b},
        threads=lambda n: n,
        block=128,
        budget={"writes": 32, "accesses": 40},
        hint="Blocks cannot wait for each other. Sum within the block, then let one thread add that atomically.",
    ),
    Puzzle(
        "row-max",
        """Set `out[r]` to the largest element in row `r` of `x`, which has `rows` by `cols` elements. Each row has
        one block, and may be shorter or far longer than that.""",
        topic="a loop, then a tree",
        kernel="row_maxima(const float* x, float* out, int rows, int cols)",
        sizes={"rows": [6, 1, 64, 70, 4], "cols": [19, 1, 64, 65, 640]},
        inputs=lambda rng, rows, cols: {"x": _planted_maxima(rng, rows, cols)},
        expect=lambda x: {"out": x.max(axis=1)},
        threads=lambda rows: 64 * rows,
        budget={"sectors": 400, "accesses": 50},
        hint="Each thread first finds the largest of every 64th element. Start from `-INFINITY`, not from 0.",
    ),
    Puzzle(
        "histogram",
        """Count how often each of the digits 0 to 9 occurs among the `n` in `digits`. The ten `counts` start at 0,
        and there is one thread for each digit of the input.""",
        topic="atomics, close to home",
        kernel="count_digits(const int* digits, int* counts, int n)",
        sizes=_LONG_LENGTHS,
        inputs=lambda rng, n: {"digits": rng.integers(0, 10, n), "counts": np.zeros(10)},
        expect=lambda digits: {"counts": np.bincount(digits, minlength=10)},
        threads=lambda n: n,
        block=128,
        budget={"writes": 80, "accesses": 30},
        hint="Give each block its own counts in shared memory. Clear them, count, then add them to the global ones.",
    ),
    Puzzle(
        "scan",
        """Set `out[i]` to the sum of `x[0]` up to and including `x[i]`. There is a single block, and `n` is at most
        its size.""",
        topic="running totals in parallel",
        kernel="running_totals(const float* x, float* out, int n)",
        sizes={"n": [50, 1, 2, 129, 255, 256]},
        inputs=_vector,
        expect=lambda x: {"out": x.cumsum()},
        block=256,
        budget={"reads": 300, "atomics": 0, "accesses": 100},
        hint="""Add the element 1 place to the left, then 2, then 4, and so on. In each round all must have read
        before any writes, which takes two barriers.""",
    ),
    Puzzle(
        "compact",
        """Copy the elements of `x` that are above 0 to the front of `out`, in their order, and set `kept[0]` to their
        number. `out` starts as zeros. There is a single block, and `n` is at most its size.""",
        topic="a scan that finds places",
        kernel="keep_positive(const int* x, int* out, int* kept, int n)",
        sizes={"n": [50, 1, 33, 129, 255, 256]},
        inputs=lambda rng, n: {"x": _signs_mixed(rng, n), "out": np.zeros(n)},
        expect=lambda x: {"out": np.pad(x[x > 0], (0, np.sum(x <= 0))), "kept": np.sum(x > 0)},
        block=256,
        budget={"atomics": 0, "accesses": 100},
        hint="An element's place is the number of kept elements before it: a scan of ones and zeros.",
    ),
    Puzzle(
        "transpose",
        """Transpose `x`, of `rows` by `cols`, into `out`, of `cols` by `rows`. There is one thread for each element
        of `x`, with the x index counting its columns. Both the reads and the writes must be coalesced.""",
        topic="coalescing",
        kernel="transpose(const float* x, float* out, int rows, int cols)",
        sizes=_TRANSPOSED,
        inputs=_matrix,
        expect=lambda x: {"out": x.T},
        threads=lambda rows, cols: (cols, rows),
        block=(32, 32),
        budget={"sectors": 1700, "accesses": 8},
        hint="Read a tile along its rows into shared memory. Turn it there, so that it is written along rows too.",
    ),
    Puzzle(
        "banks",
        """Transpose `x` as in the puzzle `transpose`, but now with no bank conflict. Shared memory has 32 banks,
        word `w` lies in bank `w % 32`, and a bank serves a warp one word at a time.""",
        topic="bank conflicts",
        kernel="smooth_transpose(const float* x, float* out, int rows, int cols)",
        sizes=_TRANSPOSED,
        inputs=_matrix,
        expect=lambda x: {"out": x.T},
        threads=lambda rows, cols: (cols, rows),
        block=(32, 32),
        budget={"sectors": 1700, "conflicts": 0, "accesses": 8},
        hint="In which banks does one column of a 32 by 32 tile lie? And if each row were one word longer?",
    ),
    Puzzle(
        "blur",
        """Set each pixel of `out` to the sum of the 3 by 3 pixels of `x` around it, divided by 9. Beyond its `rows`
        by `cols` pixels the image counts as 0. There is one thread for each pixel, with x counting columns.""",
        topic="a halo in two dimensions",
        kernel="box_blur(const float* x, float* out, int rows, int cols)",
        sizes=_IMAGES,
        inputs=_matrix,
        expect=lambda x: {"out": sliding_window_view(np.pad(x, 1), (3, 3)).sum(axis=(2, 3)) / 9},
        block=(16, 16),
        budget={"reads": 5000, "accesses": 40},
        hint="A block needs 18 by 18 pixels. Number them from 0 to 323, and let its 256 threads fetch them in a loop.",
    ),
    Puzzle(
        "tiled-matmul",
        """Multiply `a`, of `rows` by `inner`, with `b`, of `inner` by `cols`, as in the puzzle `matmul`, but with
        about a sixteenth of the reads. No size need be a multiple of 16.""",
        topic="tiling",
        kernel="tiled_matmul(const float* a, const float* b, float* out, int rows, int inner, int cols)",
        sizes=_PRODUCTS,
        inputs=_factors,
        expect=lambda a, b: {"out": a @ b},
        block=(16, 16),
        budget={"reads": 13_000, "writes": 1536, "accesses": 250},
        hint="""Step along `inner`, 16 at a time. Each thread fetches one element of each tile, or 0 beyond the edge.
        Wait before using the tiles, and again before replacing them.""",
    ),
)
