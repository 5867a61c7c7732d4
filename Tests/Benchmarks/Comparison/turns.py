"""Contenders, and the rounds in which they take turns, so that whatever else the machine does falls on all alike."""

import random
import statistics
import subprocess
import time
from contextlib import ExitStack


def run(*command, **options):
    """Runs a program to its end, and returns its output. Its messages are shown only if it fails."""
    result = subprocess.run([str(word) for word in command], capture_output=True, **options)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed: {(result.stderr or result.stdout).decode(errors='replace')}")
    return result.stdout


class Loop:
    """A program that stays running. Given a count, it does that much work and answers with the nanoseconds it took."""

    def __init__(self, *command, count, env=None):
        self.command, self.count, self.env = [str(word) for word in command], count, env

    def __enter__(self):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, env=self.env, text=True, bufsize=1)
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def take_turn(self):
        self.process.stdin.write(f"{self.count}\n")
        answer = self.process.stdout.readline()
        if not answer.strip().isdigit():
            raise SystemExit(f"{self.command[0]} failed: {answer}")
        return int(answer) / 1e9 / self.count


class Command:
    """A program that is started afresh for each turn, and timed until it has exited."""

    def __init__(self, *command, input=b"", env=None):
        self.command, self.input, self.env = command, input, env

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def take_turn(self):
        start = time.perf_counter()
        run(*self.command, input=self.input, env=self.env)
        return time.perf_counter() - start


class Times:
    """The seconds that one operation took each named contender, in every round."""

    def __init__(self, contenders, rounds, warm_up=3):
        self.seconds = {name: [] for name in contenders}
        order, shuffler = list(contenders), random.Random(1)
        with ExitStack() as stack:
            # One after another, since SoftHSM's other clients trip each other up when they log in at once.
            for contender in contenders.values():
                stack.enter_context(contender)
                for _ in range(warm_up):
                    contender.take_turn()
            for _ in range(rounds):
                shuffler.shuffle(order)
                for name in order:
                    self.seconds[name].append(contenders[name].take_turn())

    def median(self, name):
        return statistics.median(self.seconds[name])

    def ratio(self, name, other):
        """The median, over the rounds, of one contender's time divided by the other's."""
        return statistics.median(mine / theirs for mine, theirs in zip(self.seconds[name], self.seconds[other]))
