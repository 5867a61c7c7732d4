"""Writes each Swift block of some Markdown pages as a program in code/, or as a package in manifests/.

The first argument lists the library products, and the rest are the pages.
"""

import re
import sys
from pathlib import Path

OPENING = re.compile(r"^[ >]*(`{3,}|~{3,}) *swift\b.*\n", re.M | re.I)
IMPORT = re.compile(r"^import (\w+)", re.M)
MANIFEST_START = "// swift-tools-version: 6.1\nimport PackageDescription\n"
# The manifest round a fragment, by how the fragment begins.
MANIFESTS = {
    ".package(": 'let package = Package(name: "Example", dependencies: [\n{}])\n',
    ".product(": 'let package = Package(name: "Example", dependencies: [.package(path: "Keyhold")], '
    'targets: [.target(name: "Example", dependencies: [\n{}])])\n',
}


def blocks(page):
    """Each block's first line number and its code."""
    text = page.read_text()
    for opening in OPENING.finditer(text):
        line = text.count("\n", 0, opening.end()) + 1
        closing = re.compile(rf"^[ >]*{opening[1]}", re.M).search(text, opening.end())
        if not closing:
            sys.exit(f"{page}:{line}: the block never ends")
        yield line, text[opening.end() : closing.start()]


def manifest(code, located):
    if code.startswith("// swift-tools-version"):
        return code
    frame = next((frame for start, frame in MANIFESTS.items() if code.lstrip().startswith(start)), None)
    # #sourceLocation may not stand inside an array, so the frame's one line is counted as the fence.
    return frame and MANIFEST_START + located + frame.format(code)


def program(code, located, imports):
    body = f"{located}\n{code}"
    if code.startswith("@main "):
        # A lone file is compiled as a script, which can have no other entry point.
        body = body.replace("@main ", "", 1)
    elif re.search(r"\bawait\b", re.sub("//.*", "", code)):
        # Top-level code picks a call's blocking form even after `await`. In a function, unused names draw warnings.
        uses = "".join(f"_ = {name}\n" for name in re.findall(r"^let (\w+)", code, re.M))
        body = f"func example() async throws {{\n{IMPORT.sub('', body)}{uses}}}\n"
        imports = imports | set(IMPORT.findall(code))
    return "".join(f"import {module}\n" for module in sorted(imports)) + body


def extract(page, number, products):
    # A product's import holds for the rest of its page, as it would for a reader.
    imports = {"Foundation", "Keyhold", "Surroundings", "Testing"}
    for line, code in blocks(page):
        name = f"{number}-{page.stem}-{line}"
        located = f'#sourceLocation(file: "{page}", line: {line - 1})\n'
        if package := manifest(code, located):
            # SwiftPM would look at these names only once it had fetched the dependency.
            for product in set(re.findall(r'\.product\(\s*name: "(\w+)",\s*package: "(?i:keyhold)"', code)) - products:
                sys.exit(f"{page}:{line}: Keyhold has no product {product}")
            Path("manifests", name).mkdir()
            Path("manifests", name, "Package.swift").write_text(package)
        else:
            Path("code", f"{name}.swift").write_text(program(code, located, imports))
            imports |= products & set(IMPORT.findall(code))


for number, page in enumerate(sys.argv[2:]):
    extract(Path(page), number, set(sys.argv[1].split()))
