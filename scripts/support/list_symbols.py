"""Prints what a directory of symbol graphs promises, one fact a line, so that an addition changes no other line."""

import json
import sys
from collections import defaultdict
from pathlib import Path

# The compiler infers these, and which it reports depends on its version.
INFERRED = {"BitwiseCopyable", "Copyable", "Escapable", "SendableMetatype"}


def path(symbol):
    return ".".join(symbol["pathComponents"])


def where(constraints):
    clauses = sorted(f"{c['lhs']}{' ==' if c['kind'] == 'sameType' else ':'} {c['rhs']}" for c in constraints)
    return " where " + ", ".join(clauses) if clauses else ""


def declaration(symbol):
    text = " ".join("".join(fragment["spelling"] for fragment in symbol["declarationFragments"]).split())
    condition = where(symbol.get("swiftExtension", {}).get("constraints", []))
    name = path(symbol).partition("(")[0]
    return f"{name}{condition}: {'open ' if symbol['accessLevel'] == 'open' else ''}{text}"


def facts(graphs):
    symbols = {symbol["identifier"]["precise"]: symbol for graph in graphs for symbol in graph["symbols"]}
    relationships = [relationship for graph in graphs for relationship in graph["relationships"]]
    yield from map(declaration, symbols.values())

    def name(relationship, end):
        if relationship[end] in symbols:
            return path(symbols[relationship[end]])
        return relationship.get(end + "Fallback", relationship[end]).split(".", 1)[-1]

    # A default that only a refining protocol supplies does not help the adopters of this one.
    defaulted = {
        r["target"] for r in relationships
        if r["kind"] == "defaultImplementationOf" and name(r, "source") == name(r, "target")
    }
    # A new case breaks a caller's switch, and a new requirement breaks a conformance, so each set is a single line.
    closed_sets = defaultdict(set)
    for relationship in relationships:
        kind, source, target = relationship["kind"], name(relationship, "source"), name(relationship, "target")
        if kind in ("conformsTo", "inheritsFrom") and target not in INFERRED:
            verb = "conforms to" if kind == "conformsTo" else "inherits from"
            yield f"{source}{where(relationship.get('swiftConstraints', []))} {verb} {target}"
        elif kind == "requirementOf" and relationship["source"] in defaulted:
            yield f"{target} lets its adopters replace {source.removeprefix(target + '.')}"
        elif kind == "requirementOf":
            closed_sets[f"{target} requires only"].add(source.removeprefix(target + "."))
        elif kind == "memberOf" and symbols[relationship["source"]]["kind"]["identifier"] == "swift.enum.case":
            closed_sets[f"{target} has only the cases"].add(source.removeprefix(target + "."))
    for start, members in closed_sets.items():
        yield f"{start} {', '.join(sorted(members))}"


print(*facts([json.loads(file.read_bytes()) for file in Path(sys.argv[1]).glob("*.symbols.json")]), sep="\n")
