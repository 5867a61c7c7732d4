"""GNOME Keyring and pass, set up in the working directory, unlocked, and with their agents running."""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager

from turns import run

ASK_BUS = ["--dest=org.freedesktop.DBus", "/"]


@contextmanager
def running(*command, env, ready):
    """Keeps a daemon running, from when the bus answers the call `ready`."""
    daemon = subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        daemon.stdin.write(b"only-for-this-measurement")
        daemon.stdin.close()
        for _ in range(100):
            if subprocess.run(["dbus-send", "--print-reply", *ready], env=env, capture_output=True).returncode == 0:
                break
            time.sleep(0.1)
        else:
            raise SystemExit(f"{command[0]} did not start")
        yield
    finally:
        daemon.terminate()
        daemon.wait()


@contextmanager
def session_bus():
    """Gives the environment of a new session. Nothing of the user's own comes along, so their keyrings are out of reach."""
    home = tempfile.mkdtemp(prefix="peers-", dir=os.getcwd())
    address = f"unix:path={home}/bus"
    env = {
        "PATH": os.environ["PATH"], "HOME": home, "XDG_RUNTIME_DIR": home, "GNUPGHOME": home,
        "DBUS_SESSION_BUS_ADDRESS": address,
    }
    with running(
            "dbus-daemon", "--session", "--nofork", f"--address={address}", env=env,
            ready=ASK_BUS + ["org.freedesktop.DBus.GetId"]):
        yield env


def secrets(count):
    return [(f"service-{number % 100}", f"account-{number}", f"password-{number}".encode()) for number in range(count)]


def fill_keyring(count, env):
    for service, account, value in secrets(count):
        run("secret-tool", "store", "--label", account, "service", service, "account", account, input=value, env=env)


@contextmanager
def gnome_keyring(count):
    """Gives the environment in which `secret-tool` finds `count` secrets in GNOME Keyring."""
    with session_bus() as env, running(
            "gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets", env=env,
            ready=ASK_BUS + ["org.freedesktop.DBus.GetNameOwner", "string:org.freedesktop.secrets"]):
        fill_keyring(count, env)
        yield env


@contextmanager
def filled(count):
    """Gives the environment in which `secret-tool` and `pass` each hold `count` secrets."""
    with gnome_keyring(count) as env, ExitStack() as stack:
        stack.callback(run, "gpgconf", "--kill", "all", env=env)
        # The fastest that pass can be: a Curve25519 key with no passphrase.
        run("gpg", "--batch", "--passphrase", "", "--quick-generate-key", "bench", "future-default", env=env)
        run("pass", "init", "bench", env=env)
        for service, account, value in secrets(count):
            run("pass", "insert", "--multiline", f"{service}/{account}", input=value, env=env)
        yield env
