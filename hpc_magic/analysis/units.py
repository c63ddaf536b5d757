"""Times and rates as people read them."""

from __future__ import annotations


def three_digits(value: float) -> str:
    """`value` to three significant digits, or whole from 100 up."""
    if value >= 99.95:
        return f"{value:,.0f}"
    return f"{value:#.3g}" if value >= 0.001 else f"{value:.2g}"


def time_unit(seconds: float) -> tuple[float, str]:
    """The unit that suits `seconds`: its length and its symbol."""
    if seconds >= 0.9995:
        return 1.0, "s"
    return (1e-3, "ms") if seconds >= 0.9995e-3 else (1e-6, "µs")


def format_time(seconds: float) -> str:
    """Such as `21.4 µs`."""
    length, symbol = time_unit(seconds)
    return f"{three_digits(seconds / length)} {symbol}"


def format_bandwidth(bytes_per_second: float) -> str:
    """Such as `2,950 GB/s`."""
    return f"{three_digits(bytes_per_second / 1e9)} GB/s"


def format_flops(flops_per_second: float) -> str:
    """Such as `41.0 GFLOP/s`."""
    return f"{three_digits(flops_per_second / 1e9)} GFLOP/s"
