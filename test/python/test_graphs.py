"""Graphs with symbolic sizes, and graphs that are saved."""

import hashlib
import io
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch

import problems
import ssm_kernels
from harness import BF16, SIZES, packed, same_bits, tensors, typical, without
from ssm_kernels import _built_in, compat

ROOT = Path(__file__).parents[2]
PAIRS = """
ssm.kernel @pairs(in %x[b, t], out %y[b, rows] like %x) {
  %two = arith.constant 2 : i64
  ssm.axis i = %two
  ssm.factor t = rows x i padded
  %value = ssm.load %x
  %sum = ssm.reduce add %value over [i]
  ssm.store %sum, %y
}
"""


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.fixture
def _sizes_from_data():
    with torch._dynamo.config.patch(
        capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True
    ):
        yield


@pytest.fixture
def pairs(tmp_path):
    (tmp_path / "pairs.mlir").write_text(PAIRS)
    return ssm_kernels.load(tmp_path / "pairs.mlir")


def as_tuple(results):
    results = results if isinstance(results, tuple) else (results,)
    return tuple(each for each in results if each is not None)


def copied(arguments):
    return {name: each.clone() for name, each in tensors(arguments).items()}


def assert_same(tested, eager, arguments):
    """Both take the tensors as one dictionary, and must leave them alike too."""
    first, second = copied(arguments), copied(arguments)
    actual = *as_tuple(tested(first)), *first.values()
    expected = *as_tuple(eager(second)), *second.values()
    assert all(same_bits(*pair) for pair in zip(actual, expected, strict=True))


class Layer(torch.nn.Module):
    def __init__(self, function, arguments):
        super().__init__()
        self.function = function
        self.settings = {k: v for k, v in arguments.items() if k not in tensors(arguments)}

    def forward(self, given):
        return self.function(**given, **self.settings)


def drop_in(name, t):
    """A drop-in's arguments, in the forms that make it take the most views."""
    if name == "selective_scan_fn":
        u, A = torch.rand(2, t, 12).mT, -torch.rand(12, 4)
        B, C = torch.randn(2, 2, 4, t), torch.randn(2, 3, 4, t)
        return dict(u=u, delta=torch.rand(2, 12, t), A=A, B=B, C=C, delta_softplus=True)
    if name == "selective_state_update":
        x, B = torch.rand(2, t, 1, 96), torch.randn(2, t, 1, 4)
        cache = dict(intermediate_states_buffer=torch.zeros(2, 30, 96, 4), cache_steps=25)
        return dict(state=torch.ones(2, 96, 4), x=x, dt=x, A=-torch.rand(96, 4), B=B, C=B, **cache)
    if name == "mamba_chunk_scan_combined":
        ours = without(typical("ssd", BF16, b=2, t=t), "h0")
        ours |= problems.with_contiguous("ssd", {"x": ours["x"]}, "t")
        seq_idx = (torch.arange(t) // 7).repeat(2, 1)
        return ours | dict(chunk_size=64, seq_idx=seq_idx, return_final_states=True)
    if name == "pscan":
        return dict(A_in=torch.rand(2, t, 3, 4), X_in=torch.randn(2, t, 3, 4))
    siso = name == "mamba3_siso_combined"
    ours = typical("mamba3", BF16, b=2, t=t, r=1 if siso else 2)
    ours = problems.part("mamba3", ours, r=0) if siso else ours
    names = ["Q", "K", "V", "ADT", "DT", "Trap", "Q_bias", "K_bias", "Angles", "Z"]
    theirs = {name: ours[name.lower()] for name in names} | {"D": ours["D"]}
    if siso:
        return theirs
    theirs |= dict(MIMO_V=ours["mimo_v"], MIMO_Z=ours["mimo_z"], MIMO_Out=ours["mimo_o"])
    norm = dict(fuse_pregate_headwise_rms_norm=True, outproj_norm_weight=torch.rand(64))
    return theirs | norm | dict(chunk_size=16, rotary_dim_divisor=4, dtype=BF16)


DROP_INS = [
    "selective_scan_fn",
    "selective_state_update",
    "mamba_chunk_scan_combined",
    "pscan",
    "mamba3_siso_combined",
    "mamba3_mimo",
]


def problem(harness, name, t):
    """A function of one dictionary of tensors, and those. Only the axis of time has extent t."""
    if name in DROP_INS:
        function, arguments = getattr(compat, name), drop_in(name, t)
    else:
        function, arguments = getattr(ssm_kernels, name), typical(name, t=t, T=40)
    return Layer(function, arguments), copied(harness.place(arguments))


@pytest.mark.parametrize("name", DROP_INS)
def test_drop_in_compiles_with_every_size_symbolic(harness, name):
    layer, _ = problem(harness, name, 19)
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
    assert_same(compiled, layer, problem(harness, name, 19)[1])
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same(compiled, layer, problem(harness, name, 21)[1])


@pytest.mark.usefixtures("_sizes_from_data")
@pytest.mark.parametrize("name", [each for each in [*SIZES, *DROP_INS] if each != "mamba3_step"])
def test_length_that_depends_on_data(harness, name):
    layer, arguments = problem(harness, name, 19)
    time = {key: each.shape.index(19) for key, each in arguments.items() if 19 in each.shape}

    def masked(given):
        kept = given["mask"].nonzero()[:, 0]
        chosen = {key: given[key].index_select(dim, kept) for key, dim in time.items()}
        return layer({key: chosen.get(key, each) for key, each in given.items() if key != "mask"})

    compiled = torch.compile(masked, backend="aot_eager", fullgraph=True)
    for length in (11, 1):
        mask = (torch.arange(19, device=harness.device) < length).int()
        assert_same(compiled, masked, arguments | {"mask": mask})


@pytest.mark.gradient
@pytest.mark.usefixtures("_sizes_from_data")
def test_gradient_through_two_lengths_that_depend_on_data(harness):
    def total(x, first, second):
        return ssm_kernels.linear_scan(torch.ones_like(x)[:, first], x[:, second]).sum()

    x = torch.ones(2, 5, 3, device=harness.device, requires_grad=True)
    mask = torch.tensor([True, False, True, True, False], device=harness.device)
    backend = "inductor" if harness.on_gpu else "aot_eager"
    torch.compile(total, backend=backend, fullgraph=True)(x, mask.flip(0), mask).backward()
    assert x.grad[0, :, 0].tolist() == [3, 0, 2, 1, 0]


@pytest.mark.usefixtures("_sizes_from_data")
def test_number_of_sequences_that_depends_on_data(harness):
    def scan(given):
        bounds, states = given["cu_seqlens"], given["h0"]
        real = dict(cu_seqlens=bounds[bounds >= 0], h0=states[bounds[1:] >= 0])
        return ssm_kernels.ssd(**{**given, **real}, dt_softplus=True)

    arguments = harness.place(packed("ssd", [5, 9, 3, 4], BF16))
    arguments["cu_seqlens"][-1] = -1
    assert_same(torch.compile(scan, backend="aot_eager", fullgraph=True), scan, arguments)


@pytest.mark.usefixtures("_sizes_from_data")
def test_own_axis_of_a_length_that_depends_on_data(harness, pairs):
    summed = torch.compile(
        lambda x: pairs(x=x[x > 0][None])["y"], backend="aot_eager", fullgraph=True
    )
    for values, sums in [([1, 2, -3, 4, 5, 6], [3, 9, 6]), ([1, -2, -3, 4, -5, -6], [5])]:
        assert summed(torch.tensor(values, device=harness.device).float()).tolist() == [sums]


def saved_and_loaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return torch.export.load(file).module()


@pytest.mark.parametrize("name", [*SIZES, *DROP_INS])
def test_export_can_be_saved(harness, name):
    layer, arguments = problem(harness, name, 19)
    t = torch.export.Dim("t", max=25)
    shapes = {k: {v.shape.index(19): t} if 19 in v.shape else None for k, v in arguments.items()}
    if name == "chunk_decay":  # PyTorch asks whether there is one chunk.
        shapes["adt"] = {2: torch.export.Dim.AUTO}
    program = torch.export.export(layer, (arguments,), dynamic_shapes=(shapes,))
    assert_same(saved_and_loaded(program), layer, problem(harness, name, 21)[1])


LOAD = """
import sys, torch, ssm_kernels
assert ssm_kernels.__file__.startswith(sys.argv[1])
graph, given = torch.export.load("graph.pt2").module(), {"x": torch.ones(1, 4, device=sys.argv[2])}
try:
    graph(given)
except RuntimeError as error:
    print(error)
ssm_kernels.load("moved.mlir")
print(graph(given).tolist())
"""


def test_export_runs_under_another_installation(harness, tmp_path, pairs):
    def sums(x):
        return pairs(x=ssm_kernels.linear_scan(x[..., None], x[..., None])[..., 0])["y"]

    given = {"x": torch.ones(1, 4, device=harness.device)}
    torch.export.save(torch.export.export(Layer(sums, {}), (given,)), tmp_path / "graph.pt2")
    (tmp_path / "pairs.mlir").rename(tmp_path / "moved.mlir")
    for folder in ("python", "kernels"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    with open(tmp_path / "kernels" / "linear_scan.mlir", "a") as file:
        file.write("// As another release might have it.\n")
    path = os.pathsep.join([str(tmp_path / "python"), *map(os.path.abspath, sys.path)])
    library = str(ssm_kernels._library.PATH.parent)
    printed = subprocess.check_output(
        [sys.executable, "-c", LOAD, tmp_path, harness.device],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path, "SSM_LIBRARY_DIR": library},
        text=True,
    )
    assert "the kernel pairs, which is not loaded" in printed
    assert printed.endswith("[[3.0, 7.0]]\n")


def first_release_key(text, path):
    facts = text, str(path), os.environ.get("SSM_ARCH"), False
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def test_graphs_of_the_first_release_still_run(harness, tmp_path, pairs):
    with zipfile.ZipFile(ROOT / "python" / "ssm_kernels" / "_first_release.zip") as archive:
        scan, update = (
            first_release_key(archive.read(f"{name}.mlir"), _built_in.FILES[name])
            for name in ("linear_scan", "state_update")
        )
    own = first_release_key(PAIRS.encode(), tmp_path / "pairs.mlir")
    call, in_place = torch.ops.ssm_kernels.call, torch.ops.ssm_kernels.call_in_place_1

    x = torch.ones(1, 4, 1, device=harness.device)
    assert call(f"{scan}\n\na x\n\nreverse\nh0", [x, x], [True])[0].tolist() == [
        [[4], [3], [2], [1]]
    ]
    assert call(f"{own}\n\nx\n\n\n", [x[..., 0]], [])[0].tolist() == [[2, 2]]
    state, x = torch.ones(1, 1, 1, 1, device=harness.device), x[..., None]
    form = f"{update}\n\nx dt A B C\nstate\ndt_softplus pad_slot write_state\n"
    y = in_place(form, [x, x, 0 * state[0], x, x], [state], [False, -1, True])
    assert (y.flatten().tolist(), state.item()) == ([2, 3, 4, 5], 5)
    with pytest.raises(RuntimeError, match="export the graph again"):
        call(f"{'0' * 16}\n\nx\n\n\n", [x], [])
