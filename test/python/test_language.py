"""The Python front end: what it can say, its errors, and its place in PyTorch."""

import copy
import math
import time
from typing import Annotated

import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import ssm_kernels
from loops import check, error, gallery, loop, widen
from ssm_kernels import CompileError, _source
from ssm_kernels import language as sl

Signal, Channels = Annotated[sl.Value, "b t c"], Annotated[sl.Value, "c"]
Start = Annotated[sl.Value, "b c"]
# Most of these test the trace, which the interpreter runs without compiling it.
traced = sl.kernel(arch="interpreter")


def signal(steps=7, channels=3):
    return torch.randn(2, steps, channels)


UNARY = "abs ceil cos erf exp exp2 expm1 floor neg reciprocal round sigmoid sign sin square tanh"
ACTIVATIONS = "elu gelu leaky_relu logsigmoid relu silu softplus"
EXPRESSIONS = [
    *(lambda lib, x, y, name=name: getattr(torch, name)(x) for name in UNARY.split()),
    *(lambda lib, x, y, name=name: getattr(functional, name)(x) for name in ACTIVATIONS.split()),
    lambda lib, x, y: y.log() + y.log2() + y.log1p() + y.sqrt() + y.rsqrt(),
    lambda lib, x, y: x**3 + y**-2 + y**0.3 + 2**x + y**x + lib.pow(y, 0.5),
    lambda lib, x, y: x % y + x.detach() // y.detach() + (1 - x) / y - 2 / y,
    lambda lib, x, y: lib.maximum(x, y) * lib.minimum(x, y) + x.clamp(-0.5, 0.5),
    lambda lib, x, y: lib.logaddexp(x, y) + lib.lerp(x, y, y),
    lambda lib, x, y: lib.where((x > 0) & ~(y <= 1) | (x == y), x, 2 * y) + (x < 0) * y,
    lambda lib, x, y: ((x * 4).to(torch.int64) // 3 + (x * 4).to(torch.int64) % -3) * y,
    lambda lib, x, y: (lib.complex(x, y).exp() / lib.polar(y, x).conj() * (1 - 2j) + x).abs(),
    lambda lib, x, y: x * (x * y).detach() + functional.gelu(x, approximate="tanh"),
]


@pytest.mark.gradient
def test_maths_is_pytorchs():
    @traced
    def everything(x: Signal, y: Signal):
        return tuple(each(sl, x, y) + 0 * (x + y) for each in EXPRESSIONS)

    def stacked(x, y):
        return torch.stack([each(torch, x, y) for each in EXPRESSIONS])

    inputs = signal(), signal().abs() + 0.5
    for found, wanted in zip(everything(*inputs), stacked(*map(widen, inputs)), strict=True):
        assert error(found, wanted) < 1e-6
    check(lambda *inputs: torch.stack(everything(*inputs)), stacked, inputs, "cpu")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda x: x.sum("t") + x.mean("t"), lambda x: x.sum(1) + x.mean(1)),
        (lambda x: x.amax("c") - x.amin("c"), lambda x: x.amax(2) - x.amin(2)),
        (
            lambda x: x.softmax("c") + x.logsumexp("c"),
            lambda x: x.softmax(2) + x.logsumexp(2, True),
        ),
        (lambda x: x.normalize("c"), lambda x: functional.normalize(x, dim=2)),
        (lambda x: x.rms_norm("c"), lambda x: functional.rms_norm(x, [3], eps=1e-6)),
        (lambda x: x.cumsum("t") + x.cumprod("c"), lambda x: x.cumsum(1) + x.cumprod(2)),
        (lambda x: x.logcumsumexp("t"), lambda x: x.logcumsumexp(1)),
        (lambda x: x.cumsum("t", reverse=True), lambda x: x.flip(1).cumsum(1).flip(1)),
        (lambda x: x.take(c=-1) * sl.index("t"), lambda x: x[..., -1] * torch.arange(7)),
        (
            lambda x: x.shift(2, along="t", fill=1),
            lambda x: functional.pad(x, (0, 0, 2, -2), value=1),
        ),
        (lambda x: x.shift(-1, along="t"), lambda x: functional.pad(x, (0, 0, -1, 1))),
        (lambda x: sl.last(x), lambda x: x[:, -1]),
        (lambda x: x * x.rename(c="d"), lambda x: x[..., None] * x[..., None, :]),
    ],
)
def test_across_an_axis(ours, theirs):
    @traced
    def kernel(x: Signal):
        return ours(x)

    check(kernel, theirs, [signal()], "cpu")


def rotation(lib, h, x):
    return (0.9 * h[0] - x * h[1] + x, 0.5 * h[0] + 0.2 * h[1])


def second_order(lib, h, x):
    return (0.5 * h[0] - 0.3 * h[1] + x, h[0])


@pytest.mark.gradient
@pytest.mark.parametrize(
    ("step", "op"),
    [
        (lambda lib, h, x: (h[0] + (x - h[0]) / 3, h[0].sin() * x), "ssm.scan along t exclusive"),
        (lambda lib, h, x: (lib.maximum(h[0] - 0.1, x), lib.logaddexp(h[1] + x, x)), "ssm.scan"),
        (rotation, "ssm.scan"),
        (second_order, "ssm.scan"),
        (lambda lib, h, x: ((h[1] + x).tanh(), h[0] * h[1].sigmoid()), "ssm.carry"),
    ],
)
def test_two_states_take_the_most_parallel_walk(harness, step, op):
    @sl.kernel
    def kernel(x: Signal):
        a, b = sl.state(along="t"), sl.state(along="t", init=1.0)
        a, b = step(sl, (a, b), x)
        return a + 2 * b

    def reference(x):
        def one(h, x):
            h = step(torch, h, x)
            return h[0] + 2 * h[1], h

        return loop(one, x, state=(torch.zeros_like(x[:, 0]), torch.ones_like(x[:, 0])))

    assert op in kernel.source()
    assert ("ssm.carry" in kernel.source()) == (op == "ssm.carry")
    x = signal()
    check(kernel, reference, [x], harness.device)
    _, states = kernel.prefill(x[:, :5].to(harness.device))
    assert (
        error(kernel.step(states, x[:, 5:].to(harness.device)), reference(widen(x))[:, 5:]) < 2e-5
    )


@pytest.mark.gradient
def test_a_dense_transition(harness):
    @sl.kernel
    def elman(x: Signal, W: Annotated[sl.Value, "c d"]):
        h = sl.state("c", along="t")
        h = sl.tanh(x + (W * h.rename(c="d")).sum("d"))
        return h

    def reference(x, W):
        return loop(lambda h, x: (torch.tanh(x + h @ W.T),) * 2, x, state=x.new_zeros(2, 4))

    check(elman, reference, [signal(channels=4), torch.randn(4, 4) / 2], harness.device)


def test_a_scan_with_a_combiner_gives_the_position_of_the_largest():
    @traced
    def running_argmax(x: Signal):
        def larger(earlier, later):
            wins = later[0] > earlier[0]
            return sl.where(wins, later[0], earlier[0]), sl.where(wins, later[1], earlier[1])

        top, place = sl.scan(larger, (x, sl.index("t")), along="t", identity=(-math.inf, -1))
        return {"top": top, "place": place, "is_new": top == x}

    x = signal()
    found, wanted = running_argmax(x), x.cummax(1)
    assert torch.equal(found["top"], wanted.values)
    assert torch.equal(found["place"], wanted.indices)
    assert torch.equal(found["is_new"], wanted.values == x)


def test_a_convolution_and_a_scan_decode_as_they_train(harness):
    @sl.kernel
    def layer(x: Signal, w: Annotated[sl.Value, "c k"], width: int = 3):
        mixed = sum(w.take(k=i) * x.shift(width - 1 - i, along="t") for i in range(width))
        return sl.recurrence(0.5, sl.silu(mixed), along="t")

    x, w = signal().to(harness.device), torch.randn(3, 3, device=harness.device)
    mixed = functional.conv1d(functional.pad(widen(x).mT, (2, 0)), widen(w)[:, None], groups=3).mT
    wanted = loop(lambda h, x: (0.5 * h + x,) * 2, functional.silu(mixed))
    assert error(layer(x, w), wanted) < 2e-5
    _, states = layer.prefill(x[:, :1], w)
    y, states = layer.prefill(x[:, 1:5], w, states=states)
    assert error(y, wanted[:, 1:5]) < 2e-5
    assert error(layer.step(states, x[:, 5], w), wanted[:, 5]) < 2e-5
    assert error(layer.step(states, x[:, 6:], w), wanted[:, 6:]) < 2e-5


def test_states_in_loops_lists_and_helpers():
    def smooth(x):
        h = sl.state(along="t")
        h = 0.5 * h + x
        return h

    @traced
    def kernel(x: Signal):
        for _ in range(2):
            h = sl.state(along="t")
            h = 0.5 * h + x
            x = h
        a, b = (sl.state(along="t") for _ in range(2))
        a = 0.5 * a + smooth(x)
        b = 0.5 * b + a
        x, listed = b, [sl.state(along="t") for _ in range(2)]
        for each in listed:
            x = each.mul_(0.5).add_(x).clone()
        each = 2 * x
        return each

    def reference(x):
        for _ in range(7):
            x = loop(lambda h, x: (0.5 * h + x,) * 2, x)
        return 2 * x

    check(kernel, reference, [signal()], "cpu", gradients=False)


def test_decoding_copies_a_state_that_heads_share(harness):
    @sl.kernel(factors={"h": "g j"})
    def shared(q: Annotated[sl.Value, "b t h"], k: Annotated[sl.Value, "b t g"]):
        total = k.cumsum("t")
        return q * total, total

    q, k = (signal(channels=size).to(harness.device) for size in (6, 2))
    total = k.cumsum(1)
    _, states = shared.prefill(q[:, :2], k[:, :2])
    _, states = shared.prefill(q[:, 2:6], k[:, 2:6], states=states)
    assert states.shape == (2, 6)
    found = shared.step(states, q[:, 6], k[:, 6])
    assert torch.allclose(found[0], (q * total.repeat_interleave(3, 2))[:, 6], atol=1e-5)
    assert torch.allclose(found[1], total[:, 6], atol=1e-5)


@traced
def average(x: Signal, h0: Start | None = None, keep: float = 0.5, *, backwards: bool = False):
    h = sl.recurrence(keep, x, along="t", init=h0, reverse=backwards)
    return h, sl.last(h)


def test_optional_inputs_scalars_and_options():
    x, h0 = torch.ones(1, 3, 1), torch.full((1, 1), 4.0)
    assert average(x)[0].flatten().tolist() == [1, 1.5, 1.75]
    assert average(x, h0)[0].flatten().tolist() == [3, 2.5, 2.25]
    h, last = average(x.bfloat16(), keep=1, backwards=True)
    assert (h.flatten().tolist(), last.item()) == ([3, 2, 1], 3)
    assert (h.dtype, last.dtype) == (torch.bfloat16, torch.float32)


def test_a_packed_batch():
    h0, bounds = torch.tensor([[8.0], [2.0], [16.0]]), torch.tensor([0, 2, 2, 5])
    h, last = average(torch.ones(1, 5, 1), h0, cu_seqlens=bounds)
    assert h.flatten().tolist() == [5, 3.5, 9, 5.5, 3.75]
    assert last.flatten().tolist() == [3.5, 2, 3.75]


def test_padding_rows_change_nothing():
    pool, slots = torch.full((3, 1), 4.0), torch.tensor([2, -1, 0, 3])
    h, last = average.step(pool, torch.ones(4, 1), slots=slots, pad_slot=0)
    assert (h.flatten().tolist(), last) == ([3, 0, 0, 0], None)
    assert pool.flatten().tolist() == [4, 4, 3]


def test_results_have_the_signatures_order_or_their_annotations():
    @traced
    def outer(
        a: Annotated[sl.Value, "t n"], β: Annotated[sl.Value, "p t"]
    ) -> tuple[sl.Value, Annotated[sl.Value, "p n t", torch.float16]]:
        return β * a, a * β

    first, second = outer(torch.ones(2, 3), β=torch.ones(4, 2))
    assert (first.shape, second.shape, second.dtype) == ((2, 3, 4), (4, 3, 2), torch.float16)


def test_only_short_axes_of_features_are_compiled_in():
    @sl.kernel
    def norm(x: Signal):
        return x.rms_norm("c")

    assert "ssm.axis c max" in norm.source(signal(channels=256))
    assert "ssm.axis" not in norm.source(signal(channels=257))
    assert "ssm.axis c" not in gallery("mamba1").source()
    assert "ssm.axis h" not in gallery("mamba2").source()


def aliased(x):
    h = old = sl.state(along="t")
    h += x
    return h - old


def forgotten(x):
    h = sl.state(along="t")
    return h + x


def reused(x):
    h = sl.state("c", along="t")
    h = (h + x).sum("c")
    return h


def looks_ahead(x):
    h = sl.state(along="t")
    h += h.sum("t") + x
    return h


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        (lambda x: x.sum("n"), 0, "there is no axis 'n'; this kernel has b t c"),
        (lambda x: x.sum("c").sum("c"), 0, "this value has no axis 'c'; it has b t"),
        (lambda x: x.sum(-1), 0, "axes go by name"),
        (lambda x: x if x > 0 else -x, 0, "use sl.where"),
        (lambda x: math.exp(x), 0, "Python needs a number"),
        (lambda x: x[..., None], 0, "no order of axes"),
        (lambda x: torch.ones(3) * x, 0, "a tensor must come in as a parameter"),
        (lambda x: torch.fft.fft(x), 0, "has no counterpart"),
        (lambda x: sl.recurrence(x, x, along="t", init=x), 0, "must not vary over 't'"),
        (lambda x: sl.scan(lambda a, b: a + b * x, x, along="t", identity=0), 0, "a combiner may"),
        (aliased, 2, "copy it with .clone"),
        (forgotten, 1, "no step changes this state"),
        (reused, 1, "ends without its axis 'c'"),
        (looks_ahead, 2, "its own state at other positions"),
    ],
)
def test_errors_point_at_the_python_line(body, line, message):
    @traced
    def kernel(x: Signal):
        return body(x)

    with pytest.raises(CompileError, match=message) as raised:
        kernel(signal())
    assert str(raised.value).startswith(f"{__file__}:{body.__code__.co_firstlineno + line}: error")


def test_so_do_the_compilers():
    @traced
    def kernel(x: Signal):
        return x.cumsum("t") + x.take(b=0)  # This mixes sequences.

    with pytest.raises(CompileError, match=r"(?s)test_language.py:\d+: .*# This mixes sequences"):
        kernel(torch.ones(1, 2, 1), cu_seqlens=torch.tensor([0, 2]))


def test_bad_calls():
    with pytest.raises(TypeError, match="average needs 'x'"):
        average()
    with pytest.raises(TypeError, match="no parameter 'rate'"):
        average(signal(), rate=1)
    with pytest.raises(TypeError, match="'x' must be a tensor, not float"):
        average(1.0)
    with pytest.raises(ValueError, match="'h0'"):
        average(signal(), torch.ones(2, 4))
    with pytest.raises(CompileError, match="depends on later steps"):
        average.step(torch.ones(2, 3), signal(), backwards=True)
    with pytest.raises(CompileError, match="'x' needs its axes"):
        sl.kernel(lambda x: x)


def test_it_needs_no_file():
    scope = {"sl": sl, "Signal": Signal}
    text = "def twice(x: 'Signal'):\n    return 2 * x"
    exec(compile(text, "<cell>", "exec"), scope)
    assert traced(scope["twice"])(torch.ones(1, 1, 1)).item() == 2
    assert copy.deepcopy(average) is average


@pytest.mark.gradient
def test_torch_compile_traces_it_at_its_first_call():
    @traced
    def fresh(x: Signal, gain: float = 1.0, rounds: int = 1):
        for _ in range(rounds):
            x = x.cumsum("t")
        return gain * x, sl.polar(1, x.sum("c"))

    def model(x, bounds):
        packed, _ = fresh.prefill(x, cu_seqlens=bounds, rounds=2)
        return fresh(x, 2.0)[0] + packed[0] + packed[1].real[..., None]

    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    for steps in 5, 6:
        x, bounds = torch.randn(1, steps, 3, requires_grad=True), torch.tensor([0, 2, steps])
        results = [each(x, bounds) for each in (compiled, model)]
        assert torch.equal(*results)
        assert torch.allclose(*(torch.autograd.grad(each.sum(), x)[0] for each in results))


class Launches(torch.utils._python_dispatch.TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += function.namespace == "ssm_kernels"
        return function(*args, **(kwargs or {}))


@pytest.mark.gradient
def test_vmap_is_one_launch_unless_every_axis_mixes():
    @traced
    def scaled(x: Signal, gain: Channels):
        return (x * gain).cumsum("t")

    many, gains = torch.randn(4, 2, 7, 3), torch.randn(4, 3)
    for dims, x, gain in ((0, None), many, gains[0]), ((None, 0), many[0], gains):
        with Launches() as launches:
            found = torch.vmap(scaled, dims)(x, gain)
        assert launches.count == 1
        assert torch.allclose(found, (x * gain[..., None, None, :]).cumsum(2), atol=1e-5)
    gradient = torch.func.grad(lambda gain, x: scaled(x, gain).sum())
    found = torch.vmap(gradient, (None, 0))(gains[0], many)
    assert torch.allclose(found, many.cumsum(2).sum((1, 2)), atol=1e-4)


@pytest.mark.gradient
def test_flops_are_those_of_single_steps():
    b, t, h, n, p = 2, 100, 6, 64, 32
    q, k, v = (torch.empty(b, t, h, size, device="meta") for size in (n, n, p))
    g = torch.empty(b, t, h, device="meta", requires_grad=True)

    def count(function, *arguments):
        with FlopCounterMode(display=False) as counter:
            function(*arguments)
        return counter.get_total_flops() / (b * t * h * n * p)

    # The decay, two sums of products and the update.
    kernel = gallery("gated_deltanet")
    assert 7 < count(kernel, q, k, v, g, g) < 7.2
    assert 7 < count(ssm_kernels.delta_rule, q[:, :, :2], k[:, :, :2], v, g, g) < 7.4
    assert 14 < count(lambda: kernel(q, k, v, g, g).sum().backward()) < 32
    assert count(ssm_kernels.linear_attention, q, k, v, g) == pytest.approx(5, abs=0.1)
    with torch.no_grad():
        assert 7 < count(kernel.step, torch.empty(b, h, n, p, device="meta"), q, k, v, g, g) < 7.2


@pytest.mark.compiled
def test_a_slow_compile_says_so_once(capsys, monkeypatch):
    @sl.kernel
    def slow(x: Signal):
        return x + 1

    emulate = _source.library.ssm_source_emulate
    monkeypatch.setattr(_source, "_PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(
        _source.library, "ssm_source_emulate", lambda *each: time.sleep(0.5) or emulate(*each)
    )
    slow(signal())
    slow(signal(steps=9))
    assert capsys.readouterr() == ("", "ssm_kernels: compiling slow for the emulator\n")
