"""Sums up a sweep: our time over the peer's."""

import statistics
from collections import defaultdict

import report
from report import Result

_WORST = 10


def ratio(record: Result) -> float | None:
    """None unless both were timed. Our values must be right; the peer's need not be."""
    peers = [each["us"] for each in record["others"] if "us" in each]
    return record["ours"]["us"] / min(peers) if peers and record["ours"].get("right") else None


def needs_attention(record: Result) -> bool:
    failed = any("failure" in each for each in record["others"])
    return failed or not record["ours"].get("right") or (ratio(record) or 0) > 1


def _kind(name: str) -> tuple[str, str, str]:
    """The kernel, the contiguous axis and the direction."""
    kernel, *_, axis = name.removesuffix("/fb").split("/")
    direction = "forward + backward" if name.endswith("/fb") else "forward"
    return f"`{kernel.replace('selective', 'selective_scan')}`", f"`{axis}`", direction


def page(results: Result) -> str:
    records = {record["row"]: record for record in results["rows"]}
    ratios = {name: found for name, each in records.items() if (found := ratio(each))}
    worst = sorted(ratios, key=lambda name: -ratios[name])
    kinds = defaultdict(list)
    for name in worst:
        kinds[_kind(name)].append(name)
    summary = []
    for kind, names in sorted(kinds.items()):
        median = statistics.median(ratios[name] for name in names)
        figures = f"{len(names)}", f"{median:.2f}", f"{ratios[names[0]]:.2f}"
        summary.append([", ".join(kind), *figures, f"`{names[0]}`"])
    slowest = []
    for name in worst[:_WORST]:
        times = map(report.show_time, (records[name]["ours"], *records[name]["others"][:1]))
        verdict = "**slower**" if ratios[name] > 1 else ""
        slowest.append([f"`{name}`", *times, f"{ratios[name]:.2f}", verdict])
    faults = {name: report.fault(record["ours"]) for name, record in records.items()}
    faulty = [[f"`{name}`", text.replace("|", "/")] for name, text in faults.items() if text]
    calls = 2 * results["shapes"]
    lines = [
        "# Random shapes",
        "",
        f"Our time over mamba-ssm's on {results['shapes']} random shapes with seed"
        f" {results['seed']}, each forward and forward + backward, on one {results['card']} under"
        f" PyTorch {results['torch']}.",
        "`benchmarks/sweep.py --report` wrote this page;"
        " [benchmarks.md](benchmarks.md#random-shapes) has the method. `!` marks a time whose"
        " values are out of bounds.",
        "",
        f"Of {calls} calls, {len(ratios)} were compared, {len(faulty)} of ours failed or were"
        f" wrong, and {calls - len(ratios) - len(faulty)} lack a time.",
    ]
    if worst:
        slower = sum(each > 1 for each in ratios.values())
        lines.append(f"**The worst ratio is {ratios[worst[0]]:.2f}**, and {slower} are above 1.")
    lines += report.markdown(["Kernel, contiguous axis", "Calls", "Median", "Worst", "At"], summary)
    lines += report.markdown(["The worst, µs", "Ours", "mamba-ssm", "Ratio", ""], slowest)
    lines += report.markdown(["Failed or wrong", "Why"], faulty)
    return "\n".join(lines) + "\n"
