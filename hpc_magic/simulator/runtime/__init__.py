"""What generated kernels call. But for `abi`, these modules are compiled by `native`, and never run as Python."""
