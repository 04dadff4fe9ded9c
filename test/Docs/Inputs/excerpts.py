"""Runs a page's commands, and holds the excerpts of IR after each to what it prints.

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


def check_section(text: str, root: Path, checks: Path) -> None:
    command = shlex.split(text.partition("```")[0].replace("\\\n", ""))
    output = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    dumps = output.stderr.split("IR Dump After ")
    excerpts = re.findall(r"<!-- after (\S+) -->\n```mlir\n(.*?)```", text, re.DOTALL)
    assert len(excerpts) == text.count("```mlir") > 0, "each excerpt must name its pass"
    for name, excerpt in excerpts:
        dump = next(each for each in dumps if f"({name})" in each.partition("\n")[0])
        checks.write_text(write_checks(excerpt), "utf-8")
        subprocess.run(["FileCheck", checks], input=dump, text=True, check=True)


page, checks = map(Path, sys.argv[1:])
sections = page.read_text("utf-8").split("```sh\n")[1:]
assert sections
for section in sections:
    check_section(section, page.parents[1], checks)
