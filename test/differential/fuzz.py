"""Holds the compiler to the interpreter on random programs; see docs/checking.md."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from cases import Call, Case, draw
from compare import Outcome, compare


def shrink(case: Case, outcome: Outcome, device: str, runs: int) -> tuple[Case, Outcome]:
    """A smaller case with the same symptom, found in at most that many runs."""
    tried: set[str] = set()
    while True:
        for candidate in case.smaller():
            call = candidate.call()
            if call.dumps() in tried or call == case.call():
                continue
            if len(tried) >= runs:
                return case, outcome
            tried.add(call.dumps())
            result = compare(call, device)
            if result.symptom == outcome.symptom:
                case, outcome = candidate, result
                break
        else:
            return case, outcome


def save(path: Path, call: Call, outcome: Outcome) -> None:
    words = [f"--arch {call.arch}", *(f"-D {word}" for word in outcome.variant.split())]
    words += [f"--schedule {call.schedule}"] if call.schedule else []
    words += ["--backward"] if call.backward else []
    notes = f"{outcome.kind}: {outcome.detail}".splitlines()[:8]
    notes.append(f"python test/differential/fuzz.py --replay {path}")
    notes.append(f"ssm-compile {path} {' '.join(words)} --emit ptx")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"// {line}\n" for line in notes) + call.dumps())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--device", choices=["emulator", "gpu"], default="emulator")
    parser.add_argument("--save", type=Path, help="a folder for each new kind of failure")
    parser.add_argument("--shrink", type=int, default=40, help="runs to spend on a saved failure")
    parser.add_argument("--replay", type=Path, nargs="+", help="run saved failures instead")
    options = parser.parse_args()

    outcomes = []
    for path in options.replay or []:
        outcomes.append(compare(Call.loads(path.read_text()), options.device))
        print(f"{path}: {outcomes[-1].kind} {outcomes[-1].detail}", flush=True)
    for seed in [] if options.replay else range(options.seed, options.seed + options.count):
        case = draw(seed)
        outcome = compare(case.call(), options.device)
        if outcome.kind != "agrees":
            print(
                f"seed {seed}: {outcome.kind}: {outcome.detail.partition(chr(10))[0]}", flush=True
            )
        # Wrong values and crashes may have any number of causes.
        is_new = outcome.kind in ("differs", "crash") or all(
            each.symptom != outcome.symptom for each in outcomes
        )
        outcomes.append(outcome)
        if options.save and outcome.is_failure and is_new:
            case, outcome = shrink(case, outcome, options.device, options.shrink)
            save(options.save / f"seed-{seed}.mlir", case.call(), outcome)

    counts = Counter(each.kind for each in outcomes)
    print(", ".join(f"{kind}: {count}" for kind, count in counts.most_common()))
    return int(any(each.is_failure for each in outcomes))


if __name__ == "__main__":
    sys.exit(main())
