#!/usr/bin/env python3
"""Shows what run.py measured: as a table and a plot, or against an earlier run."""

import argparse
import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Result = dict[str, Any]
VERSION = 1
_SLOWER = 1.03
_COLUMNS = "{:<38}{:>8}{:>8}{:>9}{:>8}{:>8}  {}"
HEADER = _COLUMNS.format("row", "ours", "peer", "original", "floor", "target", "")
_HEADLINE = {
    "Mamba-1": "selective/8x2048x4096x16/c",
    "Mamba-2": "ssd/8x4096x32",
    "Gated DeltaNet": "gdn/8x4096x32",
    "KDA": "kda/8x4096x32",
    "GLA": "gla/8x4096x32",
    "RWKV-7": "rwkv7/8x4096x64",
}
_DIRECTIONS = {"Forward": "", "Forward + backward": "/fb"}
_REPEATABLE_SVG: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "ssm"}


def show_us(us: float | None) -> str:
    """Three significant digits, or the whole number."""
    return "" if us is None else f"{us:.0f}" if us >= 99.95 else f"{us:#.3g}"


def show_time(result: Result | None) -> str:
    if result is None:
        return ""
    if "failure" in result:
        return "failed"
    text = show_us(result["us"]) if "us" in result else "ran"
    return text if result["right"] else f"!{text}"


def fault(result: Result) -> str:
    if "failure" in result:
        return " ".join(result["failure"].split())[:200]
    if result["right"]:
        return ""
    if "difference" in result:
        return f"WRONG: {result['difference']:.1e} from the default"
    return f"WRONG: error {result['error']:.1e} in {result['worst']}"


def _best(record: Result, *roles: str) -> Result | None:
    """The fastest rival. One that is not installed has not failed, so it is left out."""
    found = [
        each
        for each in record["others"]
        if each["role"] in roles
        and not each.get("failure", "").startswith(("ImportError", "ModuleNotFoundError"))
    ]
    return min(found, key=lambda each: ("failure" in each, each.get("us", 0)), default=None)


def _target(record: Result, records: Mapping[str, Result]) -> float | None:
    """The strictest limit on our time. One that needs a missing measurement is left out."""
    limits = [record["target"]]
    if record["speedup"] and (rival := _best(record, "peer", "original")) and "us" in rival:
        limits.append(rival["us"] / record["speedup"])
    if record["baseline"]:
        name, factor = record["baseline"]
        if name in records and "us" in records[name]["ours"]:
            limits.append(records[name]["ours"]["us"] * factor + record.get("allowance", 0))
    return min(filter(None, limits), default=None)


def _verdict(value: float, limit: float | None) -> str:
    if limit is None:
        return ""
    percent = 100 * (value / limit - 1)
    return "met" if value <= limit else f"missed by {'<1' if percent < 1 else round(percent)}%"


def _times(record: Result, records: Mapping[str, Result]) -> list[str]:
    ours, target = record["ours"], _target(record, records)
    times = map(show_time, (ours, _best(record, "peer"), _best(record, "original")))
    verdict = _verdict(ours["us"], target) if "us" in ours else ""
    if verdict == "met" and not ours["right"]:
        verdict = ""  # Wrong values meet no target.
    return [*times, show_us(record["floor"]), show_us(target), verdict]


def line(record: Result, records: Mapping[str, Result]) -> str:
    """A row for the terminal, with its faults."""
    *times, verdict = _times(record, records)
    ours, peer = record["ours"], _best(record, "peer") or {}
    notes = [ours.get("schedule", ""), fault(ours), verdict]
    if "peak_mb" in ours:
        notes.append(f"{ours['peak_mb']:.0f} MB")
        notes.append(f"(peer {peer['peak_mb']:.0f})" if "peak_mb" in peer else "")
        notes.append(f"(target {record['memory_target']:.0f})" if record["memory_target"] else "")
    if "host_us" in ours:
        notes.append(f"host {ours['host_us']:.1f}")
    notes += [f"[{each['name']}: {fault(each)[:120]}]" for each in record["others"] if fault(each)]
    return _COLUMNS.format(record["row"], *times, " ".join(filter(None, notes)))


def markdown(header: list[str], rows: list[list[str]]) -> list[str]:
    lines = [header, ["---", *["--:"] * (len(header) - 2), "---"], *rows]
    return ["", *(f"| {' | '.join(cells)} |" for cells in lines)] if rows else []


def _remark(ours: Result, peer: Result | None) -> str:
    """The page's last column, which has what went wrong and the rows that we lose."""
    if "failure" in ours:
        return "**failed**"
    if not ours["right"]:
        return f"**`{ours['worst']}` has error {ours['error']:.1e}, over {ours['bound']:.0e}**"
    return "**slower**" if peer and peer.get("us", math.inf) < ours["us"] else ""


def _page(results: Result) -> str:
    times, memory, host = [], [], []
    for record in results["rows"]:
        name, ours, peer = f"`{record['row']}`", record["ours"], _best(record, "peer")
        rival = f"{peer['name']} {show_time(peer)}" if peer else ""
        times.append([name, show_time(ours), rival, show_us(record["floor"]), _remark(ours, peer)])
        if "peak_mb" in ours and peer and "peak_mb" in peer:
            sizes = ours["peak_mb"], peer["peak_mb"]
            remark = "**larger**" if sizes[0] > sizes[1] else ""
            memory.append([name, show_us(sizes[0]), f"{peer['name']} {show_us(sizes[1])}", remark])
        if "host_us" in ours:
            host.append([name, show_us(ours["host_us"]), ""])
    lines = [
        "# Results",
        "",
        f"Measured on one {results['card']}, whose copy bandwidth was"
        f" {results['copy_tb_per_s']:.2f} TB/s, with code for {results['arch']} under PyTorch"
        f" {results['torch']}.",
        *(["It joins several runs on that kind of card."] if results.get("joined") else []),
        "`benchmarks/run.py --report` wrote this page; [benchmarks.md](benchmarks.md) has the"
        " method, and the peers that it cannot run. An empty cell was not measured, and `!` marks a"
        " time whose values are out of bounds. Floors are an H100's, whose copy bandwidth is"
        " 3.05 TB/s.",
        "",
        "![Each row's time as a multiple of its floor](results.svg)",
        *markdown(["Time, µs", "Ours", "Fastest peer", "Floor", ""], times),
        *markdown(["Peak memory, MB", "Ours", "Fastest peer", ""], memory),
        *markdown(["Host time from Python, µs", "Ours", ""], host),
    ]
    return "\n".join(lines) + "\n"


def _plot(results: Result, path: Path) -> None:
    import matplotlib  # Only the plot needs it.
    from matplotlib.figure import Figure

    records = results["rows"]
    figure = Figure(figsize=(8, 1 + 0.17 * len(records)), layout="constrained")
    axes = figure.subplots()
    for role, marker in [("ours", "o"), ("peer", "s")]:
        found = [each["ours"] if role == "ours" else _best(each, role) for each in records]
        timed = {i: each["us"] for i, each in enumerate(found) if each and "us" in each}
        ratios = [us / records[i]["floor"] for i, us in timed.items()]
        axes.plot(ratios, list(timed), marker, markersize=4, label=role)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(records)), [each["row"] for each in records], fontsize=7)
    axes.set(xlabel="time / floor (less is better)", ylim=(len(records), -1))
    axes.set_title(results["card"])
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2)
    with matplotlib.rc_context(_REPEATABLE_SVG):
        figure.savefig(path, metadata={"Date": None})


def _plot_headline(results: Result, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    records = {record["row"]: record for record in results["rows"]}
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (title, suffix) in zip(panels, _DIRECTIONS.items(), strict=True):
        for place, row in enumerate(_HEADLINE.values()):
            record = records.get(row + suffix)
            sides = [record["ours"], _best(record, "peer") or {}] if record else []
            for offset, color, side in zip((-0.2, 0.2), ("C0", "0.7"), sides, strict=False):
                if "us" in side:
                    bar = axes.barh(place + offset, side["us"] / 1000, 0.38, color=color)
                    axes.bar_label(bar, [side.get("name", "ssm")], padding=3, fontsize=8)
        axes.set(title=title, xlabel=f"ms on one {results['card']}", xmargin=0.3)
    panels[0].set_yticks(range(len(_HEADLINE)), list(_HEADLINE))
    panels[0].invert_yaxis()
    with matplotlib.rc_context(_REPEATABLE_SVG):
        figure.savefig(path, metadata={"Date": None})


def write(results: Result, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.md").write_text(_page(results), "utf-8")
    _plot(results, folder / "results.svg")
    _plot_headline(results, folder / "headline.svg")


def read(path: Path) -> Result:
    try:
        results = json.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}")
    if not isinstance(results, dict) or results.get("version") != VERSION:
        sys.exit(f"{path}: not a file of version {VERSION} from run.py --json")
    if "card" not in results or any("words" in each for each in results["rows"]):
        sys.exit(f"{path}: this is from a dry run or a sweep of schedules")
    return results


def merge(paths: list[Path]) -> Result:
    """A later file's row replaces an earlier's, but keeps the rivals that it did not time."""
    merged: Result = {}
    records: dict[str, Result] = {}
    for path in paths:
        results = read(path)
        for key in ("card", "arch"):
            if merged.get(key, results[key]) != results[key]:
                sys.exit(f"{path}: measured with {results[key]}, but the others with {merged[key]}")
        for record in results["rows"]:
            earlier = records.get(record["row"], {}).get("others", [])
            others = {each["name"]: each for each in earlier + record["others"]}
            records[record["row"]] = record | {"others": list(others.values())}
        merged = results | {"rows": list(records.values()), "joined": len(paths) > 1}
    return merged


def regressions(before: Result, after: Result) -> list[str]:
    """A line for each row that is over 3% slower, or was right and no longer is."""
    earlier = {record["row"]: record["ours"] for record in before["rows"]}
    later = {record["row"]: record["ours"] for record in after["rows"]}
    found = []
    for name in earlier.keys() & later.keys():
        old, new = earlier[name], later[name]
        if not old.get("right"):
            continue
        ratio = new["us"] / old["us"] if new.get("right") else math.inf
        if ratio > _SLOWER:
            change = fault(new) or f"{100 * (ratio - 1):+.1f}%"
            found.append((-ratio, f"{name:<38}{show_time(old):>8}{show_time(new):>8}  {change}"))
    return [text for _, text in sorted(found)]


def _compare(before: Result, after: Result) -> int:
    if before["card"] != after["card"]:
        sys.exit(f"one run was on {before['card']}, and the other on {after['card']}")
    old, new = ({record["row"] for record in each["rows"]} for each in (before, after))
    lines = regressions(before, after)
    print(*lines, f"{len(lines)} of the {len(old & new)} rows in both runs got worse", sep="\n")
    if old - new:
        print(f"{len(old - new)} rows were not measured again")
    return int(bool(lines))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="JSON", help="from run.py --json")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("-o", type=Path, metavar="FOLDER", dest="folder", help="write the page and the plot")
    mode("--slower-than", type=Path, metavar="JSON", help="list rows over 3%% slower than there")
    options = parser.parse_args()
    results = merge(options.files)
    if options.slower_than:
        return _compare(merge([options.slower_than]), results)
    if options.folder:
        write(results, options.folder)
    else:
        records = {record["row"]: record for record in results["rows"]}
        print(HEADER, *(line(record, records) for record in records.values()), sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
