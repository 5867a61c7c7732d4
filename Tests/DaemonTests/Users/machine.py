"""Runs `keyhold` and its daemon as Unix users that are only numbers. It needs root, if only in a user namespace."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from client import Client

PIN = "plum orchard forty-one"


class User(NamedTuple):
    """The primary group has the user's number."""

    id: int
    groups: tuple = ()

    @property
    def launcher(self):
        groups = "--groups=" + ",".join(map(str, self.groups)) if self.groups else "--clear-groups"
        return ["setpriv", f"--reuid={self.id}", f"--regid={self.id}", groups, "--pdeathsig=KILL"]

    @contextmanager
    def acting(self):
        """The kernel notes the effective user and groups of whoever connects or listens."""
        os.setgroups(self.groups)
        os.setegid(self.id)
        os.seteuid(self.id)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(0)


# Neither Debian nor systemd gives out the numbers from here to 61183.
OWNER = User(60600)
ROOT = User(0)


class Machine:
    """A directory that every user can reach, with copies of the programs, since a checkout may be private."""

    def __init__(self, *programs):
        os.umask(0o022)
        self.path = Path(tempfile.mkdtemp(prefix="keyhold-users-", dir="/tmp"))
        self.path.chmod(0o755)
        self.daemons = []
        copies = self.directory("bin", ROOT)
        for program in programs:
            (copies / Path(program).name).write_bytes(Path(program).read_bytes())
            (copies / Path(program).name).chmod(0o755)
            libraries = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
            for library in map(Path, re.findall(r"=> (/.*) \(", libraries)):
                if not all(parent.stat().st_mode & 1 for parent in library.resolve().parents):
                    shutil.copyfile(library, copies / library.name)
        self.environment = {"PATH": f"{copies}:/usr/bin:/bin", "LD_LIBRARY_PATH": str(copies), "HOME": "/nonexistent"}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for daemon in self.daemons:
            daemon.kill()
        shutil.rmtree(self.path)

    def directory(self, name, user, mode=0o755):
        path = self.path / name
        path.mkdir()
        path.chmod(mode)
        os.chown(path, user.id, user.id)
        return path

    def start(self, user, command, environment, **streams):
        return subprocess.Popen(
            user.launcher + [str(word) for word in command], env=self.environment | environment, cwd=self.path,
            start_new_session=True, **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} | streams,
        )

    def run(self, user, command, environment, input=b""):
        with self.start(user, command, environment, stderr=subprocess.PIPE) as process:
            output, errors = process.communicate(input, timeout=120)
        return subprocess.CompletedProcess(command, process.returncode, output, errors.decode())


class Daemon:
    """The owner's home, new or a copy of another's, and the real daemon on it."""

    def __init__(self, machine, name, copy_of=None, environment=None):
        self.machine, self.process = machine, None
        self.path = machine.directory(name, OWNER)
        self.home, self.socket = self.path / "home", self.path / "socket"
        self.environment = {"KEYHOLD_HOME": str(self.home), "KEYHOLD_PIN": PIN}
        if copy_of:
            subprocess.run(["cp", "-a", copy_of.home, self.home], check=True)
        else:
            self.keyhold("init")
        self.own_environment = environment or {}
        machine.daemons.append(self)

    def keyhold(self, *arguments, input=b""):
        """Runs a command as the owner, directly on the home."""
        result = self.machine.run(OWNER, ["keyhold", *arguments], self.environment, input)
        assert result.returncode == 0, result
        return result.stdout

    def grant(self, user, group, rights, *more):
        self.keyhold("grant", "add", "--user", user.id, "--group", group, "--allow", rights, *more)

    def start(self, meanwhile=lambda: None):
        with open(self.path / "errors", "ab") as errors:
            self.process = self.machine.start(
                OWNER, ["keyhold", "daemon", "--json", "--listen", self.socket],
                self.environment | self.own_environment, stdin=subprocess.DEVNULL, stderr=errors,
            )
        meanwhile()
        assert self.process.stdout.readline(), (self.path / "errors").read_text()
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None

    def dial(self, user):
        """A connection that has not said hello."""
        with user.acting():
            return Client.connect(self.socket)

    def connect(self, user):
        return self.dial(user).hello()
