#!/usr/bin/env python3
"""Times the kernels beside peers, originals, floors and targets. See docs/benchmarks.md."""

import argparse
import contextlib
import json
import os
import re
import sys
from collections.abc import Iterator
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(_ROOT / "python"), str(_ROOT / "test" / "execution")]
# Children can use CUDA only if no import has started it in this process.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"

import torch  # noqa: E402

import report  # noqa: E402
from measure import Bench  # noqa: E402
from peers import Rival, rivals  # noqa: E402
from rows import ROWS, Row  # noqa: E402
from workers import Job, Pool, Result, Worker  # noqa: E402

Case = tuple[Row, str | None]
_RIVAL_SECONDS = 300
_CORES = len(os.sched_getaffinity(0))


def parse_command_line() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", default="", type=re.compile, metavar="REGEX", help="only rows that match")
    add("--originals", type=Path, metavar="PATH", help="the folder of the original kernels")
    add("--no-peers", action="store_true", help="time neither peers nor originals")
    add("--schedule", metavar="WORDS", help="pin our schedule")
    add("--arch", help="compile for this architecture, not the card's own")
    add("--json", type=Path, metavar="FILE", help="write every measurement there too")
    add("--report", type=Path, metavar="FOLDER", help="write the table and the plot there")
    add("--timeout", type=float, default=30, metavar="SECONDS", help="for a job of ours")
    add("--dry-run", action="store_true", help="check small sizes on the emulator; time nothing")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--list", action="store_true", help="print the rows' names")
    mode("--once", action="store_true", help="call each row once, for a profiler")
    mode("--first-call", action="store_true", help="time each row's first call, with no cache")
    mode("--warm", action="store_true", help="only let the rivals compile, on every core")
    mode("--sweep", type=Path, metavar="FILE", help="time each line's `ROW: schedule words`")
    options = parser.parse_args()
    if options.report and (options.sweep or options.dry_run):
        parser.error("--report needs a table of times, so neither --sweep nor --dry-run")
    return options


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


class Session:
    """One process measures. The other cores compile, and solve the rows' samples."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._bench = Bench("cpu" if options.dry_run else "cuda", options.arch)
        self._device = Worker()
        self.pool = Pool(max(_CORES - 1, 1))
        self._samples: dict[str, Future[Result]] = {}
        self._compiled: dict[tuple[str, str | None], Future[Result]] = {}
        self.card: Result = {}

    def _submit(self, job: Job) -> Future[Result]:
        return self.pool.submit(job, self._options.timeout)

    def _measure(self, job: Job) -> Result:
        return self._device.call(job, self._options.timeout)

    def _solved(self, row: Row) -> Future[Result]:
        if row.name not in self._samples:
            self._samples[row.name] = self._submit(partial(self._bench.solve, row))
        return self._samples[row.name]

    def _needs(self, row: Row, words: str | None) -> list[Future[Result]]:
        """Starts what must be done before this case is measured."""
        needs = []
        for backward in [] if self._options.dry_run else sorted({False, row.backward}):
            key = row.name if backward else row.name.removesuffix("/fb"), words
            if key not in self._compiled:
                job = partial(self._bench.compile, row, words, self.card["arch"], backward)
                self._compiled[key] = self._submit(job)
            needs.append(self._compiled[key])
        return [*needs, self._solved(row)]

    def _start(self, cases: list[Case]) -> list[Future[Result]]:
        if not self._options.dry_run:
            self.card = self._measure(self._bench.describe_card)
            if "failure" in self.card:
                sys.exit(f"no usable GPU: {self.card['failure']}")
            print(f"{self.card['card']}, copy {self.card['copy_tb_per_s']:.2f} TB/s, times in µs")
        started = [future for case in cases for future in self._needs(*case)]
        self._measure(self._bench.prepare)
        return started

    def _ours(self, row: Row, words: str | None, compare: bool = False) -> Result:
        needs = [future.result() for future in self._needs(row, words)]
        failed = next((each for each in needs if "failure" in each), None)
        return failed or self._measure(
            partial(self._bench.ours, row, needs[-1]["sample"], words, compare)
        )

    def _rivals(self, row: Row) -> list[Rival]:
        options = self._options
        roles = [] if options.no_peers else ["peer", "original"][: 2 if options.originals else 1]
        return [each for each in rivals(row) if each.role in roles]

    def _rival(self, row: Row, rival: Rival) -> Result:
        result = self._solved(row).result()
        if "sample" in result:
            job = partial(self._bench.rival, row, result["sample"], rival)
            result = self._device.call(job, _RIVAL_SECONDS)
        return {"role": rival.role, "name": rival.name, **result}

    def table(self, rows: list[Row]) -> Iterator[Result]:
        schedule = self._options.schedule
        started = self._start([(row, schedule) for row in rows])
        print(report.HEADER)
        records: dict[str, Result] = {}
        for row in rows:
            ours = self._ours(row, schedule)
            if "us" in ours and row.host_target:
                wait(started)  # Busy cores would slow the host.
                ours |= self._measure(partial(self._bench.host_time, row))
            others = [self._rival(row, each) for each in self._rivals(row)]
            records[row.name] = {"row": row.name, **row.limits(), "ours": ours, "others": others}
            print(report.line(records[row.name], records), flush=True)
            yield records[row.name]

    def sweep(self, cases: list[Case]) -> Iterator[Result]:
        self._start(cases)
        has_default = False
        for row, words in cases:
            ours = self._ours(row, words, compare=has_default and bool(words))
            if not words:
                has_default = ours.get("right", False)
                print(f"{row.name} (floor {row.floor:.3g}, target {row.target or 0:.4g})")
            label = words or f"(default) {ours.get('schedule', '')}"
            print(f"{report.show_time(ours):>7} {label} {report.fault(ours)}".rstrip(), flush=True)
            yield {"row": row.name, "words": words, "ours": ours}

    def first_calls(self, rows: list[Row]) -> int:
        failed = False
        for row in rows:
            with contextlib.closing(Worker()) as worker:
                job = partial(self._bench.first_call, row.shrunk())
                result = worker.call(job, self._options.timeout)
            times = (f"{direction} {seconds:.2f} s" for direction, seconds in result.items())
            print(f"{row.name:<34}{result.get('failure') or ', '.join(times)}", flush=True)
            failed |= "failure" in result
        return int(failed)

    def warm(self, rows: list[Row]) -> None:
        # The slowest to compile come last among the rows.
        cases = [(row, each, self._solved(row)) for row in rows[::-1] for each in self._rivals(row)]
        jobs = [partial(self._bench.warm, r, s.result()["sample"], each) for r, each, s in cases]
        started = [self.pool.submit(job, _RIVAL_SECONDS) for job in jobs]
        for (row, rival, _), future in zip(cases, started, strict=True):
            print(row.name, rival.name, future.result().get("failure", "ready")[:200], flush=True)


def measure_rows(session: Session, rows: list[Row], options: argparse.Namespace) -> int:
    found = session.sweep(read_sweep(options.sweep, rows)) if options.sweep else session.table(rows)
    records = []
    for record in found:
        records.append(record)
        results = {"version": report.VERSION, **session.card, "rows": records}
        if options.json:  # After each row, so that an interrupted run leaves what it had.
            draft = options.json.with_name(f".{options.json.name}.draft")
            draft.write_text(json.dumps(results, indent=1))
            draft.replace(options.json)
    if options.report:
        report.write(results, options.report)
    return 0 if all(record["ours"].get("right") for record in records) else 1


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
    if options.once:
        for row in rows:
            Bench("cpu" if options.dry_run else "cuda", options.arch).once(row, options.schedule)
        return 0
    session = Session(options)
    try:
        if options.first_call:
            return session.first_calls(rows)
        if options.warm:
            session.warm(rows)
            return 0
        return measure_rows(session, rows, options)
    finally:
        session.pool.close()


if __name__ == "__main__":
    sys.exit(main())
