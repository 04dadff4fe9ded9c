"""Lists each link in the README and the manual that leads to no file or heading."""

import re
import sys
from pathlib import Path


def read_prose(page: Path) -> str:
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def list_anchors(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def is_broken(page: Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return not target.exists() or (bool(anchor) and anchor not in list_anchors(target))


root = Path(sys.argv[1])
broken = [
    f"{page.name}: {link}"
    for page in [root / "README.md", *root.glob("docs/*.md")]
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", read_prose(page))
    if is_broken(page, link)
]
sys.exit("\n".join(broken) or None)
