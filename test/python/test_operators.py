"""The typed functions under autograd, autocast, torch.compile and CUDA graphs."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

import problems
import reference
import ssm_kernels
from harness import BF16, CHUNKED, SCANS, SIZES, packed, same_bits, tensors, typical

gradient = pytest.mark.gradient
DIFFERENTIABLE = [*SCANS, *CHUNKED]


def call(kernel, arguments):
    results = getattr(ssm_kernels, kernel)(**arguments)
    return results if isinstance(results, tuple) else (results,)


def leaves(arguments):
    return {name: each.clone().requires_grad_() for name, each in tensors(arguments).items()}


def copied(arguments):
    return arguments | {name: each.clone() for name, each in tensors(arguments).items()}


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("kernel", list(SIZES))
def test_function_returns_the_outputs_in_order(harness, kernel):
    arguments = typical(kernel)
    expected = reference.forward(kernel, arguments)
    expected = [each for name, each in expected.items() if name not in arguments]
    for actual, right in zip(call(kernel, harness.place(arguments)), expected, strict=True):
        assert reference.error(actual.cpu(), right) <= reference.bound(kernel, arguments)


@gradient
def test_only_needed_gradients_are_computed(harness):
    arguments = typical("selective_scan")
    placed = harness.place(arguments)
    y, _ = ssm_kernels.selective_scan(**placed | {"A": placed["A"].requires_grad_()})
    y.sum().backward()
    expected = reference.backward("selective_scan", arguments, {"d_y": torch.ones(y.shape)})
    assert reference.error(placed["A"].grad.cpu(), expected["d_A"]) <= 4e-5


@gradient
def test_second_derivative_is_refused(harness):
    arguments = leaves(harness.place(typical("linear_scan")))
    h = ssm_kernels.linear_scan(**arguments)
    (d_a,) = torch.autograd.grad(h, arguments["a"], torch.ones_like(h), create_graph=True)
    with pytest.raises(RuntimeError, match="second derivative"):
        d_a.sum().backward()


def test_forward_mode_is_refused(harness):
    kernel = "selective_scan"
    arguments = harness.place(typical(kernel))
    expected = call(kernel, arguments)
    with forward_ad.dual_level():
        assert all(map(same_bits, call(kernel, arguments), expected))
        dual = forward_ad.make_dual(arguments["A"], torch.ones_like(arguments["A"]))
        with pytest.raises(NotImplementedError, match="'A' has a tangent"):
            call(kernel, arguments | {"A": dual})


def test_forward_mode_is_refused_in_a_repeated_decode_call(harness):
    arguments = harness.place(typical("state_update"))
    ssm_kernels.state_update(**arguments)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(arguments["x"], torch.ones_like(arguments["x"]))
        with pytest.raises(NotImplementedError, match="'x' has a tangent"):
            ssm_kernels.state_update(**arguments | {"x": dual})


def test_repeated_decode_call_sees_an_argument_come_and_go(harness):
    arguments = harness.place(typical("state_update")) | {"write_state": False}
    for name in ("z", "D", "z"):
        for given in (arguments | {name: None}, arguments):
            y = harness.load("state_update")(**given)["y"]
            assert same_bits(ssm_kernels.state_update(**given), y)
        with pytest.raises(TypeError, match=f"'{name}' must be a tensor"):
            ssm_kernels.state_update(**arguments | {name: 1.0})
    with pytest.raises(ValueError, match="'x'"):
        ssm_kernels.state_update(**arguments | {"x": None})


def test_outputs_are_the_same_outside_deterministic_mode(harness):
    """The tests run in that mode, which allocates in another way."""
    arguments = harness.place(problems.with_contiguous("linear_scan", typical("linear_scan"), "t"))
    expected = ssm_kernels.linear_scan(**arguments)
    torch.use_deterministic_algorithms(False)
    try:
        h = ssm_kernels.linear_scan(**arguments)
    finally:
        torch.use_deterministic_algorithms(True, warn_only=True)
    assert (h.device, h.stride()) == (expected.device, expected.stride())
    assert torch.equal(h, expected)


def test_in_place_kernel_refuses_autograd(harness):
    arguments = harness.place(typical("state_update"))
    ssm_kernels.state_update(**arguments)
    arguments["D"].requires_grad_()
    with torch.no_grad():
        ssm_kernels.state_update(**arguments)
    with pytest.raises(RuntimeError, match=r"writes to 'state'.*no_grad"):
        ssm_kernels.state_update(**arguments)


@gradient
def test_autocast_keeps_f32_weights(harness):
    arguments = harness.place(typical("selective_scan"))
    weight = torch.eye(48, device=harness.device, requires_grad=True)
    with torch.autocast(harness.device, BF16):
        y, h_last = ssm_kernels.selective_scan(**arguments | {"u": arguments["u"] @ weight})
    expected, _ = ssm_kernels.selective_scan(**arguments | {"u": arguments["u"].to(BF16)})
    assert same_bits(y.detach(), expected)
    assert h_last.dtype == torch.float32
    y.backward(torch.ones_like(y))
    assert weight.grad.isfinite().all()


@pytest.mark.parametrize("kernel", list(SIZES))
def test_compiles_once_for_every_length(harness, kernel):
    counter = CompileCounterWithBackend("inductor" if harness.on_gpu else "aot_eager")
    compiled = torch.compile(call, backend=counter, fullgraph=True)
    for t in (20, 30, 40):
        arguments = copied(harness.place(typical(kernel, t=t, T=40)))
        for tensor in tensors(arguments).values():
            if t in tensor.shape[:3] and tensor is not arguments.get("cache"):
                torch._dynamo.mark_dynamic(tensor, tensor.shape.index(t))
        eager = copied(arguments)
        for actual, expected in zip(compiled(kernel, arguments), call(kernel, eager), strict=True):
            assert same_bits(actual, expected)
        for name, tensor in tensors(arguments).items():
            assert same_bits(tensor, eager[name]), name
    assert counter.frame_count == 1


@pytest.mark.parametrize("kernel", ["ssd", "mamba3"])
def test_compiles_once_for_every_packing(harness, kernel):
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(call, backend=counter, fullgraph=True)
    for lengths in ([9, 11], [5, 20, 5], [1, 2, 3, 4, 30]):
        arguments = copied(harness.place(packed(kernel, lengths, BF16)))
        for name, tensor in tensors(arguments).items():
            for dim, axis in enumerate(problems.axes(kernel, name) or "Q"):
                if axis in "tQ":
                    torch._dynamo.maybe_mark_dynamic(tensor, dim)
        assert all(map(same_bits, compiled(kernel, arguments), call(kernel, arguments)))
    assert counter.frame_count == 1


@gradient
@pytest.mark.parametrize("kernel", [*SCANS, "ssd"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_gradients_equal_eager(harness, kernel, dynamic, monkeypatch):
    if dynamic:  # A graph with symbolic sizes saves no residuals, which changes the rounding.
        monkeypatch.setenv("SSM_RESIDUALS", "0")
    backend = "inductor" if harness.on_gpu else "aot_eager"
    compiled = torch.compile(call, backend=backend, fullgraph=True, dynamic=dynamic)
    for t in (20, 30):
        arguments = harness.place(typical(kernel, t=t))
        gradients = []
        for function in (compiled, call):
            inputs = leaves(arguments)
            outputs = function(kernel, arguments | inputs)
            gradients.append(torch.autograd.grad(outputs, list(inputs.values()), outputs))
        assert all(map(same_bits, *gradients))


class Recorder(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if operator.namespace == "ssm_kernels":
            self.call = operator, arguments
        return operator(*arguments, **(keywords or {}))


@pytest.mark.parametrize(
    "kernel", [pytest.param(each, marks=[gradient] * (each in DIFFERENTIABLE)) for each in SIZES]
)
def test_opcheck(harness, kernel):
    arguments = copied(harness.place(typical(kernel)))
    call(kernel, arguments)  # A mode must see a call that repeats an earlier one, too.
    with Recorder() as recorder:
        call(kernel, arguments)
    operator, (form, read, *rest) = recorder.call
    read = [each.detach().clone().requires_grad_(kernel in DIFFERENTIABLE) for each in read]
    if "state" in arguments:
        rest[0] = [each.clone() for each in rest[0]]
    results = torch.library.opcheck(operator, (form, read, *rest))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.gpu
@gradient
def test_training_step_in_a_cuda_graph(harness):
    arguments = harness.place(typical("selective_scan", t=300))

    def step():
        inputs = leaves(arguments)
        outputs = call("selective_scan", arguments | inputs)
        return torch.autograd.grad(outputs, list(inputs.values()), outputs)

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = step()
    for _ in range(2):
        arguments["u"].normal_()
        graph.replay()
        assert all(map(same_bits, replayed, step()))
