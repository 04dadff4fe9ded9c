"""Runs a page's first command, and holds the page's excerpts of IR to what it prints.

An excerpt is an `mlir` block after `<!-- after PASS -->`. Its lines must come in order in the first
dump after that pass. `...` matches anything, and `%name` any value, but the same one in each line.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path


def write_checks(excerpt: str) -> str:
    seen: set[str] = set()

    def match_value(found: re.Match[str]) -> str:
        name = found[1]
        is_new = name not in seen
        seen.add(name)
        return f"[[{name}:%[a-z_0-9]+]]" if is_new else f"[[{name}]]"

    # FileCheck would take a bracket before a variable for the start of that.
    text = excerpt.replace("[%", r"{{\[}}%").replace("...", "{{.*}}")
    lines = re.sub(r"%(\w+)", match_value, text).splitlines()
    return "".join(f"CHECK: {line.strip()}\n" for line in lines)


def main(page: Path, checks: Path) -> None:
    text = page.read_text("utf-8")
    command = shlex.split(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)[0])
    output = subprocess.run(command, cwd=page.parents[1], capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    dumps = output.stderr.split("IR Dump After ")
    excerpts = re.findall(r"<!-- after (\S+) -->\n```mlir\n(.*?)```", text, re.DOTALL)
    assert len(excerpts) == text.count("```mlir") > 0, "each excerpt must name its pass"
    for name, excerpt in excerpts:
        dump = next(each for each in dumps if f"({name})" in each.partition("\n")[0])
        checks.write_text(write_checks(excerpt), "utf-8")
        subprocess.run(["FileCheck", checks], input=dump, text=True, check=True)


main(*map(Path, sys.argv[1:]))
