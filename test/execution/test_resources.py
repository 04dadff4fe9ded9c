"""What the kernels use of each architecture, by ssm-compile's report. It needs no GPU."""

import os
import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.compiled

KERNELS = Path(__file__).parents[2] / "kernels"
# The most bytes of shared memory that a block may have.
SHARED = dict(sm_80=166912, sm_86=101376, sm_89=101376, sm_90a=232448, sm_100=232448, sm_120=101376)
MIMO = "mimo_o=f32 mimo_z=f32 D=f32 "
MIMO_BF16 = MIMO + "q=bf16 k=bf16 v=bf16 z=bf16 trap=bf16 h_last=none k_last=none "
MAMBA3_BF16 = "q=bf16 k=bf16 v=bf16 z=bf16 trap=bf16 angles=bf16 D=f32 "
SCAN_BF16 = "u=bf16 dt=bf16 B=bf16 C=bf16 z=bf16 D=f32 dt_bias=f32 dt_softplus=true "
HEADLINE = {
    "linear_scan": "",
    "selective_states": "n=8",
    "selective_scan": SCAN_BF16 + "n=16",
    "state_update": "x=bf16 dt.broadcast=p A.broadcast=p+n p=64 n=128",
    "chunk_decay": "chunk=16",
    "mimo_forward": MIMO_BF16 + "n=128 p=64 r=4 m=32",
    "ssd": "x=bf16 dt=bf16 B=bf16 C=bf16 D=f32 dt_bias=f32 dt_softplus=true n=128 p=64",
    "mamba3": MAMBA3_BF16 + "adjacent_pairs=true n=128 p=64 r=1 m=32",
    "mamba3_step": MAMBA3_BF16 + MIMO + "mimo_v=f32 n=128 p=64 r=4 m=32",
}


def launches(tmp_path, kernel, variant, arch, *flags):
    """Each launch's figures, the preferred candidate's first."""
    tool = Path(os.environ["SSM_LIBRARY_DIR"], "..", "bin", "ssm-compile")
    bindings = [f"-D{word}" for word in variant.split()]
    command = [tool, KERNELS / f"{kernel}.mlir", *bindings, *flags, "--arch", arch, "--report"]
    finished = subprocess.run([*command, "-o", tmp_path / "bundle"], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    # ptxas numbers its notes on a wgmma that it has serialised from C7500.
    assert "(C75" not in finished.stdout + finished.stderr
    figures = (
        r"(?P<shared>\d+) bytes shared, (?P<spilled>\d+) bytes spilled.*\((?P<gemm>\d+) on GEMM"
    )
    matches = list(re.finditer(figures, finished.stdout + finished.stderr))
    assert matches, finished.stdout
    return [{name: int(text) for name, text in match.groupdict().items()} for match in matches]


# Every pair would take minutes, so the other architectures share the kernels out.
COMPILED = {
    "sm_90a": list(HEADLINE),
    "sm_80": ["ssd", "selective_states"],
    "sm_86": ["mimo_forward", "selective_scan"],
    "sm_89": ["mamba3", "chunk_decay"],
    "sm_100": ["ssd", "state_update"],
    "sm_120": ["ssd", "linear_scan", "mamba3_step"],
}


@pytest.mark.parametrize(
    ("arch", "kernel"), [(arch, kernel) for arch, kernels in COMPILED.items() for kernel in kernels]
)
def test_headline_variant_fits(tmp_path, arch, kernel):
    found = launches(tmp_path, kernel, HEADLINE[kernel], arch)
    assert max(launch["shared"] for launch in found) <= SHARED[arch]
    if arch == "sm_90a":
        assert (found[0]["spilled"], found[0]["gemm"]) == (0, 0)


@pytest.mark.parametrize("keys", ["n=128", "n=256"])
def test_two_blocks_of_ssd_share_an_a100_processor(tmp_path, keys):
    preferred = launches(tmp_path, "ssd", HEADLINE["ssd"].replace("n=128", keys), "sm_80")[0]
    assert 2 * preferred["shared"] + 1024 <= SHARED["sm_80"]


@pytest.mark.parametrize("types", [MIMO_BF16, MIMO + "z=f32 "], ids=["bf16", "f32"])
def test_largest_state_fits_a_consumer_card(tmp_path, types):
    found = launches(tmp_path, "mimo_forward", types + "n=256 p=128 r=8 m=64", "sm_86")
    assert max(launch["shared"] for launch in found) <= SHARED["sm_86"]


@pytest.mark.gradient
@pytest.mark.parametrize("arch", ["sm_89", "sm_120"])
def test_mamba3_backward_fits_a_consumer_card(tmp_path, arch):
    variant = MAMBA3_BF16 + MIMO + "mimo_v=f32 n=64 p=64 r=4 m=16"
    found = launches(tmp_path, "mamba3", variant, arch, "--backward")
    assert max(launch["shared"] for launch in found) <= SHARED[arch]


@pytest.mark.gradient
def test_no_launch_of_the_mimo_backward_spills_much(tmp_path):
    variant = MIMO + "q=bf16 k=bf16 v=bf16 z=bf16 trap=bf16 d_y=bf16 n=128 p=64 r=4 m=32"
    found = launches(tmp_path, "mimo_forward", variant, "sm_90a", "--backward")
    assert max(launch["spilled"] for launch in found) <= 512
