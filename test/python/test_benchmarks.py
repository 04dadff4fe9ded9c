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


def test_report_merges_runs_and_names_the_peer(tmp_path):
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
    assert "| `ssd` | 30.0 | other 50.0 | 10.0 |  |" in page
    assert "A card" in (tmp_path / "out" / "results.svg").read_text("utf-8")


def test_report_shows_wrong_rows_and_lost_ones(tmp_path):
    limits = dict(floor=100, target=200, speedup=None, baseline=None, memory_target=None)
    wrong = dict(right=False, error=0.027, worst="d_x", bound=0.02)
    cases = dict(fast=dict(us=150, **wrong), close=dict(us=200.4, right=True))
    peer = dict(role="peer", name="other", us=200, right=True)
    rows = [dict(row=name, **limits, ours=ours, others=[peer]) for name, ours in cases.items()]
    card = dict(version=1, card="A card", arch="sm_90a", copy_tb_per_s=3, torch="2")
    (tmp_path / "run").write_text(json.dumps(card | {"rows": rows}))
    command = [sys.executable, SCRIPT.with_name("report.py"), "run", "-o", "."]
    subprocess.run(command, cwd=tmp_path, check=True)
    page = (tmp_path / "results.md").read_text("utf-8")
    error = "`d_x` has error 2.7e-02, over 2e-02"
    assert f"| `fast` | !150 | other 200 | 100 | **{error}** |" in page
    assert "| `close` | 200 | other 200 | 100 | **slower** |" in page
    printed = subprocess.check_output(command[:3], cwd=tmp_path, text=True)
    assert "missed by <1%" in printed
    assert " met" not in printed


def save_run(path, rows, **header):
    """`rows` maps a name to what differs from a row without limits or rivals."""
    plain = dict(floor=10, target=None, speedup=None, baseline=None, memory_target=None, others=[])
    card = dict(version=1, card="A card", arch="sm_90a", copy_tb_per_s=3, torch="2")
    records = [plain | {"row": name} | each for name, each in rows.items()]
    path.write_text(json.dumps(card | header | {"rows": records}))
    return path


def call(script, *arguments):
    command = [sys.executable, SCRIPT.with_name(script), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def timed(us):
    return {"ours": dict(us=us, right=True)}


def test_report_lists_rows_that_got_slower_or_broke(tmp_path):
    refused = {"ours": dict(failure="CompileError: refused")}
    old = dict(near=timed(100), slower=timed(100), broken=timed(100), mended=refused)
    new = dict(near=timed(102.9), slower=timed(103.2), broken=refused, mended=timed(500))
    old, new = save_run(tmp_path / "old", old), save_run(tmp_path / "new", new)
    finished = call("report.py", new, "--slower-than", old)
    assert finished.returncode == 1
    assert [line.split() for line in finished.stdout.splitlines()[:-1]] == [
        ["broken", "100", "failed", "CompileError:", "refused"],
        ["slower", "100", "103", "+3.2%"],
    ]
    assert call("report.py", old, "--slower-than", old).returncode == 0


def test_a_relative_target_includes_its_allowance(tmp_path):
    uneven = timed(149) | dict(baseline=["dense", 1.3], allowance=20)
    finished = call("report.py", save_run(tmp_path / "run", dict(dense=timed(100), uneven=uneven)))
    assert finished.stdout.splitlines()[-1].split() == ["uneven", "149", "10.0", "150", "met"]


def test_rules_bring_their_baselines_and_are_checked(tmp_path):
    rows = "summed/ssd|length/linear/16x1001x1536/t$|/400/fb|ssd_carry.*fb|gdn_decode"
    finished, rows = dry_run(tmp_path, "--no-peers", "--arch", "interpreter", "--rows", rows)
    assert finished.returncode == 0, finished.stdout
    assert {row["row"] for row in rows if row["ours"]["right"]} >= {
        "ssd/8x4096x32/fb",
        "summed/ssd/8x4096x32/fb",
        "length/linear/16x1024x1536/t",
        "length/linear/16x1001x1536/t",
        "cliff/ssd/1x16384x64/400/fb",
        "user/gdn_decode/256x32",
    }


def test_a_run_that_reaches_its_limit_keeps_what_it_had(tmp_path):
    (tmp_path / "mamba3_mimo_utils.py").write_text("import time\ntime.sleep(1000)\n")
    options = "--rows", "chunk_decay", "--arch", "interpreter", "--originals", tmp_path
    finished, rows = dry_run(tmp_path, *options, "--limit", "25")
    assert finished.returncode == 1
    assert "stopped at the limit" in finished.stdout
    assert [(row["ours"]["right"], row["others"]) for row in rows] == [(True, [])]


def test_random_shapes_repeat_and_cover_both_layouts():
    names = call("sweep.py", "--list").stdout.split()
    assert names == call("sweep.py", "--list").stdout.split()
    assert len(set(names)) == 400
    parts = [name.split("/") for name in names if not name.endswith("/fb")]
    kinds = {("selective", "c"), ("selective", "t"), ("ssd", "p"), ("ssd", "t")}
    assert {(each[0], each[-1]) for each in parts} == kinds
    lengths = [int(each[1].split("x")[1]) for each in parts]
    assert min(lengths) == 1
    assert 9000 < max(lengths) <= 10000


def test_random_shapes_are_checked(tmp_path):
    saved = tmp_path / "sweep.json"
    finished = call("sweep.py", "--dry-run", "--no-peers", "--shapes", "2", "--json", saved)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert [row["ours"]["right"] for row in json.loads(saved.read_text())["rows"]] == [True] * 4


def test_summary_of_random_shapes_hides_no_row(tmp_path):
    peer = {"others": [dict(role="peer", name="mamba-ssm", us=100, right=True)]}
    wrong = {"ours": dict(us=1, right=False, error=0.5, worst="y", bound=0.01)}
    rows = {
        "ssd/1x9/t": timed(50) | peer,
        "ssd/2x9/t": timed(120) | peer,
        "ssd/3x9/p": wrong | peer,
    }
    saved = save_run(tmp_path / "run", rows, shapes=3, seed=0)
    finished = call("sweep.py", "--saved", saved, "--report", tmp_path / "page")
    assert finished.returncode == 1
    page = (tmp_path / "page").read_text("utf-8")
    assert "Of 6 calls, 2 were compared, 1 of ours failed or were wrong, and 3 lack a time." in page
    assert "**The worst ratio is 1.20**, and 1 are above 1." in page
    assert "| `ssd`, `t`, forward | 2 | 0.85 | 1.20 | `ssd/2x9/t` |" in page
    assert "| `ssd/3x9/p` | WRONG: error 5.0e-01 in y |" in page
