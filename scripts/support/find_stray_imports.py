"""Reads `swift package dump-package`, and prints each import in Sources that the module does not depend on."""

import json
import re
import sys
from pathlib import Path

targets = {target["name"]: target for target in json.load(sys.stdin)["targets"]}
strays = []
for file in sorted(Path("Sources").rglob("*.swift")):
    allowed = {dependency["byName"][0] for dependency in targets[file.parts[1]]["dependencies"]}
    imported = re.findall(r"^(?:[@\w]+ )*import (?:\w+ )?(\w+)", file.read_text(), re.MULTILINE)
    strays += [f"{file}: {name}" for name in imported if name in targets and name not in allowed]
print(*strays, sep="\n", end="\n" if strays else "")
sys.exit(bool(strays))
