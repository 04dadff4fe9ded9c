"""`load`, and what a call accepts, returns and refuses."""

import concurrent.futures
import copy
import pickle
import shutil
import subprocess

import numpy
import pytest
import torch

import reference
import ssm_kernels
from harness import same_bits, typical

LEAKY_SUM = """
ssm.kernel @leaky_sum(in %x[b, t], in optional %gain[b], out %y[b, t] like %x,
                      out %last[b] : f32, scalar %keep : f32 = 0.5) {
  %input = ssm.load %x
  %state, %final = ssm.recurrence along t (%keep, %input)
  ssm.store %state, %y
  ssm.store %final, %last
}
"""


@pytest.fixture
def leaky_sum(tmp_path):
    path = tmp_path / "noyaux à moi" / "leaky sum.mlir"
    path.parent.mkdir()
    path.write_text(LEAKY_SUM, encoding="utf-8-sig", newline="\r\n")
    return ssm_kernels.load(path)


def test_own_kernel(harness, leaky_sum):
    x = torch.ones(1, 3, device=harness.device)
    assert leaky_sum.parameters == ("x", "gain", "y", "last", "keep")
    results = leaky_sum(x=x)
    assert {k: v.tolist() for k, v in results.items()} == {"y": [[1, 1.5, 1.75]], "last": [1.75]}
    assert leaky_sum(x=x, keep=2)["y"].tolist() == [[1, 3, 7]]
    assert leaky_sum.plan(x=x, keep=2).variant == leaky_sum.plan(x=x).variant


@pytest.mark.compiled
def test_plan_expects_more_time_for_more_work(harness, leaky_sum):
    short, long = (leaky_sum.plan(x=torch.ones(4, t, device=harness.device)) for t in (8, 1 << 20))
    assert 0 < short.microseconds < long.microseconds


@pytest.mark.compiled
def test_plan_says_whether_a_call_is_general(harness):
    kernel = ssm_kernels.load("selective_states", schedule="serial")
    u, A = torch.ones(2, 8, 16, device=harness.device), torch.ones(16, 4, device=harness.device)
    rows = torch.ones(2, 8, 5, device=harness.device)[..., :4]
    dense = kernel.plan(u=u, dt=u, A=A, B=rows.contiguous())
    ragged = kernel.plan(u=u, dt=u, A=A, B=rows)
    assert dense.variant == ragged.variant
    assert dense.general is False
    assert ragged.general is True


@pytest.mark.gradient
def test_own_kernel_has_a_derivative(harness, leaky_sum):
    x = torch.ones(1, 3, device=harness.device, requires_grad=True)
    results = leaky_sum(x=x, keep=0.5)
    (results["y"].sum() + results["last"].sum()).backward()
    assert x.grad.tolist() == [[2, 2, 2]]


def test_outputs_can_be_given_or_declined(harness, leaky_sum):
    x, y = torch.ones(2, 1, 3, device=harness.device).unbind()
    version = y._version
    results = leaky_sum(x=x, y=y, last=None)
    assert list(results) == ["y"]
    assert results["y"] is y
    assert y.tolist() == [[1, 1.5, 1.75]]
    assert y._version > version


def test_module_that_holds_a_kernel_can_be_copied_and_pickled(harness, leaky_sum, tmp_path):
    module = torch.nn.Module()
    module.kernel = leaky_sum
    shutil.rmtree(tmp_path / "noyaux à moi")
    for again in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        y = again.kernel(x=torch.ones(1, 3, device=harness.device))["y"]
        assert y.tolist() == [[1, 1.5, 1.75]]


def test_lazily_negated_view(harness, leaky_sum):
    x = torch._neg_view(torch.ones(1, 3, device=harness.device))
    assert leaky_sum(x=x)["y"].tolist() == [[-1, -1.5, -1.75]]


def test_inference_mode(harness, leaky_sum):
    with torch.inference_mode():
        x, y = torch.ones(2, 1, 3, device=harness.device)
        assert leaky_sum(x=x, y=y)["last"].tolist() == [1.75]


def test_invalid_file_is_located(tmp_path):
    path = tmp_path / "broken.mlir"
    path.write_text(LEAKY_SUM.replace("along t", "along q"))
    with pytest.raises(ssm_kernels.CompileError, match=r"broken\.mlir:5:"):
        ssm_kernels.load(path)


def test_missing_file():
    with pytest.raises(FileNotFoundError, match=r"no_such_kernel.* chunk_decay, .* linear_scan, "):
        ssm_kernels.load("no_such_kernel")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (dict(gate=1), TypeError, "no argument 'gate'; it has a, x, h0, h, reverse"),
        (dict(a=None), ValueError, "'a'"),
        (dict(a=0.5), TypeError, "'a' must be a tensor, not float"),
        (dict(a=torch.ones(3, 37)), ValueError, "'a'"),
        (dict(a=torch.ones(3, 37, 24).to_sparse()), TypeError, "'a' must be a dense"),
        (
            dict(a=torch.nested.nested_tensor([torch.ones(37, 24)])),
            TypeError,
            "'a' must be a dense",
        ),
        (dict(h0=torch.ones(3, 25)), ValueError, "'h0'"),
        (dict(x=torch.ones(3, 37, 24).double()), TypeError, "'x' is torch.float64"),
        (dict(x=torch.ones(3, 37, 24).int()), ValueError, "'x'"),
        (dict(h0=torch.ones(3, 24, device="meta")), ValueError, "'h0' is on meta"),
        (dict(h=torch.ones(3, 36, 24)), ValueError, "'h'"),
        (dict(reverse="yes"), TypeError, "'reverse' must be a bool, not str"),
        (dict(reverse=numpy.True_), TypeError, "'reverse' must be a bool, not numpy.bool"),
        (dict(reverse=torch.ones(1)), TypeError, "'reverse' must be a bool"),
    ],
)
def test_bad_argument_is_named(change, error, message):
    with pytest.raises(error, match=message):
        ssm_kernels.load("linear_scan")(**typical("linear_scan") | change)


@pytest.mark.compiled
@pytest.mark.parametrize("choice", [dict(schedule="sideways"), dict(arch="sm_12")], ids=str)
def test_bad_schedule_or_arch_is_named(choice):
    with pytest.raises(ValueError, match=next(iter(choice.values()))):
        ssm_kernels.load("linear_scan", **choice)(**typical("linear_scan"))


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("name", ["schedule", "arch"])
def test_schedule_and_arch_must_be_strings(name, requires_grad):
    x = torch.ones(1, 3, 2, requires_grad=requires_grad)
    with pytest.raises(TypeError, match=f"'{name}' must be a string, not int"):
        ssm_kernels.load("linear_scan", **{name: 90})(a=x, x=x)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_numbers_may_come_from_numpy(harness, leaky_sum, requires_grad):
    x = torch.ones(1, 3, device=harness.device, requires_grad=requires_grad)
    assert leaky_sum(x=x, keep=numpy.float32(2))["y"].tolist() == [[1, 3, 7]]
    cs, _, _ = ssm_kernels.chunk_decay(-x[None], numpy.int64(2))
    assert cs.tolist() == [[[-1, -2, -1]]]


def test_library_is_tied_to_no_pytorch_or_python():
    needed = subprocess.check_output(["ldd", ssm_kernels._library.PATH], text=True)
    names = [line.split()[0] for line in needed.splitlines()]
    assert "libc.so.6" in names
    assert not [name for name in names if name.startswith(("libtorch", "libc10", "libpython"))]


def test_threads_share_a_kernel(harness):
    kernel = ssm_kernels.load("linear_scan")
    calls = [typical("linear_scan") for _ in range(16)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda each: kernel(**harness.place(each))["h"].cpu(), calls))
    for arguments, h in zip(calls, results, strict=True):
        assert reference.error(h, reference.forward("linear_scan", arguments)["h"]) <= 2e-5


@pytest.mark.gpu
def test_runs_on_the_current_stream(harness):
    arguments = harness.place(typical("linear_scan"))
    expected = ssm_kernels.linear_scan(**arguments)
    x = torch.zeros_like(arguments["x"])
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)
        h = ssm_kernels.linear_scan(**arguments | {"x": x.copy_(arguments["x"])})
    torch.cuda.synchronize()
    assert same_bits(h, expected)
