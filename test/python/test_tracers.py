"""Every tracer, mode and transform sees a call or refuses it, even one that was made before."""

import contextlib
import io

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

import ssm_kernels
from ssm_kernels import _forms, compat

gradient = pytest.mark.gradient
pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")


# Each of these gives the running sum of x [2, 16, 16] along its axis 1, by another way in.


def scan(x):
    return ssm_kernels.linear_scan(torch.ones_like(x), x)


def projections(x):
    B = (torch.arange(16, device=x.device) == 0).float().expand(2, 16, 1, 16).contiguous()
    return B, B.clone()  # A call with one tensor in two places takes no shortcut.


def chunk_scan(x):
    """A drop-in that first launches a transpose."""
    dt, A = torch.ones(2, 16, 1, device=x.device), torch.zeros(1, device=x.device)
    x = x.transpose(1, 2).contiguous().transpose(1, 2)[:, :, None]
    return compat.mamba_chunk_scan_combined(x, dt, A, *projections(x), 64)[:, :, 0]


def decode_with(update, x):
    state, A = x.new_zeros(2, 1, 16, 16), torch.zeros(1, 16, 16, device=x.device)
    x = x[:, :, None]
    return update(state, x, torch.ones_like(x), A, *projections(x))[:, :, 0]


def decode(x):
    return decode_with(ssm_kernels.state_update, x)


def decode_drop_in(x):
    return decode_with(compat.selective_state_update, x)


PURE, WRITING = [scan, chunk_scan], [decode, decode_drop_in]
every_way = pytest.mark.parametrize("function", PURE + WRITING)


@pytest.fixture
def draw(harness):
    """Small integers, whose sums are exact."""
    return lambda *more: torch.randint(-9, 9, (*more, 2, 16, 16), device=harness.device).float()


@pytest.fixture
def x(draw, function):
    """An input on which the function has run, so that every shortcut is ready."""
    x = draw()
    for _ in range(2):
        assert torch.equal(function(x), x.cumsum(1))
    return x


@every_way
@pytest.mark.parametrize(
    "settings",
    [{}, dict(tracing_mode="fake"), dict(tracing_mode="symbolic"), dict(pre_dispatch=True)],
    ids=["real", "fake", "symbolic", "pre_dispatch"],
)
def test_make_fx(function, x, draw, settings):
    other = draw()
    assert torch.equal(make_fx(function, **settings)(x)(other), other.cumsum(1))


class Layer(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x) + x


@every_way
@pytest.mark.parametrize("requires_grad", [False, True])
def test_jit_trace(function, x, draw, requires_grad):
    trace = pytest.importorskip("torch.jit._trace").trace
    if function in WRITING:
        with pytest.raises(RuntimeError, match=r"writes to 'state'.*torch\.jit\.trace"):
            trace(function, x)
    else:
        other = draw()
        assert torch.equal(trace(function, x.requires_grad_(requires_grad))(other), other.cumsum(1))


@every_way
@pytest.mark.skipif(torch.__version__ >= "2.12", reason="needs the TorchScript exporter")
def test_legacy_onnx_export_is_refused(function, x):
    with pytest.raises(RuntimeError, match=r"ssm_kernels::launch|writes to 'state'"):
        torch.onnx.export(Layer(function), (x,), io.BytesIO(), dynamo=False)


class Watcher:
    launches = 0

    def watch(self, operator, types, arguments=(), keywords=None):
        self.launches += getattr(operator, "namespace", None) == "ssm_kernels"
        return operator(*arguments, **(keywords or {}))


class DispatchWatcher(TorchDispatchMode, Watcher):
    __torch_dispatch__ = Watcher.watch


class FunctionWatcher(TorchFunctionMode, Watcher):
    __torch_function__ = Watcher.watch


@every_way
@pytest.mark.parametrize("mode", [DispatchWatcher, FunctionWatcher])
def test_mode_sees_the_call(function, x, mode):
    with mode() as watcher:
        y = function(x)
    assert watcher.launches == 1
    assert torch.equal(y, x.cumsum(1))


@gradient
@pytest.mark.parametrize("function", PURE)
def test_mode_sees_the_derivative_of_a_call_that_it_did_not_see(function, x):
    y = function(x.requires_grad_())
    with DispatchWatcher() as watcher:
        y.backward(torch.ones_like(y))
    assert watcher.launches == 1
    assert x.grad[0, :, 0].tolist() == list(range(16, 0, -1))


@pytest.mark.parametrize("update", [ssm_kernels.state_update, compat.selective_state_update])
def test_fake_mode_launches_nothing_on_real_tensors(harness, update):
    state, x = (torch.ones(2, 1, size, 16, device=harness.device) for size in (16, 1))
    arguments = state, x, x.clone(), torch.zeros_like(state[0]), x.clone(), x.clone()
    out = torch.empty_like(x)
    update(*arguments, out=out)
    with FakeTensorMode(allow_non_fake_inputs=True):
        update(*arguments, out=out)
    assert state.unique().tolist() == [2]


@every_way
def test_fake_and_meta_tensors(function, x):
    with FakeTensorMode() as mode:
        y = function(mode.from_tensor(x))
    assert isinstance(y, FakeTensor)
    assert (y.shape, y.device) == (x.shape, x.device)
    assert function(x.to("meta")).shape == x.shape


@every_way
def test_subclasses(function, x):
    seen = Watcher()

    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, operator, *rest):
            seen.launches += getattr(operator, "namespace", None) == "ssm_kernels"
            return super().__torch_function__(operator, *rest)

    assert torch.equal(function(x.as_subclass(Watched)), x.cumsum(1))
    assert seen.launches == 1
    pair = function(TwoTensor(x, 2 * x))
    assert torch.equal(pair.a, x.cumsum(1))
    assert torch.equal(pair.b, 2 * x.cumsum(1))


@every_way
@pytest.mark.parametrize("lazy", ["negated", "zero"])
def test_tensors_that_are_not_what_their_memory_holds(function, x, lazy):
    if lazy == "negated":
        assert torch.equal(function(torch._neg_view(x)), -x.cumsum(1))
    else:
        assert not function(torch._efficientzerotensor(x.shape, device=x.device)).any()


@gradient
@pytest.mark.parametrize("function", PURE)
def test_gradient_that_is_a_zero_without_storage(function, x):
    y = function(x.requires_grad_())
    (torch.sgn(y).sum() + x.sum()).backward()
    assert x.grad.unique().tolist() == [1]


@every_way
def test_functionalize(function, x):
    if function in WRITING:
        with pytest.raises(RuntimeError, match="ssm_kernels::launch_in_place"):
            torch.func.functionalize(function)(x)
    else:
        assert torch.equal(torch.func.functionalize(function)(x), x.cumsum(1))


@every_way
@pytest.mark.parametrize("compiled", [False, True])
def test_vmap(function, x, draw, compiled):
    mapped = torch.vmap(torch.vmap(function), in_dims=1)
    if compiled:
        torch.compiler.reset()
        mapped = torch.compile(mapped, backend="aot_eager", fullgraph=True)
    many = draw(3, 2)
    assert torch.equal(mapped(many), many.transpose(0, 1).cumsum(3))


def test_vmap_writes_each_state(harness):
    states, x = (torch.ones(3, 2, 1, size, 16, device=harness.device) for size in (16, 1))
    x = x * torch.arange(3, device=harness.device).view(3, 1, 1, 1, 1)
    rest = x[1], torch.zeros_like(states[0, 0]), x[1], x[1]
    torch.vmap(lambda state, x: ssm_kernels.state_update(state, x, *rest))(states, x)
    assert [each.unique().tolist() for each in states] == [[1], [2], [3]]
    with pytest.raises(ValueError, match="writes to 'state', so vmap must map it"):
        torch.vmap(lambda x: ssm_kernels.state_update(states[0], x, *rest))(x)


@gradient
@pytest.mark.parametrize("function", PURE)
def test_reverse_mode_transforms(function, x, draw):
    many, weights = draw(3), draw(3)
    expected = weights.flip(2).cumsum(2).flip(2)

    def loss(x, weight):
        return (function(x) * weight).sum()

    def total(many):
        return torch.vmap(loss)(many, weights).sum()

    assert torch.equal(torch.vmap(torch.func.grad(loss))(many, weights), expected)
    assert torch.equal(torch.func.grad(total)(many), expected)
    assert torch.equal(torch.vmap(torch.func.vjp(function, x)[1])(weights)[0], expected)
    assert torch.equal(torch.autograd.grad(total(many.requires_grad_()), many)[0], expected)


@every_way
@pytest.mark.parametrize("through", ["eager", "vmap", "graph"])
def test_forward_mode_is_refused(function, x, through):
    if through == "vmap":
        function, x = torch.vmap(function), x[None]
    elif through == "graph":
        function = make_fx(function)(x)
    with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
        torch.func.jvp(function, (x,), (x,))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no forward-mode"):
        function(forward_ad.make_dual(x, x))


@every_way
def test_forward_mode_passes_a_call_without_tangents(function, x):
    with forward_ad.dual_level():
        assert torch.equal(function(x), x.cumsum(1))


@every_way
@pytest.mark.parametrize("context", ["none", "inference", "autocast", "default_device"])
def test_ordinary_calls_go_around_the_operator(harness, monkeypatch, function, x, context):
    contexts = dict(
        none=contextlib.nullcontext(),
        inference=torch.inference_mode(),
        autocast=torch.autocast(harness.device),
        default_device=torch.device(harness.device),
    )
    monkeypatch.delattr(_forms, "encode")
    with contexts[context]:
        assert torch.equal(function(x.clone()), x.cumsum(1))
