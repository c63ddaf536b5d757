"""A kernel as a torch operator."""

from __future__ import annotations

import importlib
import inspect
import uuid
from collections.abc import Callable, Collection, Mapping
from typing import Any

from hpc_magic.core.kernel import Kernel
from hpc_magic.core.launch import Launch
from hpc_magic.errors import ArgumentError, Unsupported, warn
from hpc_magic.source import bare_name

Function = Callable[..., Any]


class _ByName:
    """A user's function, which gets those values that its parameters name."""

    def __init__(self, function: Function, what: str, known: Collection[str], skipped: int = 0) -> None:
        if not callable(function) or inspect.isbuiltin(function) or isinstance(function, type):
            raise ArgumentError(f"{what} is a def or lambda of any of {', '.join(known)}, not {function!r:.40}.")
        parameters = list(inspect.signature(function).parameters.values())[skipped:]
        self.names = [each.name for each in parameters if each.name in known or each.default is each.empty]
        if unknown := [name for name in self.names if name not in known]:
            raise ArgumentError(f"{what} asks for `{unknown[0]}`. Its parameters may be named {', '.join(known)}.")
        self._function = function

    def __call__(self, values: Mapping[str, Any], *first: Any) -> Any:
        return self._function(*first, **{name: values[name] for name in self.names})


def torch_op(
    kernel: Kernel,
    launch: Callable[..., Launch],
    outputs: Mapping[str, Function] | None = None,
    values: Mapping[str, Function] | None = None,
    backward: Function | None = None,
) -> Any:
    """A torch operator that runs `kernel`. It takes the parameters that `outputs` and `values` leave, in order.

    Each function gets what its own parameters name.
    launch: gives the launch of its first argument, as in `lambda k, x: k.over(x.numel(), block=256)`.
    outputs: makes each tensor that the kernel writes and the operator returns: `{"y": lambda x: torch.empty_like(x)}`.
    values: computes other parameters: `{"n": lambda x: x.numel()}`.
    backward: gets `grad_y` for the output `y` too, and returns the inputs' gradients by name: `{"x": ...}`.
    """
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        raise Unsupported("hpc.torch_op needs PyTorch 2.4 or later. Run: pip install torch") from None
    if not isinstance(kernel, Kernel):
        raise ArgumentError(f"torch_op takes a kernel, with no shape or arguments, not {kernel!r:.60}.")
    operator = _Operator(torch, kernel, launch, outputs or {}, values or {})
    # torch.compile's cache on disk knows an operator only by its name.
    name = f"hpc_magic::{bare_name(kernel.name).replace('::', '_')}_{uuid.uuid4().hex[:8]}"
    defined = torch.library.custom_op(name, operator.run, mutates_args=operator.mutated, schema=operator.schema())
    defined.register_fake(operator.fake)
    if backward is not None:
        gradient = _Gradient(torch, operator, backward)
        defined.register_autograd(gradient.backward, setup_context=gradient.save)
    return defined


class _Operator:
    def __init__(
        self,
        torch: Any,
        kernel: Kernel,
        launch: Function,
        outputs: Mapping[str, Function],
        values: Mapping[str, Function],
    ) -> None:
        self._torch, self._kernel = torch, kernel
        parameters = {each.name: each for each in kernel.parameters}
        if unknown := [name for name in (*outputs, *values) if name not in parameters]:
            raise ArgumentError(f"{kernel.name} has no parameter {unknown[0]!r}. It has {', '.join(parameters)}.")
        if unwritten := [name for name in outputs if not parameters[name].writes]:
            raise ArgumentError(f"{kernel.name} cannot write `{parameters[unwritten[0]]}`, so that is no output.")
        self._order = list(parameters)
        self.inputs = [name for name in parameters if name not in outputs and name not in values]
        self.tensors = [name for name in self.inputs if parameters[name].passing == "pointer"]
        self.mutated = [name for name in self.tensors if parameters[name].writes]
        self.outputs = {name: _ByName(each, f"outputs[{name!r}]", self.inputs) for name, each in outputs.items()}
        known = [*self.inputs, *outputs]
        self._values = {name: _ByName(each, f"values[{name!r}]", known) for name, each in values.items()}
        self._launch = _ByName(launch, "launch=", [*known, *values], skipped=1)

    def schema(self) -> str:
        types = dict.fromkeys(self.inputs, "Scalar") | dict.fromkeys(self.tensors, "Tensor")
        types |= {name: f"Tensor(a{index}!)" for index, name in enumerate(self.mutated)}
        results = "Tensor" if len(self.outputs) == 1 else f"({', '.join('Tensor' for _ in self.outputs)})"
        return f"({', '.join(f'{kind} {name}' for name, kind in types.items())}) -> {results}"

    def run(self, *args: Any) -> Any:
        # torch.func hides its tangents from an operator, and nothing public says that they are being followed.
        if getattr(self._torch.autograd.forward_ad, "_current_level", -1) >= 0:
            warn(f"{self._kernel.name} has no forward derivative, and torch takes that for zero. Use backward().")
        given = self._with_outputs(args)
        given |= {name: compute(given) for name, compute in self._values.items()}
        launch = self._launch(given, self._kernel)
        if not isinstance(launch, Launch):
            raise ArgumentError(f"launch= must return a launch that is not called yet, as k.over(n) is: {launch!r:.60}")
        places = {given[name].device for name in (*self.tensors, *self.outputs)}
        if len(places) > 1:
            raise ArgumentError(
                f"{self._kernel.name} got tensors on {' and '.join(sorted(map(str, places)))}. Move them."
            )
        if places and (place := places.pop()).type == "cuda" and self._kernel.language == "cuda":
            launch = launch.on(f"cuda:{place.index}")
        launch(*[given[name] for name in self._order])
        return self._results(given)

    def fake(self, *args: Any) -> Any:
        return self._results(self._with_outputs(args))

    def _with_outputs(self, args: tuple[Any, ...]) -> dict[str, Any]:
        given = dict(zip(self.inputs, args, strict=True))
        given |= {name: given[name].contiguous() for name in self.tensors if name not in self.mutated}
        return given | {name: make(given).contiguous() for name, make in self.outputs.items()}

    def _results(self, given: Mapping[str, Any]) -> Any:
        results = tuple(given[name] for name in self.outputs)
        return results[0] if len(results) == 1 else results or None


class _Gradient:
    def __init__(self, torch: Any, operator: _Operator, backward: Function) -> None:
        if operator.mutated or not operator.outputs:
            cure = (
                f"Declare `{operator.mutated[0]}` const, or list it in outputs="
                if operator.mutated
                else "Give outputs="
            )
            raise ArgumentError(
                f"Only an operator that returns its results and changes no input has a backward. {cure}."
            )
        self._torch, self._operator = torch, operator
        self._incoming = [f"grad_{name}" for name in operator.outputs]
        self._function = _ByName(backward, "backward=", [*self._incoming, *operator.inputs, *operator.outputs])

    def save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        names = [*self._operator.inputs, *self._operator.outputs]
        known = dict(zip(names, (*inputs, *(output if isinstance(output, tuple) else (output,))), strict=True))
        needed = {name: known[name] for name in self._function.names if name in known}
        ctx.tensor_names = [name for name, value in needed.items() if isinstance(value, self._torch.Tensor)]
        ctx.save_for_backward(*(needed.pop(name) for name in ctx.tensor_names))
        ctx.numbers = needed

    def backward(self, ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        known = dict(zip([*self._incoming, *ctx.tensor_names], [*incoming, *ctx.saved_tensors], strict=True))
        found, inputs = self._function(known | ctx.numbers), self._operator.inputs
        if not isinstance(found, Mapping) or not found.keys() <= set(self._operator.tensors):
            raise ArgumentError(
                f"backward= returns a dict of gradients for any of {', '.join(self._operator.tensors)}."
            )
        # torch would take a gradient that is left out for zero, and train on that in silence.
        for name, is_needed in zip(inputs, ctx.needs_input_grad, strict=True):
            if is_needed and name not in found:
                raise ArgumentError(
                    f"`{name}` requires a gradient, but backward= gives none. Return one, or None for zero."
                )
        return tuple(found.get(name) for name in inputs)
