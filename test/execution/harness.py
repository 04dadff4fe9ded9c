"""Runs a kernel between poisoned guard bands, and holds it against the reference.

Tests describe arguments as CPU tensors, with any strides. The harness rebuilds each view
on the device under test, so that a GPU sees only copies and the kernel itself.
"""

import torch

import problems
import reference
import ssm_kernels
from ssm_kernels._source import device_arch

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
SCANS = ["linear_scan", "selective_states", "selective_scan"]
CHUNKED = ["mimo_forward", "ssd", "mamba3"]
SCHEDULES = ["serial", "parallel", "chunked", "lookback"]
POISON = 0xFF  # Every float type reads these bytes as NaN.

# Small sizes that fit no tile, for tests of something other than size.
SIZES = {
    "linear_scan": dict(b=3, t=37, c=24),
    "selective_states": dict(b=3, t=37, c=12, n=8),
    "selective_scan": dict(b=3, t=37, c=48, g=2, n=16),
    "state_update": dict(b=3, t=3, h=4, g=2, p=16, n=32),
    "chunk_decay": dict(b=3, t=37, h=3),
    "mimo_forward": dict(b=3, t=37, h=2, g=1, n=32, p=32, r=4),
    "ssd": dict(b=3, t=37, h=4, g=2, n=32, p=32),
    "mamba3": dict(b=3, t=37, h=2, g=1, n=32, p=32, r=2),
    "mamba3_step": dict(b=3, h=4, g=2, n=32, p=16, r=2),
    "linear_attention": dict(b=3, t=37, h=4, g=2, n=32, p=32),
    "delta_rule": dict(b=3, t=37, h=4, g=2, n=32, p=32),
    "rwkv7": dict(b=3, t=37, h=2, n=32, p=32),
    "linear_attention_step": dict(b=3, t=3, h=4, g=2, n=32, p=16),
    "delta_rule_step": dict(b=3, t=3, h=4, g=2, n=32, p=16),
    "rwkv7_step": dict(b=3, t=3, h=2, n=32, p=16),
}
OPTIONS = {
    "selective_scan": dict(dt_softplus=True),
    "state_update": dict(dt_softplus=True),
    "chunk_decay": dict(chunk=16),
    "ssd": dict(dt_softplus=True),
}


def typical(kernel, dtype=F32, **sizes):
    """Small arguments with every optional."""
    sizes = {**SIZES[kernel], **sizes}
    options = OPTIONS.get(kernel, {})
    return problems.make(kernel, sizes, dtype, problems.optionals(kernel), **options)


def packed(kernel, lengths, dtype=F32, spare=0, **sizes):
    """As `typical`, for sequences of these lengths and `spare` rows after them."""
    sizes |= dict(b=1, t=sum(lengths) + spare, Q=len(lengths))
    return typical(kernel, dtype, **sizes) | {"cu_seqlens": problems.cu_seqlens(lengths)}


def without(arguments, names):
    return {name: each for name, each in arguments.items() if name not in names.split()}


def tensors(arguments):
    return {name: each for name, each in arguments.items() if isinstance(each, torch.Tensor)}


def floats(arguments):
    return {name: each for name, each in tensors(arguments).items() if each.is_floating_point()}


def restride(tensor, strides, offset=0):
    """The same values in a view with these strides, which must not overlap."""
    storage = tensor.new_empty(offset + _span(tensor.shape, strides))
    return storage.as_strided(tensor.shape, strides, offset).copy_(tensor)


def sliced(tensor, margin, offset=0, step=1):
    """The same values, as every `step`th column of rows that are `margin` too long."""
    strides, stride = [], step
    for size in reversed(tensor.shape):
        strides.insert(0, stride)
        stride = stride * max(size, 1) + (margin if len(strides) == 1 else 0)
    return restride(tensor, strides, offset)


def same_bits(left, right):
    integers = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[left.element_size()]
    return left.dtype == right.dtype and torch.equal(left.view(integers), right.view(integers))


def _span(shape, strides):
    return 0 if 0 in shape else 1 + sum((n - 1) * s for n, s in zip(shape, strides, strict=True))


class Guarded:
    """A copy of a view, in an allocation whose every other byte is poison."""

    def __init__(self, tensor, device, guard, filled=True):
        self._layout = tensor.shape, tensor.stride(), guard + tensor.storage_offset()
        self._dtype = tensor.dtype
        length = self._layout[2] + _span(tensor.shape, tensor.stride()) + guard
        self._before = torch.full([length * tensor.element_size()], POISON, dtype=torch.uint8)
        if filled:
            distinct = tuple(slice(None if stride else 1) for stride in tensor.stride())
            self._view(self._before)[distinct] = tensor[distinct]
        self._bytes = self._before.to(device, copy=True)
        self.tensor = self._view(self._bytes)

    def _view(self, memory):
        return memory.view(self._dtype).as_strided(*self._layout)

    def read_back(self, name, writable):
        after = self._bytes.cpu()
        expected = self._before.clone()
        if writable:
            self._view(expected).copy_(self._view(after))
        where = "outside" if writable else "to or beside the input"
        assert torch.equal(after, expected), f"the kernel wrote {where} '{name}'"
        return self._view(after)


class Harness:
    def __init__(self, device, guard):
        self.on_gpu = device == "gpu"
        self.device = "cuda" if self.on_gpu else "cpu"
        self._interpreted = device == "interpreter"
        self._guard = guard

    def load(self, kernel, schedule=None, arch=None):
        if self._interpreted:
            arch = "interpreter"
        elif arch and self.on_gpu:
            arch = f"{arch}@{device_arch(torch.cuda.current_device())}"
        return ssm_kernels.load(problems.source(kernel), schedule=schedule, arch=arch)

    def place(self, arguments):
        """The arguments on the device, with their strides."""
        placed = {name: self._guarded(each).tensor for name, each in tensors(arguments).items()}
        return {**arguments, **placed}

    def _guarded(self, tensor, filled=True):
        return Guarded(tensor, self.device, self._guard, filled)

    def run(self, kernel, arguments, outputs=None):
        """Returns outputs and in-place buffers. `outputs` gives layouts to write into."""
        outputs = outputs or {}
        buffers = {name: self._guarded(each) for name, each in tensors(arguments).items()}
        buffers |= {name: self._guarded(each, False) for name, each in tensors(outputs).items()}
        placed = {name: buffer.tensor for name, buffer in buffers.items()}
        try:
            results = kernel(**{**arguments, **outputs, **placed})
            results = {name: each.cpu() for name, each in results.items()}
        except RuntimeError as fault:  # A test may make many calls, so say which one it was.
            raise RuntimeError(f"{_describe_shapes(arguments)}: {fault}") from fault
        for name, buffer in buffers.items():
            writable = name in outputs or name in problems.IN_PLACE
            after = buffer.read_back(name, writable)
            if writable:
                results[name] = after
        return results

    def _run_twice(self, kernel, arguments):
        """First the package allocates the outputs, then they lie between guard bands."""
        first = self.run(kernel, arguments)
        outputs = {name: each for name, each in first.items() if name not in arguments}
        second = self.run(kernel, arguments, outputs)
        for name in first:
            assert same_bits(first[name], second[name]), f"'{name}' differs from run to run"
        return second

    def check(self, name, arguments, schedule=None, arch=None, outputs=None):
        """Asserts the accuracy of a call, and that it writes only what it should."""
        kernel = self.load(name, schedule, arch)
        expected = reference.forward(name, arguments)
        if outputs is None:
            actual = self._run_twice(kernel, arguments)
        else:
            actual = self.run(kernel, arguments, outputs)
            unwanted = {key for key, each in outputs.items() if each is None}
            expected = {key: each for key, each in expected.items() if key not in unwanted}
        self._compare(kernel, arguments, actual, expected, reference.bound(name, arguments))
        for key in actual.keys() & arguments.keys():
            kept = expected[key] == arguments[key]
            assert same_bits(actual[key][kept], arguments[key][kept]), f"idle '{key}' changed"
        return actual

    def check_gradients(self, name, arguments, seeded=None, schedule=None, arch=None):
        """Asserts the accuracy of the derivative, from random gradients of `seeded` outputs."""
        kernel = self.load(name, schedule, arch)
        seeds = {
            f"d_{key}": torch.empty_like(output).normal_()
            for key, output in self.run(kernel, arguments).items()
            if seeded is None or key in seeded
        }
        expected = reference.backward(name, arguments, seeds)
        limit = reference.bound(name, arguments, gradient=True)
        actual = self._run_twice(kernel.backward, arguments | seeds)
        judged = dict(actual)
        if name == "mamba3" and arguments["v"].dtype == BF16 and arguments["v"].shape[1] > 150:
            # test_gradient_of_angles_on_a_long_sequence has this one, as an expected failure.
            assert judged.pop("d_angles").isfinite().all()
            del expected["d_angles"]
        self._compare(kernel.backward, arguments | seeds, judged, expected, limit)
        return actual

    def autograd(self, name, arguments, seeds, schedule=None):
        """`d_<input>` as a training step gets it, where the derivative may reuse outputs."""
        placed = self.place(arguments | seeds)
        leaves = {key: placed[key].requires_grad_() for key in floats(arguments)}
        outputs = self.load(name, schedule)(**{key: placed[key] for key in arguments})
        seeded = [outputs[key.removeprefix("d_")] for key in seeds]
        gradients = torch.autograd.grad(seeded, [*leaves.values()], [placed[key] for key in seeds])
        return {f"d_{key}": each.cpu() for key, each in zip(leaves, gradients, strict=True)}

    def _compare(self, kernel, arguments, actual, expected, limit):
        shapes = {name: each.shape for name, each in actual.items()}
        assert shapes == {name: each.shape for name, each in expected.items()}
        expected = {k: reference.unwrapped(k, actual[k], each) for k, each in expected.items()}
        faults = [
            _describe_fault(name, actual[name], expected[name], limit)
            for name in expected
            if not reference.error(actual[name], expected[name]) <= limit
        ]
        if faults:
            plan = kernel.plan(**self.place(arguments))
            given = _describe_shapes(arguments)
            raise AssertionError(
                f"{'; '.join(faults)} | {plan.schedule} | {given} | {plan.variant}"
            )


def _describe_shapes(arguments):
    return " ".join(f"{name}{list(each.shape)}" for name, each in tensors(arguments).items())


def _describe_fault(name, actual, expected, limit):
    wrong = ~((actual - expected).abs() <= 4 * limit * expected.square().mean().sqrt())
    text = f"{name}: error {reference.error(actual, expected):.1e} > {limit:.0e}"
    if not wrong.any():
        return text
    first = tuple(wrong.nonzero()[0].tolist())
    values = f"{actual[first]:.4g} for {expected[first]:.4g}"
    return f"{text}, {wrong.sum()}/{wrong.numel()} off, first {list(first)} is {values}"
