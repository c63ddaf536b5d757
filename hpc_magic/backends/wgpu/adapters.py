"""Finds the adapters. Run as a script, with the caller's `sys.path` as arguments, it prints them as JSON."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_TYPES = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")
_BACKENDS = ("Metal", "Vulkan", "D3D12", "OpenGL", "OpenGLES")


def find_adapters() -> list[Any]:
    """wgpu's adapters that can compute: each piece of hardware once, GPUs first."""
    import wgpu  # The script sets its path first.

    with _no_wayland_complaint():
        found = wgpu.gpu.enumerate_adapters_sync()
    found = [adapter for adapter in found if adapter.limits["max-compute-invocations-per-workgroup"]]
    return [found[index] for index in distinct([adapter.info for adapter in found])]


def distinct(infos: Sequence[Mapping[str, Any]]) -> list[int]:
    """The indices of the adapters to keep, in order. Twin cards both stay; a second route to one card goes."""
    kept = [index for index, info in enumerate(infos) if not any(_replaces(other, info) for other in infos)]
    return sorted(kept, key=lambda index: _rank(_TYPES, infos[index]["adapter_type"]))


def _replaces(other: Mapping[str, Any], info: Mapping[str, Any]) -> bool:
    if _rank(_BACKENDS, other["backend_type"]) >= _rank(_BACKENDS, info["backend_type"]):
        return False
    if info["backend_type"].startswith("OpenGL"):
        # OpenGL has no device ids, and a vendor id only where wgpu knows the name.
        both_or_neither_software = (other["adapter_type"] == "CPU") == (info["adapter_type"] == "CPU")
        return both_or_neither_software and info["vendor_id"] in (0, other["vendor_id"])
    return (other["vendor_id"], other["device_id"]) == (info["vendor_id"], info["device_id"])


def _rank(order: tuple[str, ...], name: str) -> int:
    return order.index(name) if name in order else len(order)


@contextlib.contextmanager
def _no_wayland_complaint() -> Iterator[None]:
    """Mesa looks for a display, and libwayland prints an error unless this variable is set."""
    unset = sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ
    if unset:
        os.environ["XDG_RUNTIME_DIR"] = os.devnull
    try:
        yield
    finally:
        if unset:
            del os.environ["XDG_RUNTIME_DIR"]


def vulkan_memory() -> dict[tuple[int, int], int]:
    """Each Vulkan device's largest heap of its own, by vendor and device id. WebGPU hides this."""
    try:
        vulkan = ctypes.CDLL("vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1")
    except OSError:
        return {}
    create_info = ctypes.create_string_buffer(struct.pack("I", 1), 64)  # A VkInstanceCreateInfo that asks nothing.
    instance, count, handles = ctypes.c_void_p(), ctypes.c_uint32(64), (ctypes.c_void_p * 64)()
    if vulkan.vkCreateInstance(create_info, None, ctypes.byref(instance)) != 0:
        return {}
    if vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles) < 0:
        return {}
    sizes = {}
    for handle in handles[: count.value]:
        properties, memory = ctypes.create_string_buffer(4096), ctypes.create_string_buffer(4096)
        vulkan.vkGetPhysicalDeviceProperties(ctypes.c_void_p(handle), properties)
        vulkan.vkGetPhysicalDeviceMemoryProperties(ctypes.c_void_p(handle), memory)
        # The heaps follow 32 memory types of 8 bytes and two counts. Bit 0 of their flags is DEVICE_LOCAL.
        (heap_count,) = struct.unpack_from("I", memory, 260)
        heaps = [struct.unpack_from("QI", memory, 264 + 16 * index) for index in range(heap_count)]
        sizes[struct.unpack_from("II", properties, 8)] = max((size for size, flags in heaps if flags & 1), default=0)
    return sizes


def _print_adapters() -> None:
    adapters = find_adapters()
    memory = vulkan_memory() if any(adapter.info["adapter_type"] == "DiscreteGPU" for adapter in adapters) else {}
    described = [
        {
            **adapter.info,
            "features": sorted(adapter.features),
            "limits": adapter.limits,
            "own_memory": memory.get((adapter.info["vendor_id"], adapter.info["device_id"])),
        }
        for adapter in adapters
    ]
    print("\n" + json.dumps({"adapters": described}), flush=True)


if __name__ == "__main__":
    sys.path[:] = [path for path in sys.argv[1:] if path]
    _print_adapters()
