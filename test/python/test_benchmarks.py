"""The benchmark script's dry run, which checks values and times nothing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "run.py"


def dry_run(tmp_path, *arguments):
    report = tmp_path / "report.json"
    command = [sys.executable, SCRIPT, "--dry-run", "--json", report, *arguments]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert report.exists(), finished.stderr
    return finished, json.loads(report.read_text())["rows"]


def test_a_crashing_original_costs_only_its_cell(tmp_path):
    (tmp_path / "mamba3_mimo_utils.py").write_text("import os\nos.abort()\n")
    finished, rows = dry_run(tmp_path, "--rows", "chunk_decay|f32/b1$", "--originals", tmp_path)
    assert finished.returncode == 0, finished.stdout
    assert [row["ours"]["right"] for row in rows] == [True, True]
    assert rows[1]["others"][0]["failure"] == "the process ended with status -6"


@pytest.mark.compiled
def test_sweep_goes_on_past_a_bad_schedule(tmp_path):
    sweep = tmp_path / "sweep"
    sweep.write_text("# A comment\nlinear/4x4096x1024/c: sideways\nlinear/4x.*/c: serial\n")
    finished, rows = dry_run(tmp_path, "--sweep", sweep)
    assert finished.returncode == 1
    outcomes = [(row["words"], row["ours"].get("right")) for row in rows]
    assert outcomes == [(None, True), ("sideways", None), ("serial", True)]


def test_report_merges_runs_and_shows_a_lost_row(tmp_path):
    limits = dict(floor=10, target=None, speedup=2, baseline=None, memory_target=None)
    peer = dict(role="peer", name="other", us=50, right=True)
    absent = dict(role="original", name="absent", failure="ModuleNotFoundError: no such module")
    card = dict(version=1, card="A card", arch="sm_90a", copy_tb_per_s=3, torch="2")
    for name, us, others in [("first", 99, [peer]), ("second", 30, [absent])]:
        row = dict(row="ssd", **limits, ours=dict(us=us, right=True), others=others)
        (tmp_path / name).write_text(json.dumps(card | {"rows": [row]}))
    command = [sys.executable, SCRIPT.with_name("report.py"), "first", "second", "-o", "out"]
    subprocess.run(command, cwd=tmp_path, check=True)
    page = (tmp_path / "out" / "results.md").read_text("utf-8")
    assert "| `ssd` | 30.0 | 50.0 |  | 10.0 | 25.0 | **missed by 20%** |" in page
    assert "A card" in (tmp_path / "out" / "results.svg").read_text("utf-8")


def test_report_times_a_wrong_row_but_never_calls_it_met(tmp_path):
    limits = dict(floor=100, target=200, speedup=None, baseline=None, memory_target=None)
    wrong = dict(right=False, error=0.027, worst="d_x", bound=0.02)
    cases = dict(fast=dict(us=150, **wrong), slow=dict(us=300, **wrong))
    cases["close"] = dict(us=200.4, right=True)
    rows = [dict(row=name, **limits, ours=ours, others=[]) for name, ours in cases.items()]
    card = dict(version=1, card="A card", arch="sm_90a", copy_tb_per_s=3, torch="2")
    (tmp_path / "run").write_text(json.dumps(card | {"rows": rows}))
    command = [sys.executable, SCRIPT.with_name("report.py"), "run", "-o", "."]
    subprocess.run(command, cwd=tmp_path, check=True)
    page = (tmp_path / "results.md").read_text("utf-8")
    error = "`d_x` has error 2.7e-02, over 2e-02"
    assert f"| `fast` | !150 |  |  | 100 | 200 | **{error}** |" in page
    assert f"| `slow` | !300 |  |  | 100 | 200 | **missed by 50%; {error}** |" in page
    assert "| `close` | 200 |  |  | 100 | 200 | **missed by <1%** |" in page
    assert "0 meet their target, 3 fall short" in page
