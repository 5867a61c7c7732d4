"""GNOME Keyring and pass, set up in the working directory, unlocked, and with their agents running."""

import os
import subprocess
import time
from contextlib import ExitStack, contextmanager

from turns import run


@contextmanager
def filled(count):
    """Gives the environment in which `secret-tool` and `pass` each hold `count` secrets."""
    home = os.path.abspath("peers")
    os.mkdir(home, 0o700)
    # Nothing of the user's own environment comes along, so their keyrings and agents are out of reach.
    env = {
        "PATH": os.environ["PATH"], "HOME": home, "XDG_RUNTIME_DIR": home, "GNUPGHOME": home,
        "DBUS_SESSION_BUS_ADDRESS": f"unix:path={home}/bus",
    }
    with ExitStack() as stack:
        def start(*command, ready):
            daemon = subprocess.Popen(
                command, env=env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)
            daemon.stdin.write(b"only-for-this-measurement")
            daemon.stdin.close()
            for _ in range(100):
                if subprocess.run(["dbus-send", "--print-reply", *ready], env=env, capture_output=True).returncode == 0:
                    return
                time.sleep(0.1)
            raise SystemExit(f"{command[0]} did not start")

        ask_bus = ["--dest=org.freedesktop.DBus", "/"]
        start(
            "dbus-daemon", "--session", "--nofork", f"--address={env['DBUS_SESSION_BUS_ADDRESS']}",
            ready=ask_bus + ["org.freedesktop.DBus.GetId"])
        start(
            "gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets",
            ready=ask_bus + ["org.freedesktop.DBus.GetNameOwner", "string:org.freedesktop.secrets"])

        stack.callback(run, "gpgconf", "--kill", "all", env=env)
        # The fastest that pass can be: a Curve25519 key with no passphrase.
        run("gpg", "--batch", "--passphrase", "", "--quick-generate-key", "bench", "future-default", env=env)
        run("pass", "init", "bench", env=env)
        for number in range(count):
            service, account, value = f"service-{number % 100}", f"account-{number}", f"password-{number}".encode()
            run("secret-tool", "store", "--label", account, "service", service, "account", account, input=value, env=env)
            run("pass", "insert", "--multiline", f"{service}/{account}", input=value, env=env)
        yield env
