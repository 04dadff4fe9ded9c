#!/usr/bin/env python3
"""Times `selective_scan` and `ssd` against mamba-ssm on random shapes. See docs/benchmarks.md."""

import argparse
import re
import sys
from pathlib import Path

import _checkout  # noqa: F401
import ratios
import report
import shapes
from log import Log
from measure import Bench
from session import Session
from table import Table
from workers import Result

_MOST_SETS = 8


def parse_command_line() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--shapes", type=int, default=200, metavar="COUNT", help="how many to draw")
    add("--seed", type=int, default=0)
    add("--rows", default="", type=re.compile, metavar="REGEX", help="only rows that match")
    add("--no-peers", action="store_true", help="time only ours")
    add("--json", type=Path, metavar="FILE", help="write every measurement there")
    add("--report", type=Path, metavar="FILE", help="write the summary there, in Markdown")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="for a job of ours")
    add("--limit", type=float, metavar="SECONDS", help="stop then, and keep what was measured")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--list", action="store_true", help="print the rows' names")
    mode("--dry-run", action="store_true", help="check small sizes on the emulator; time nothing")
    mode("--saved", nargs="+", type=Path, metavar="JSON", help="sum up these runs; time nothing")
    options = parser.parse_args()
    if options.report and options.dry_run:
        parser.error("--report needs times, so not --dry-run")
    return options


def sum_up(results: Result, path: Path | None) -> int:
    """Succeeds if every row that was measured is right and no slower than the peer."""
    if "card" in results:
        text = ratios.page(results)
        print(f"\n{text}", end="")
        if path:
            path.write_text(text, "utf-8")
    return int(any(map(ratios.needs_attention, results["rows"])))


def main() -> int:
    options = parse_command_line()
    if options.saved:
        runs = {(each.get("shapes"), each.get("seed")) for each in map(report.read, options.saved)}
        if len(runs) > 1 or (None, None) in runs:
            sys.exit("the files must come from sweep.py, with one seed and one count of shapes")
        return sum_up(report.merge(options.saved), options.report)
    drawn = shapes.draw(options.shapes, options.seed)
    rows = [row for row in drawn if options.rows.search(row.name)]
    if not rows:
        sys.exit(f"no row matches '{options.rows.pattern}'; --list names them")
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return 0
    if options.dry_run:
        rows = [row.shrunk() for row in rows]
    bench = Bench("cpu" if options.dry_run else "cuda", None, _MOST_SETS, weighs_memory=False)
    session, log = Session(bench, options.timeout), None
    with session.running(options.limit):
        session.find_card()
        header = session.card | {"shapes": options.shapes, "seed": options.seed}
        log = Log(options.json, header, (row.name for row in rows))
        roles = [] if options.no_peers else ["peer"]
        Table(session, log, roles, show=ratios.needs_attention).measure(rows, shapes.tuned_on)
    return int(not log or sum_up(log.results(), options.report) or session.cut_short)


if __name__ == "__main__":
    sys.exit(main())
