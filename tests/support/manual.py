"""What the manual's pages tell a reader to run."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
GETTING_STARTED = ROOT / "docs/getting-started"


def commands(page):
    """Each line of a code block, without its comment, and each command of ours within a sentence. In their order."""
    found = []
    for block, inline in re.findall(r"^```\w*\n(.*?)^```|`([^`\n]+)`", page.read_text("utf-8"), re.M | re.S):
        found += [line.partition(" #")[0].strip() for line in block.splitlines() if line]
        if re.match(r"(samovar|make) ", inline):
            found.append(inline)
    return found
