"""Prints the performance page's chart as SVG. It reads the page's own tables, so that each figure is written once."""

import re
import sys
from html import escape
from pathlib import Path

WIDTH, LEFT, ROW, LONGEST = 900, 400, 22, 430
STYLE = """
    .page { fill: #ffffff } text { fill: #1f2328 } line { stroke: #1f2328 }
    .met { fill: #2c7bb6 } .missed { fill: #e08214 } .peer { fill: #afb8c1 }
    @media (prefers-color-scheme: dark) {
      .page { fill: #0d1117 } text { fill: #f0f6fc } line { stroke: #f0f6fc } .peer { fill: #59636e }
    }"""


def plain(cell):
    return re.sub(r"[`*]", "", cell).strip()


def tables(page):
    """The rows of the first table under each heading of "Beside other tools", with their cells by column."""
    section = page.split("## Beside other tools\n")[1].split("\n## ")[0]
    for part in section.split("\n### ")[1:]:
        rows = [[plain(cell) for cell in line.strip("|").split("|")] for line in part.splitlines() if line[:1] == "|"]
        yield part.splitlines()[0], [dict(zip(rows[0], row)) for row in rows[2:]]


def number(cell):
    found = re.match(r"[\d.]+", cell)
    return found and float(found[0])


def bar(row, top, unit):
    label = row.get("Signer") or f"{row['Task']} / {row['Compared with'].split(',')[0]}"
    ratio, target = number(row["Ratio"]), number(row["Target"])
    kind = "peer" if not target else "missed" if "missed" in row["Ratio"] else "met"
    length = ratio * unit
    yield f'<text x="{LEFT - 8}" y="{top + 14}" text-anchor="end">{escape(label)}</text>'
    yield f'<rect class="{kind}" x="{LEFT}" y="{top + 3}" width="{length:.0f}" height="{ROW - 7}"/>'
    yield f'<text x="{WIDTH - 14}" y="{top + 14}" text-anchor="end">{row["Ratio"].split(",")[0]}</text>'
    if target:
        x = round(LEFT + target * unit)
        yield f'<line x1="{x}" x2="{x}" y1="{top}" y2="{top + ROW - 1}" stroke-width="2"/>'


def chart(page):
    shapes, top = [], 34
    for heading, rows in tables(page):
        better = "longer" if "Signer" in rows[0] else "shorter"
        shapes.append(f'<text x="14" y="{top + 24}" font-weight="bold">{escape(heading)}: {better} is better</text>')
        top += 32
        unit = LONGEST / max(number(row[column]) or 0 for row in rows for column in ("Ratio", "Target"))
        for row in rows:
            shapes += bar(row, top, unit)
            top += ROW
    body = "\n  ".join(shapes)
    return f"""<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {top + 14}" width="{WIDTH}" role="img"
     font-family="Helvetica, Arial, sans-serif" font-size="13">
  <title>Keyhold's speed as a ratio to other tools'. The tables on the performance page have the same figures.</title>
  <style>{STYLE}
  </style>
  <rect class="page" width="{WIDTH}" height="{top + 14}" rx="10"/>
  <text x="14" y="24">Each bar is a ratio, and its tick is the target. Blue meets the target, and orange misses it.</text>
  {body}
</svg>"""


print(chart(Path(sys.argv[1]).read_text()))
