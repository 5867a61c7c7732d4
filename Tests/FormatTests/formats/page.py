"""What the tables of docs/format.md and docs/protocol.md say. Reading them from the pages keeps those complete."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[3] / "docs"
PAGE = (DOCS / "format.md").read_text(encoding="utf-8")


def numbered_rows(page):
    return {int(n): (name, kind) for n, name, kind in re.findall(r"\| (\d+) \| `(\w+)` \| (\w+) (?=\|)", page)}


def numbers_in(text):
    return [int(digits) for digits in re.findall(r"\d+", text)]


FIELDS = numbered_rows(PAGE)
PARTS = numbered_rows((DOCS / "protocol.md").read_text(encoding="utf-8"))
TABLES = set(re.findall(r"^CREATE TABLE .*", PAGE, re.M))
# For each class, its primary key and its indexes.
INDEXES = {
    record_class: (numbers_in(primary), [numbers_in(index) for index in re.findall(r"\(.*?\)", indexes)])
    for classes, primary, indexes in re.findall(r"^\| ([\d, ]+) \| (2, 3[\d, ]+) \| (.*) \|", PAGE, re.M)
    for record_class in numbers_in(classes)
}
