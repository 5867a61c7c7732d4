"""Follows a tutorial in a shell on a pseudo-terminal, and fails where the page and the screen differ.

Usage: follow_tutorial.py PAGE[#HEADING] [URL]. With a heading, only that section is followed. URL takes the place of
the repository's address on the page. Every block must be one of these two kinds, so that none is passed over:

- A block whose introduction ends with "`PATH`:" is that file, and is saved in the shell's directory.
- In a console block, each line that starts with "$ " is typed, and the lines below it must be all that it prints.
  "…" stands for any text, and on a line of its own for any lines. "‹Text›" is typed at the prompt before it, and must
  not show. A command must succeed, unless the next one is "echo $?".
"""

import os
import pty
import re
import select
import signal
import sys
from pathlib import Path

PLACEHOLDER_URL = "https://example.com/keyhold.git"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
STEP = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
ANSWER = re.compile(r"^(.*)‹(.*)›$", re.M)
# A line of progress, which the program then takes back.
ERASED = re.compile(r"^.*\r(\x1b\[2?K)?", re.M)
SHELL_PROMPT = re.compile(r"\[status (\d+)\]\Z")
# A compiler can be silent for minutes. This only ends a wait for a prompt that the page does not answer.
PATIENCE_SECONDS = 300


class Mismatch(Exception):
    pass


class Shell:
    def __init__(self):
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            environment = os.environ | {"PS1": "[status $?]", "PS2": "", "TERM": "dumb", "HISTFILE": ""}
            os.execvpe("bash", ["bash", "--norc", "--noediting", "-i"], environment)
        self.run("", [])

    def run(self, command, answers):
        """Types a command and the answers to its prompts, and returns its status and what it printed."""
        os.write(self.terminal, f"{command}\n".encode() if command else b"")
        received, answered = b"", 0
        while True:
            screen = received.decode(errors="replace").replace("\r\n", "\n")
            if end := SHELL_PROMPT.search(screen):
                return int(end[1]), ERASED.sub("", screen[: end.start()].removeprefix(f"{command}\n"))
            if answers and screen[answered:].endswith(answers[0][0]):
                os.write(self.terminal, f"{answers.pop(0)[1]}\n".encode())
                answered = len(screen)
            if not select.select([self.terminal], [], [], PATIENCE_SECONDS)[0]:
                raise Mismatch(f"the command never ended:\n{screen}")
            received += os.read(self.terminal, 1 << 16)

    def save(self, path, text):
        file = Path(f"/proc/{self.pid}/cwd", path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def close(self):
        os.kill(self.pid, signal.SIGHUP)
        os.close(self.terminal)
        os.waitpid(self.pid, 0)


def lines(text):
    """The text with no blanks at the ends of its lines, since a page cannot show those."""
    return "".join(f"{line.rstrip()}\n" for line in text.splitlines())


def pattern(expected):
    parts = lines(ANSWER.sub(r"\1", expected)).splitlines(keepends=True)
    return "".join(r"(?:.*\n)*" if part == "…\n" else re.escape(part).replace("…", ".*") for part in parts)


def type_commands(shell, block):
    if not block.startswith("$ "):
        raise Mismatch("the block does not start with a command")
    steps = STEP.findall(block)
    for number, (command, expected) in enumerate(steps):
        status, printed = shell.run(command, ANSWER.findall(expected))
        may_fail = number + 1 < len(steps) and steps[number + 1][0] == "echo $?"
        if (status != 0 and not may_fail) or not re.fullmatch(pattern(expected), lines(printed)):
            raise Mismatch(f"$ {command}\nThe page has:\n{expected}\nIt ended with status {status}, after:\n{printed}")


def section(text, heading):
    """The text with every line outside one section emptied, so that line numbers stay."""
    found = re.search(rf"^## {re.escape(heading)}\n.*?(?=^## |\Z)", text, re.M | re.S)
    return "\n" * text.count("\n", 0, found.start()) + found[0] if found else ""


def follow(page, text):
    blocks = list(BLOCK.finditer(text))
    if not blocks or 2 * len(blocks) != text.count("```"):
        sys.exit(f"{page} has no blocks there, or one that cannot be read")
    shell = Shell()
    try:
        for block in blocks:
            before = text[: block.start()]
            if block[1] == "console":
                type_commands(shell, block[2])
            elif named := re.search(r"`([\w./-]+)`:\n\n\Z", before):
                shell.save(named[1], block[2])
            else:
                raise Mismatch("the block is neither a console nor a named file")
    except Mismatch as mismatch:
        sys.exit(f"{page}:{len(before.splitlines()) + 1}: {mismatch}")
    finally:
        shell.close()


page, _, heading = sys.argv[1].partition("#")
text = Path(page).read_text()
if heading:
    text = section(text, heading)
if PLACEHOLDER_URL in text:
    if len(sys.argv) < 3:
        sys.exit(f"{page} needs the library's URL, which scripts/check/dependent gives")
    text = text.replace(PLACEHOLDER_URL, sys.argv[2])
follow(page, text)
