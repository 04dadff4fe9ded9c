"""Holds the compiler to the interpreter on random programs; see docs/checking.md."""

import argparse
import itertools
import math
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "python"))
sys.path.append(str(Path(__file__).parents[1] / "execution"))

from cases import Call, Case, draw
from compare import Outcome, name_variant
from workers import run_all


def shrink(case: Case, outcome: Outcome, options: argparse.Namespace) -> tuple[Case, Outcome]:
    """A smaller case with the same symptom."""
    tried = {case.call().dumps()}

    def untried() -> Iterator[tuple[Case, Call]]:
        for candidate in case.smaller():
            call = candidate.call()
            if call.dumps() not in tried and len(tried) <= options.shrink:
                tried.add(call.dumps())
                yield candidate, call

    while True:
        for candidate, result in run_all(untried(), options.device, options.jobs):
            if result.symptom == outcome.symptom:
                case, outcome = candidate, result
                break
        else:
            return case, outcome


def save(path: Path, call: Call, outcome: Outcome) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(call.source)
    words = [f"--arch {call.arch}", *(f"-D {word}" for word in name_variant(call, path).split())]
    words += [f"--schedule '{call.schedule}'"] if call.schedule else []
    words += ["--backward"] if call.backward else []
    notes = f"{outcome.kind}: {outcome.detail}".splitlines()[:8]
    notes.append(f"python test/differential/fuzz.py --replay {path}")
    notes.append(f"ssm-compile {path} {' '.join(words)} --emit ptx")
    path.write_text("".join(f"// {line}\n" for line in notes) + call.dumps())


def list_calls(options: argparse.Namespace) -> Iterator[tuple[int | Path, Call]]:
    if options.replay:
        return ((path, Call.loads(path.read_text())) for path in options.replay)
    seeds = options.only or range(options.seed, options.seed + options.count)
    end = time.monotonic() + options.seconds
    in_time = itertools.takewhile(lambda _: time.monotonic() < end, seeds)
    return ((seed, draw(seed).call()) for seed in in_time)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--only", type=int, nargs="+", metavar="SEED", help="run just these")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start none after this")
    parser.add_argument("--device", choices=["emulator", "gpu"], default="emulator")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--save", type=Path, help="a folder for the failures")
    parser.add_argument("--shrink", type=int, default=0, help="runs to spend on each saved one")
    parser.add_argument("--replay", type=Path, nargs="+", help="run saved failures instead")
    parser.add_argument("--verbose", action="store_true", help="list the programs that agree too")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    counts: Counter[str] = Counter()
    failed = False
    pinned: dict[int | Path, bool] = {}

    def noted() -> Iterator[tuple[int | Path, Call]]:
        for key, call in list_calls(options):
            pinned[key] = bool(call.schedule)
            yield key, call

    refused_by_default, start = 0, time.monotonic()
    for key, outcome in run_all(noted(), options.device, options.jobs):
        counts[outcome.kind] += 1
        refused_by_default += outcome.kind == "refused" and not pinned[key]
        failed |= outcome.is_failure
        if outcome.kind != "agrees" or options.verbose:
            name = f"{key} (pinned)" if pinned[key] else key
            print(
                f"{name}: {outcome.kind} in {outcome.seconds:.1f} s: {outcome.summary}", flush=True
            )
        if (done := sum(counts.values())) % 100 == 0:
            print(f"{done} programs in {time.monotonic() - start:.0f} s", flush=True)
        if options.save and outcome.kind != "agrees" and isinstance(key, int):
            case, outcome = shrink(draw(key), outcome, options)
            save(options.save / f"seed-{key}.mlir", case.call(), outcome)
    print(", ".join(f"{kind}: {count}" for kind, count in counts.most_common()))
    unpinned = len(pinned) - sum(pinned.values())
    print(f"refused with the default schedules: {refused_by_default} of {unpinned}")
    return int(failed or not counts["agrees"])


if __name__ == "__main__":
    sys.exit(main())
