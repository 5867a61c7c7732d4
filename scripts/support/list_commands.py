"""Prints what the command line promises, one fact a line.

It reads `keyhold manual --json` on standard input, and takes the Sources directory and the present listing.
"""

import json
import re
import sys
from pathlib import Path


def option_facts(command, options):
    for option in options:
        start = f"{command} --{option['name']}"
        yield f"{start} {option['value']}" if option["value"] else start
        yield from (f"{start} may be {choice}" for choice in option["choices"])
        if option["letter"]:
            yield f"{start} is also -{option['letter']}"
        if option["repeats"]:
            yield f"{start} repeats"


def command_facts(command):
    name = f"keyhold {command['name']}"
    # What must be given is one line, so that a new demand counts as a change and not as an addition.
    needs = ["|".join(f"--{option}" for option in alternatives) for alternatives in command["needs"]]
    yield " ".join([name, *(f"({need})" for need in needs), *(operand["name"] for operand in command["operands"])])
    yield from option_facts(f"{name}:", command["options"])
    for operand in command["operands"]:
        yield from (f"{name}: {operand['name']} may be {choice}" for choice in operand["choices"])


def still_takes(command, line):
    """Whether a listed form of the command is a special case of today's, which demands less or takes more."""
    form = re.fullmatch(rf"keyhold {command['name']}((?: \(\S+\))*)((?: [\[A-Z]\S*)*)", line)
    if not form:
        return False
    needs = [set(re.findall(r"--([\w-]+)", need)) for need in form[1].split()]
    listed, operands = form[2].split(), [operand["name"] for operand in command["operands"]]
    return (
        all(any(need <= set(demand) for need in needs) for demand in command["needs"])
        and len(listed) <= len(operands)
        and all(new in widenings(old) for old, new in zip(listed, operands))
        and all(new.startswith("[") for new in operands[len(listed):])
    )


def widenings(operand):
    name = operand.strip("[].")
    endings = ["..."] if "..." in operand else ["", "..."]
    return [f"[{name}{ending}]" for ending in endings] + [name + ending for ending in endings if operand[0] != "["]


def exit_code_facts(sources):
    """No command can be made to fail in every way, so this reads the switch that picks the exit code."""
    text = "\n".join(file.read_text() for file in sorted(sources.rglob("*.swift")))
    names = dict(re.findall(r'static let (\w+): Code = Code\(\s*name: "([^"]+)"', text))
    switch = re.search(r"func of\(_ code: KeychainError\.Code\) -> Int32 \{(.*?)default: (\d+)", text, re.S)
    if not names or not switch:
        sys.exit("list_commands.py: the error codes or ExitStatus.of(_:) have changed shape; adapt this script")
    statuses = dict.fromkeys(names, switch[2])
    for members, status in re.findall(r"case ([^:]+):\s*(\d+)", switch[1]):
        statuses.update(dict.fromkeys(re.findall(r"\.(\w+)", members), status))
    return [f"error {names[member]} exits with {status}" for member, status in statuses.items()]


table = json.load(sys.stdin)
print(*exit_code_facts(Path(sys.argv[1])), sep="\n")
print(*option_facts("every command:", table["options"]), sep="\n")
for command in table["commands"]:
    print(*command_facts(command), sep="\n")
    for line in Path(sys.argv[2]).read_text().splitlines():
        if still_takes(command, line):
            print(line)
