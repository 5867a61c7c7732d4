"""Names each symbol in a directory of symbol graphs that has no doc comment, and fails if there is one."""

import json
import sys
from pathlib import Path

graphs = [json.loads(file.read_bytes()) for file in Path(sys.argv[1]).glob("*.symbols.json")]
# What the compiler writes has no place in the source, and so none for a comment.
written = [
    symbol
    for graph in graphs
    for symbol in graph["symbols"]
    if "location" in symbol and symbol["kind"]["identifier"] != "swift.extension"
]
if not written:
    sys.exit(f"{sys.argv[1]} holds no symbols")

bare = [symbol for symbol in written if not symbol.get("docComment", {}).get("lines")]
for symbol in bare:
    file, line = symbol["location"]["uri"].removeprefix("file://"), symbol["location"]["position"]["line"] + 1
    print(f"{file}:{line}: {'.'.join(symbol['pathComponents'])} has no doc comment", file=sys.stderr)
sys.exit(bool(bare))
