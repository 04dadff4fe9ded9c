#!/usr/bin/env python3
"""Times the kernels beside peers, originals, floors and targets. See docs/benchmarks.md."""

import argparse
import json
import os
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(_ROOT / "python"), str(_ROOT / "test" / "execution")]

import torch  # noqa: E402

import workers  # noqa: E402
from measure import Bench, Result  # noqa: E402
from peers import rivals  # noqa: E402
from rows import ROWS, Row  # noqa: E402

Case = tuple[Row, str | None]
_COLUMNS = "{:<34}{:>8}{:>8}{:>9}{:>8}{:>8}  {}"


def parse_command_line() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", default="", type=re.compile, metavar="REGEX", help="only rows that match")
    add("--originals", type=Path, metavar="PATH", help="the folder of the original kernels")
    add("--no-peers", action="store_true", help="time neither peers nor originals")
    add("--schedule", metavar="WORDS", help="pin our schedule")
    add("--arch", help="compile for this architecture, not the card's own")
    add("--json", type=Path, metavar="FILE", help="write every measurement there too")
    add("--timeout", type=float, default=90, metavar="SECONDS", help="for each measurement")
    add("--dry-run", action="store_true", help="check small sizes on the emulator; time nothing")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--list", action="store_true", help="print the rows' names")
    mode("--once", action="store_true", help="call each row once, for a profiler")
    mode("--sweep", type=Path, metavar="FILE", help="time each line's `ROW: schedule words`")
    return parser.parse_args()


def read_sweep(path: Path, rows: list[Row]) -> list[Case]:
    """For each row that the file names, the default schedule and then the file's."""
    lines = [line.partition("#")[0] for line in path.read_text("utf-8-sig").splitlines()]
    entries = [line.partition(":")[::2] for line in lines if line.strip()]
    for pattern, _ in entries:
        if not any(re.fullmatch(pattern.strip(), row.name) for row in ROWS):
            print(f"{path}: no row is named {pattern.strip()}")
    cases: list[Case] = []
    for row in rows:
        words = [
            text.strip() or None for key, text in entries if re.fullmatch(key.strip(), row.name)
        ]
        cases += [(row, each) for each in dict.fromkeys([None, *words]) if words]
    return cases


def show_time(result: Result) -> str:
    if "failure" in result:
        return "failed"
    text = show_us(result["us"]) if "us" in result else "ran"
    return text if result["right"] else f"!{text}"


def show_us(us: float) -> str:
    return f"{us:.0f}" if us >= 100 else f"{us:.3g}"


def show_fault(result: Result) -> str:
    if "failure" in result:
        return " ".join(result["failure"].split())[:200]
    if result["right"]:
        return ""
    other = f", {result['difference']:.1e} from the default" if "difference" in result else ""
    return f"WRONG: error {result['error']:.1e}{other}"


def show_row(row: Row, ours: Result, others: list[Result]) -> str:
    def best(role: str) -> Result | None:
        found = [each for each in others if each["role"] == role]
        return min(found, key=lambda each: ("failure" in each, each.get("us", 0)), default=None)

    peer, original = best("peer"), best("original")
    notes = [ours.get("schedule", ""), show_fault(ours)]
    if "us" in ours and ours["right"]:
        notes.append(
            "met" if ours["us"] <= row.target else f"{ours['us'] / row.target:.2f}x target"
        )
    if "peak_mb" in ours:
        notes.append(f"{ours['peak_mb']:.0f} MB")
        notes.append(f"(peer {peer['peak_mb']:.0f})" if peer and "peak_mb" in peer else "")
        notes.append(f"(target {row.memory_target:.0f})" if row.memory_target else "")
    if "host_us" in ours:
        notes.append(f"host {ours['host_us']:.1f}")
    notes += [f"[{each['name']}: {show_fault(each)[:120]}]" for each in others if show_fault(each)]
    times = [show_time(each) if each else "" for each in (ours, peer, original)]
    limits = show_us(row.floor), show_us(row.target)
    return _COLUMNS.format(row.name, *times, *limits, " ".join(filter(None, notes)))


class Session:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self.bench = Bench("cpu" if options.dry_run else "cuda", options.arch)
        self.card: Result = {}

    def _run(self, jobs: list[workers.Job], processes: int = 1) -> Iterator[Result]:
        return workers.run(jobs, processes, self._options.timeout)

    def compile(self, cases: list[Case]) -> list[Result]:
        """Compiles on every core, so that the GPU never waits for it."""
        if self._options.dry_run:
            return [{} for _ in cases]
        (self.card,) = self._run([self.bench.describe_card])
        if "failure" in self.card:
            sys.exit(f"no usable GPU: {self.card['failure']}")
        print(f"{self.card['card']}, copy {self.card['copy_tb_per_s']:.2f} TB/s, times in µs")
        arch = self._options.arch or self.card["arch"]
        jobs: list[workers.Job] = [partial(self.bench.compile, *case, arch) for case in cases]
        return list(self._run(jobs, len(os.sched_getaffinity(0))))

    def table(self, rows: list[Row]) -> Iterator[Result]:
        options = self._options
        compiled = self.compile([(row, options.schedule) for row in rows])
        roles = [] if options.no_peers else ["peer", "original"][: 2 if options.originals else 1]
        chosen = [[each for each in rivals(row) if each.role in roles] for row in rows]
        jobs: list[workers.Job] = []
        for row, failed, others in zip(rows, compiled, chosen, strict=True):
            jobs += [] if failed else [partial(self.bench.ours, row, options.schedule)]
            jobs += [partial(self.bench.rival, row, each) for each in others]
        results = self._run(jobs)
        print(_COLUMNS.format("row", "ours", "peer", "original", "floor", "target", ""))
        for row, failed, others in zip(rows, compiled, chosen, strict=True):
            ours = failed or next(results)
            measured = [{"role": each.role, "name": each.name, **next(results)} for each in others]
            print(show_row(row, ours, measured), flush=True)
            limits = {"floor": row.floor, "target": row.target}
            yield {"row": row.name, **limits, "ours": ours, "others": measured}

    def sweep(self, cases: list[Case]) -> Iterator[Result]:
        compiled = self.compile(cases)
        jobs: list[workers.Job] = []
        has_default = False
        for (row, words), failed in zip(cases, compiled, strict=True):
            has_default = has_default if words else not failed
            if not failed:
                candidate = partial(self.bench.candidate, row, words or "", has_default)
                jobs.append(candidate if words else partial(self.bench.ours, row))
        results = self._run(jobs)
        for (row, words), failed in zip(cases, compiled, strict=True):
            ours = failed or next(results)
            if not words:
                print(f"{row.name} (floor {show_us(row.floor)}, target {show_us(row.target)})")
            label = words or f"(default) {ours.get('schedule', '')}"
            print(f"{show_time(ours):>7} {label} {show_fault(ours)}".rstrip(), flush=True)
            yield {"row": row.name, "words": words, "ours": ours}


def main() -> int:
    options = parse_command_line()
    rows = [row for row in ROWS if options.rows.search(row.name)]
    if not rows:
        sys.exit(f"no row matches '{options.rows.pattern}'; --list names them")
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return 0
    if options.dry_run:
        rows = [row.shrunk() for row in rows]
    if options.originals:
        sys.path.append(str(options.originals))
    torch.set_num_threads(1)
    session = Session(options)
    if options.once:
        for row in rows:
            session.bench.once(row, options.schedule)
        return 0

    found = session.sweep(read_sweep(options.sweep, rows)) if options.sweep else session.table(rows)
    records = []
    for record in found:
        records.append(record)
        if options.json:  # After each row, so that an interrupted run leaves what it had.
            draft = options.json.with_name(f".{options.json.name}.draft")
            draft.write_text(json.dumps({"version": 1, **session.card, "rows": records}, indent=1))
            draft.replace(options.json)
    return 0 if all(record["ours"].get("right") for record in records) else 1


if __name__ == "__main__":
    sys.exit(main())
