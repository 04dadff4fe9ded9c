"""Leaves out, doubles and swaps each pass from ssm-choose-schedule on.

ssm-opt must either refuse and name a pass to run, or give code that the emulator finds free
of races and whose values are those of the whole pipeline. With no arguments, it tries every
case. The tools must be on PATH.
"""

import argparse
import json
import math
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
KERNELS = HERE.parents[1] / "kernels"


class Case(NamedTuple):
    source: Path
    sizes: str
    words: str
    bindings: str = ""
    ranges: str = ""
    arch: str = "sm_80"
    seed: str = ""  # The gradient that a backward pass takes.
    tolerance: float = 1e-4


SCAN = Case(KERNELS / "linear_scan.mlir", "b=1,t=300,c=8", "parallel", ranges="a=0.9:1")
SSD = Case(
    KERNELS / "ssd.mlir",
    "b=1,t=150,h=2,p=64,g=1,n=64",
    "serial wgmma=1 tma=1 chunk=64",
    "n=64,p=64,x=bf16,B=bf16,C=bf16",
    "A=-1:-0.1,dt=0.01:0.1",
    "sm_90a",
    tolerance=2e-2,
)
CASES = {
    "parallel": SCAN,
    "lookback": SCAN._replace(words="lookback chunk=64"),
    "chunked": SCAN._replace(words="chunked chunk=16"),
    "scan-backward": SCAN._replace(words="serial", sizes="b=1,t=50,c=8", seed="d_h=f32"),
    "two-ways": Case(HERE / "Inputs/two-ways.mlir", "t=50,c=8", "serial"),
    "decode": Case(
        KERNELS / "state_update.mlir",
        "slot=2,b=2,t=3,h=2,p=16,g=1,n=16",
        "serial",
        "n=16,p=16",
        "A=-1:-0.1,dt=0.01:0.1",
    ),
    "packed": SSD._replace(
        sizes="b=1,t=70,h=1,p=16,g=1,n=16,bounds=4",
        words="serial",
        bindings="n=16,p=16,cu_seqlens=i32",
        ranges=SSD.ranges + ",cu_seqlens=0:70",
    ),
    "mimo": SSD,
    "mimo-backward": SSD._replace(words="serial", seed="d_y=bf16"),
}


def list_front_passes(case):
    variant = "differentiate" if case.seed else "specialize"
    bindings = f" bindings={case.bindings}" if case.bindings else ""
    names = ["inline", "check", f"{variant}=exact-strides{bindings}", "expand-recurrence"]
    names += ["expand-sequences", "expand-axes", "expand-take", "approximate-math", "merge-loads"]
    return [f"ssm-{name}" for name in names] + ["cse"]


def list_passes(case):
    """The order of lib/Pipeline/Lowering.cpp."""
    choose = f"ssm-choose-schedule=arch={case.arch}"
    clean = ["canonicalize", "cse"]
    schedule = [choose, "ssm-split-axes", "ssm-expand-mimo", "ssm-chunk-scans", *clean]
    tiles = ["assign-layouts", "stage-shared", "use-warpgroups", "use-tensor-copies", "swizzle"]
    tiles += ["order-ops", "pipeline", "allocate-shared", "place-barriers"]
    return [
        f"{choose} words='{case.words}'",
        *["ssm-expand-mimo-gradient", "ssm-save-extremes", *schedule],
        *["ssm-outline-launches", *clean, *schedule, "ssm-fuse-carries", *clean],
        *[f"ssm-estimate-times=arch={case.arch}", "ssm-order-sequences", "ssm-tile", "cse"],
        *[f"tile-{name}" for name in tiles],
        f"convert-tile-to-nvvm=arch={case.arch}",
    ]


def run(command, text=None):
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=600)


class Refused(Exception):
    pass


def optimize(text, passes):
    result = run(["ssm-opt", *[f"--{name}" for name in passes]], text)
    if result.returncode == 0:
        return result.stdout
    errors = re.findall(r"error: .*", result.stderr) or [result.stderr[:400]]
    if result.returncode == 1 and re.search(r"; run (it before )?(ssm|tile|convert)-", errors[0]):
        raise Refused(errors[0])
    raise AssertionError(f"status {result.returncode}: {errors[0]}")


def read_tensors(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        if name == "__metadata__":
            continue
        raw = data[start:][slice(*entry["data_offsets"])]
        if entry["dtype"] == "BF16":
            raw = b"".join(b"\0\0" + raw[i : i + 2] for i in range(0, len(raw), 2))
        tensors[name] = struct.unpack(f"{len(raw) // 4}f", raw)
    return tensors


def emulate(case, code):
    with tempfile.TemporaryDirectory() as folder:
        kernel, output = Path(folder, "kernel.mlir"), Path(folder, "out.safetensors")
        kernel.write_text(code)
        flags = ["--device=emulator", f"--arch={case.arch}", f"--random={case.sizes}"]
        flags += [f"--range={case.ranges}"] if case.ranges else []
        flags += [f"-D{word}" for word in [*case.bindings.split(","), case.seed] if word]
        result = run(["ssm-run", kernel, *flags, "-o", output])
        assert result.returncode == 0, result.stderr[:400]
        return read_tensors(output)


def compare(case, got, wanted):
    assert got.keys() == wanted.keys()
    for name, values in wanted.items():
        scale = math.hypot(*values)
        assert math.dist(got[name], values) <= case.tolerance * scale, f"other values in {name}"


def list_changes(passes):
    """Each is a description, a range of passes, and what takes its place."""
    for i, name in enumerate(passes):
        yield f"twice {name}", i, i + 1, [name, name]
        if i + 1 < len(passes):
            yield f"without {name}", i, i + 1, []
            yield f"{passes[i + 1]} before {name}", i, i + 2, [passes[i + 1], name]


def check(name, case, verbose):
    passes = list_passes(case)
    steps = [optimize(case.source.read_text(), list_front_passes(case))]
    for each in passes:
        steps.append(optimize(steps[-1], [each]))
    wanted = emulate(case, steps[-1])
    known = {steps[-1]}
    refused = failed = 0
    for change, first, last, replacement in list_changes(passes):
        try:
            changed = optimize(steps[first], replacement) if replacement else steps[first]
            if changed == steps[last]:
                continue
            code = optimize(changed, passes[last:])
            if code not in known:
                compare(case, emulate(case, code), wanted)
                known.add(code)
        except Refused as refusal:
            refused += 1
            if verbose:
                print(f"{name}: {first}: {change}: {refusal}")
        except AssertionError as failure:
            failed += 1
            print(f"{name}: {first}: {change}: FAILED: {failure}", flush=True)
    print(f"{name}: {refused} refused, {len(known) - 1} ran, {failed} failed", flush=True)
    return failed == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("-v", "--verbose", action="store_true", help="print each refusal")
    options = parser.parse_args()
    results = [check(name, CASES[name], options.verbose) for name in options.cases or CASES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
