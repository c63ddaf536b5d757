"""torch operators and small floats, with CPU tensors on the simulator."""

import pytest

import hpc_magic as hpc

torch = pytest.importorskip("torch", reason="torch is not installed")

SOURCE = """#include <cuda_bf16.h>
#include <cuda_fp8.h>
template <class T> __global__ void cube(const T* x, T* y, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] * x[i] * x[i];
}
__global__ void bump(float* x) { x[threadIdx.x] += 1; }
__global__ void widen(const __nv_bfloat16* x, const unsigned short* bits, float* y) { y[0] = x[0], y[1] = bits[0]; }
"""


@pytest.fixture(scope="module")
def module():
    return hpc.compile(SOURCE, "cuda", device="cuda:sim")


def cube_of(module, **changes):
    described = {
        "launch": lambda k, n: k.over(n, block=32),
        "outputs": {"y": lambda x: torch.empty_like(x)},
        "values": {"n": lambda x: x.numel()},
        "backward": lambda grad_y, x, a: {"x": 3 * a * x * x * grad_y},
    }
    return hpc.torch_op(module.cube, **described | changes)


def test_gradients_are_right_for_any_layout(module):
    cube, x = cube_of(module), torch.randn(5, 7, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(cube(x.T, 2.0), 2 * x.T**3)
    assert torch.autograd.gradcheck(lambda x: cube(x.T, 2.0), (x,))
    torch.library.opcheck(cube, (x, 2.0))


def test_a_forward_derivative_is_not_zero_in_silence(module):
    cube, x = cube_of(module), torch.ones(3)
    with pytest.warns(hpc.KernelWarning, match="no forward derivative"):
        torch.func.jvp(lambda x: cube(x, 2.0), (x,), (x,))


def test_it_compiles_as_one_graph(module):
    cube = cube_of(module)
    compiled = torch.compile(lambda x: cube(x + 1, 0.5).sum(), fullgraph=True, backend="aot_eager")
    for size in (3, 40):
        x = torch.ones(size, requires_grad=True)
        compiled(x).backward()
        assert x.grad.tolist() == [6] * size


def test_a_pointer_that_is_not_const_is_changed_in_place(module):
    bump, x = hpc.torch_op(module.bump, lambda k, x: k[1, len(x)]), torch.zeros(4)
    assert bump(x) is None
    assert torch.compile(lambda x: (bump(x), x * 2)[1], fullgraph=True, backend="aot_eager")(x).tolist() == [4] * 4
    with pytest.raises(hpc.ArgumentError, match="Declare `x` const"):
        hpc.torch_op(module.bump, lambda k: k[1, 1], backward=lambda x: {})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"values": {"count": len}}, "no parameter 'count'"),
        ({"outputs": {"x": lambda: 0}}, "cannot write `const T"),
        ({"launch": lambda k, size: k}, "asks for `size`"),
        ({"launch": lambda k: k}, "must return a launch"),
        ({"backward": lambda grad_y: grad_y}, "dict of gradients for any of x"),
        ({"backward": lambda x: {}}, "`x` requires a gradient"),
    ],
)
def test_mistakes_are_named(module, changes, message):
    with pytest.raises(hpc.ArgumentError, match=message):
        cube_of(module, **changes)(torch.ones(3, requires_grad=True), 1.0).sum().backward()


def test_bfloat16_tensors_are_numbers_or_bits(module):
    x, y = torch.tensor([1.5], dtype=torch.bfloat16), torch.zeros(2)
    module.widen[1, 1](x, x, y)
    assert y.tolist() == [1.5, 0x3FC0] and hpc.wrap(x).dtype.name == "bfloat16"
    assert torch.equal(torch.from_dlpack(hpc.array(x)), x)
    with pytest.raises(hpc.ArgumentError, match=r"\.to\(torch.bfloat16\)"):
        module.widen[1, 1](x.half(), x, y)
