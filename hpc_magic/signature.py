"""What a compiler says about kernels: their names, parameters and C types."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

_STRUCT_CODES = {
    "b1": "?", "i1": "b", "u1": "B", "i2": "h", "u2": "H", "i4": "i", "u4": "I",
    "i8": "q", "u8": "Q", "f2": "e", "f4": "f", "f8": "d",
}  # fmt: skip


@dataclass(frozen=True)
class CType:
    """A type with its typedefs resolved.

    `dtype` is the NumPy type of a scalar, of one lane of a vector, or of a whole struct with
    C's offsets. It is None where only the size is known. bfloat16 has kind `bfloat16`, and
    `size` is 0 for `void`.
    """

    name: str
    kind: Literal["scalar", "bfloat16", "vector", "struct", "void"]
    size: int
    align: int
    dtype: np.dtype[Any] | None = None
    lanes: int = 1
    real: str | None = None
    """For bfloat16, the 8-bit floats and their vectors, where `dtype` is that of the bits: ml_dtypes' name."""

    @classmethod
    def scalar(cls, name: str, dtype: Any) -> CType:
        """The C type `name`, which NumPy calls `dtype`."""
        resolved = np.dtype(dtype)
        return cls(name, "scalar", resolved.itemsize, resolved.itemsize, resolved)

    @property
    def struct_code(self) -> str:
        """The `struct` format of a value: a number's code, or `Ns` for one that travels as bytes."""
        if self.kind == "scalar" and self.dtype is not None:
            return _STRUCT_CODES.get(self.dtype.str[1:], f"{self.size}s")
        return f"{self.size}s"


VOID = CType("void", "void", 0, 1)

AddressMode: TypeAlias = Literal["clamp", "border", "wrap", "mirror"]
FilterMode: TypeAlias = Literal["nearest", "linear"]

_OPENCL_ORDERS = {1: 0x10B0, 2: 0x10B2, 4: 0x10B5}
_OPENCL_SCALED_TYPES = {"int8": 0x10D0, "int16": 0x10D1, "uint8": 0x10D2, "uint16": 0x10D3}
_OPENCL_TYPES = {
    "int8": 0x10D7, "int16": 0x10D8, "int32": 0x10D9, "uint8": 0x10DA, "uint16": 0x10DB, "uint32": 0x10DC,
    "float16": 0x10DD, "float32": 0x10DE,
}  # fmt: skip
_OPENCL_ADDRESS_BITS = {"clamp": 2, "border": 4, "wrap": 6, "mirror": 8}


def in_effect(address: AddressMode, normalized: bool) -> AddressMode:
    """Only normalized coordinates repeat."""
    return address if normalized or address == "border" else "clamp"


@dataclass(frozen=True)
class Image:
    """A parameter that is a texture's handle, and what the kernel is known to do with it."""

    kind: Literal["texture", "surface", "image", "sampler"]
    dimensions: int = 0
    writes: bool = False
    floats: bool = False
    integers: bool = False
    by_index: bool = False
    """Whether it is read with whole numbers as coordinates."""
    is_unused: bool = False


@dataclass(frozen=True)
class TextureLayout:
    """How a texture's texels lie in memory, and how they are sampled. Axes count from x."""

    dtype: str
    channels: int
    extents: tuple[int, ...]
    address: tuple[AddressMode, ...] = ("clamp",) * 3
    filter: FilterMode = "nearest"
    normalized: bool = False
    as_floats: bool | None = None
    """Whether small integers are read as fractions of their range. None leaves it to each read."""
    pitch: int = 0
    """The bytes from one row to the next, if rows are padded."""
    border: tuple[float, ...] = ()

    @property
    def texel_bytes(self) -> int:
        return self.channels * np.dtype(self.dtype).itemsize

    @property
    def row_bytes(self) -> int:
        return self.pitch or self.extents[0] * self.texel_bytes

    @property
    def is_scaled(self) -> bool:
        """`as_floats`, for hardware, which must be told."""
        wanted = self.filter == "linear" if self.as_floats is None else self.as_floats
        return wanted and self.dtype in _OPENCL_SCALED_TYPES

    @property
    def opencl_format(self) -> tuple[int, int]:
        """OpenCL's numbers for its channel order and channel type."""
        return _OPENCL_ORDERS[self.channels], (_OPENCL_SCALED_TYPES if self.is_scaled else _OPENCL_TYPES)[self.dtype]

    @property
    def sampler_address(self) -> AddressMode:
        """OpenCL has one mode for all axes."""
        return in_effect(self.address[0], self.normalized)

    @property
    def sampler_bits(self) -> int:
        """As a `sampler_t` of OpenCL C."""
        return self.normalized | _OPENCL_ADDRESS_BITS[self.sampler_address] | (32 if self.filter == "linear" else 16)


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel. `element` is the value's type, or what a pointer points at.

    `passing` is `local` for OpenCL's `__local` pointers. A WGSL binding is a `pointer` (storage)
    or a `value` (uniform).
    """

    name: str
    type: str
    element: CType
    passing: Literal["value", "pointer", "local"]
    const: bool = False
    min_bytes: int = 0
    """The least that a pointer must cover, where the language says. Above zero, it cannot be null."""
    row_shape: tuple[int, ...] = ()
    """For a pointer to arrays, as in `float m[][4]`, their shape."""
    image: Image | None = None
    texture: TextureLayout | None = None
    """In a launch that is given one: the driver makes the object, from a pointer to the texels."""

    @property
    def writes(self) -> bool:
        """Whether a kernel may change the caller's data through this parameter."""
        return self.passing == "pointer" and not self.const

    def __str__(self) -> str:
        return self.type.replace("(*)", f"(*{self.name})") if "(*)" in self.type else f"{self.type} {self.name}"


@dataclass(frozen=True)
class Signature:
    """A compiled kernel: `name` as the source spells it (`ns::sum<float>`), `entry` as the binary does."""

    name: str
    entry: str
    parameters: tuple[Parameter, ...]
    max_threads: int | None = None
    required_block: tuple[int, int, int] | None = None
    static_shared: int = 0
    blocks: bool = False
    """Whether its launcher waits for it, to collect what it prints or what its guards found."""
    required_cluster: tuple[int, int, int] | None = None

    @property
    def has_images(self) -> bool:
        """Whether it takes a texture, surface, image or sampler."""
        return any(each.image for each in self.parameters)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"


@dataclass(frozen=True)
class TemplateParameter:
    """One template parameter. `inferred_from` lists the pointer parameters that point at this type."""

    name: str
    has_default: bool = False
    inferred_from: tuple[int, ...] = ()


@dataclass(frozen=True)
class Template:
    """A kernel template, which has no code until it is instantiated. Its `parameters` are as written."""

    name: str
    template_parameters: tuple[TemplateParameter, ...]
    parameters: tuple[Parameter, ...]


@dataclass(frozen=True)
class Symbol:
    """A `__device__` or `__constant__` variable of a module."""

    name: str
    entry: str
    element: CType
    shape: tuple[int, ...]
    const: bool
    initializer: str = ""
    """A digest of its initial value. Two builds whose symbols are equal have the same variable."""
    portable: bool = True
    """False for one that holds an address, or is a function's own: it stays with its program."""
