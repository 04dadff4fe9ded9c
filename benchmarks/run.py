#!/usr/bin/env python3
"""Times the kernels beside peers, originals, floors and targets. See docs/benchmarks.md."""

import argparse
import contextlib
import re
import sys
from functools import partial
from pathlib import Path

import _checkout  # noqa: F401
import report
from log import Log
from measure import Bench
from peers import rivals
from row import Row
from rows import ROWS
from session import Case, Session
from table import Table
from workers import Worker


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
    add("--timeout", type=float, default=60, metavar="SECONDS", help="for a job of ours")
    add("--limit", type=float, metavar="SECONDS", help="stop then, and keep what was measured")
    add("--choices", type=Path, metavar="FILE", help="keep what the peers' autotuners choose there")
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


def choose_rows(pattern: re.Pattern[str]) -> list[Row]:
    """Those that match, and those that their targets refer to."""
    matched = [row for row in ROWS if pattern.search(row.name)]
    names = {row.name for row in matched} | {row.baseline[0] for row in matched if row.baseline}
    return [row for row in ROWS if row.name in names]


def sweep_schedules(session: Session, cases: list[Case], log: Log) -> None:
    session.start(cases)
    has_default = False
    for row, words in cases:
        ours = session.ours(row, words, compare=has_default and bool(words))
        if not words:
            has_default = ours.get("right", False)
            print(f"{row.name} (floor {row.floor:.3g}, target {row.target or 0:.4g})")
        label = words or f"(default) {ours.get('schedule', '')}"
        print(f"{report.show_time(ours):>7} {label} {report.fault(ours)}".rstrip(), flush=True)
        log.put(f"{row.name}: {words}", {"row": row.name, "words": words, "ours": ours})


def first_calls(bench: Bench, rows: list[Row], timeout: float) -> int:
    failed = False
    for row in rows:
        with contextlib.closing(Worker()) as worker:
            result = worker.call(partial(bench.first_call, row.shrunk()), timeout)
        times = (f"{direction} {seconds:.2f} s" for direction, seconds in result.items())
        print(f"{row.name:<36}{result.get('failure') or ', '.join(times)}", flush=True)
        failed |= "failure" in result
    return int(failed)


def warm(session: Session, rows: list[Row], roles: list[str]) -> None:
    # The slowest to compile come last among the rows.
    cases = [(row, each) for row in rows[::-1] for each in rivals(row) if each.role in roles]
    for row, _ in cases:
        session.solved(row)
    for (row, rival), future in [(case, session.warm(*case)) for case in cases]:
        print(row.name, rival.name, future.result().get("failure", "ready")[:200], flush=True)


def main() -> int:
    options = parse_command_line()
    rows = choose_rows(options.rows)
    if not rows:
        sys.exit(f"no row matches '{options.rows.pattern}'; --list names them")
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return 0
    if options.dry_run:
        rows = [row.shrunk() for row in rows]
    if options.originals:
        sys.path.append(str(options.originals))
    roles = [] if options.no_peers else ["peer", "original"][: 2 if options.originals else 1]
    bench = Bench("cpu" if options.dry_run else "cuda", options.arch)
    session, log = Session(bench, options.timeout, options.choices), None
    with session.running(options.limit):
        if options.once:
            for row in rows:
                if options.rows.search(row.name):
                    bench.once(row, options.schedule)
            return 0
        if options.first_call:
            return first_calls(bench, rows, options.timeout)
        if options.warm:
            warm(session, rows, roles)
            return 0
        session.find_card()
        log = Log(options.json, session.card, (row.name for row in rows))
        if options.sweep:
            sweep_schedules(session, read_sweep(options.sweep, rows), log)
        else:
            Table(session, log, roles, options.schedule).measure(rows)
    if log and log.records and options.report:
        report.write(log.results(), options.report)
    return 0 if log and log.all_right() and not session.cut_short else 1


if __name__ == "__main__":
    sys.exit(main())
