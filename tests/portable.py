"""Kernels for every language: C ones written once for CUDA and OpenCL, and WGSL twins of the basic ones."""

import functools

import pytest

import hpc_magic as hpc
from hpc_magic.compilers import clang

c_only = pytest.mark.frameworks("cuda", "opencl")
cuda_only = pytest.mark.frameworks("cuda")
opencl_only = pytest.mark.frameworks("opencl")

WORDS = {
    "cuda": {"KERNEL": "__global__ void", "GLOBAL ": "", "ID": "(blockIdx.x * blockDim.x + threadIdx.x)"},
    "opencl": {"KERNEL": "__kernel void", "GLOBAL ": "__global ", "ID": "get_global_id(0)"},
}

BASIC_C = """
KERNEL scale(float a, GLOBAL float* x, int n) { int i = ID; if (i < n) x[i] *= a; }
KERNEL add(GLOBAL const float* x, GLOBAL float* y, int n) { int i = ID; if (i < n) y[i] += x[i]; }
"""

BASIC_WGSL = {
    "scale": """
        @group(0) @binding(0) var<uniform> a: f32;
        @group(0) @binding(1) var<storage, read_write> x: array<f32>;
        @group(0) @binding(2) var<uniform> n: i32;
        @compute @workgroup_size(32) fn scale(@builtin(global_invocation_id) id: vec3u) {
            if (i32(id.x) < n) { x[id.x] *= a; }
        }""",
    "add": """
        @group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @group(0) @binding(2) var<uniform> n: i32;
        @compute @workgroup_size(32) fn add(@builtin(global_invocation_id) id: vec3u) {
            if (i32(id.x) < n) { y[id.x] += x[id.x]; }
        }""",
}


def spelled(source, language):
    for word, spelling in WORDS[language].items():
        source = source.replace(word, spelling)
    return source


def build(source, language, **options):
    try:
        return hpc.compile(spelled(source, language), language, **options)
    except hpc.DeviceUnavailable as missing:
        if clang.available():
            raise
        pytest.skip(str(missing))


@functools.cache
def basic(name, language):
    """`scale(a, x, n)` or `add(x, y, n)`, on the current device."""
    return hpc.compile(BASIC_WGSL[name], "wgsl")[name] if language == "wgsl" else _basic_c(language)[name]


@functools.cache
def _basic_c(language):
    return build(BASIC_C, language)


def language_of(device):
    return {"wgpu": "wgsl"}.get(device.framework, device.framework)
