"""Names each relative link in some Markdown pages whose file or heading is missing, and fails if there is one."""

import re
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote

FENCED = re.compile(r"^[ >]*(`{3,}|~{3,}).*?^[ >]*\1$", re.M | re.S)
LINK = re.compile(r"`[^`\n]*`|\]\(([^)\s]+)\)")


def prose(page):
    """The page with its code blocks emptied, so that line numbers stay."""
    return FENCED.sub(lambda block: "\n" * block[0].count("\n"), page.read_text())


@cache
def anchors(page):
    """The names that GitHub gives a page's headings. It numbers those that repeat."""
    titles = (re.sub(r"\]\([^)]*\)", "", title) for title in re.findall(r"^#+ (.*)", prose(page), re.M))
    names = Counter(re.sub(r"[^\w -]", "", title.strip().lower()).replace(" ", "-") for title in titles)
    return {f"{name}-{number}" if number else name for name, count in names.items() for number in range(count)}


def broken_links(page):
    text = prose(page)
    for link in LINK.finditer(text):
        if not link[1] or re.match(r"\w+:", link[1]):
            continue
        path, _, anchor = unquote(link[1]).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            yield f"{page}:{len(text[: link.end()].splitlines())}: {link[1]} leads nowhere"


sys.exit("\n".join(complaint for page in sys.argv[1:] for complaint in broken_links(Path(page))) or None)
