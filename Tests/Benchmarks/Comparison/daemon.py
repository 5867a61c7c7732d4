"""The program and the library through a daemon that is running and unlocked."""

import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import keychains
import report
import secret_peers
from turns import Command, Loop, Times, run


@contextmanager
def unlocked(keychain, bus=None):
    """Gives an environment with no PIN, in which commands find the personal daemon as a user's do."""
    env = keychain.env | {"XDG_RUNTIME_DIR": os.getcwd()}
    if bus:
        env["DBUS_SESSION_BUS_ADDRESS"] = bus
    run("keyhold", "unlock", *["--secret-service"] * bool(bus), env=env)
    del env["KEYHOLD_PIN"]
    try:
        yield env
    finally:
        run("keyhold", "lock", "--stop", env=env)


@contextmanager
def p11_kit_server(keychain):
    """Gives the environment in which p11-kit's client module reaches the keychain's token."""
    socket = os.path.abspath("p11-kit.sock")
    server = subprocess.Popen(
        ["p11-kit", "server", "--foreground", "--name", socket, "--provider", keychains.module, "pkcs11:token=keyhold"],
        env=keychain.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while not os.path.exists(socket) and server.poll() is None:
            time.sleep(0.05)
        yield keychain.env | {"P11_KIT_SERVER_ADDRESS": f"unix:path={socket}"}
    finally:
        server.terminate()
        server.wait()


def cold_signing():
    Path("message").write_bytes(b"\x5a" * 32)
    for keys, rounds, target in (1, 300, 0.7), (1000, 50, 0.1):
        keychain = keychains.shared(keys=keys)
        name = f"key-{keys // 2}"
        sign = ["--sign", "--mechanism", "ECDSA", "--id", keychain.key_id(name), "--input-file", "message"]
        with unlocked(keychain) as env:
            contenders = {
                "pkcs11-tool": Command(*keychains.pkcs11_tool, *sign, env=keychain.env),
                "keyhold sign": Command("keyhold", "sign", "--key", name, "message", env=env),
            }
            times = Times(contenders, rounds)
        report.heading(f"A cold signature through the daemon, with {keys:,} key{'s' * (keys > 1)} on the token")
        report.yardstick(times, "pkcs11-tool")
        report.cost(times, "keyhold sign", "pkcs11-tool", at_most=target)


def cold_secret():
    with secret_peers.filled(1000) as peers_env, unlocked(keychains.shared(passwords=1000)) as env:
        contenders = {
            "secret-tool": Command(
                "secret-tool", "lookup", "service", "service-0", "account", "account-500", env=peers_env),
            "keyhold secret get": Command("keyhold", "secret", "get", "account-500", "--service", "service-0", env=env),
        }
        times = Times(contenders, rounds=200)
    report.heading("A cold get through the daemon, among 1,000 secrets")
    report.yardstick(times, "secret-tool")
    report.cost(times, "keyhold secret get", "secret-tool", at_most=0.5)


def p11_kit_client():
    return run("pkg-config", "--variable=p11_module_path", "p11-kit-1").decode().strip() + "/p11-kit-client.so"


def module_signing():
    keychain, client, module = keychains.Keychain(), p11_kit_client(), os.environ["KEYHOLD_PKCS11_MODULE"]
    with unlocked(keychain) as env, p11_kit_server(keychain) as peer_env:
        for threads in 1, 2:
            contenders = {
                "C through p11-kit server": Loop("signer-c", client, threads, count=256 * threads, env=peer_env),
                "C through the module": Loop("signer-c", module, threads, count=256 * threads, env=env),
            }
            times = Times(contenders, rounds=100)
            report.heading(f"One signature through a PKCS#11 module, on {threads} thread{'s' * (threads > 1)}")
            report.yardstick(times, "C through p11-kit server")
            report.cost(times, "C through the module", "C through p11-kit server", at_most=1)


def secret_service():
    look_up = ["secret-tool", "lookup", "service", "service-0", "account", "account-500"]
    with secret_peers.gnome_keyring(1000) as peer_env, secret_peers.session_bus() as env:
        with unlocked(keychains.Keychain(), bus=env["DBUS_SESSION_BUS_ADDRESS"]):
            secret_peers.fill_keyring(1000, env)
            contenders = {"GNOME Keyring": Command(*look_up, env=peer_env), "Keyhold": Command(*look_up, env=env)}
            times = Times(contenders, rounds=200)
    report.heading("secret-tool lookup, among 1,000 items")
    report.yardstick(times, "GNOME Keyring")
    report.cost(times, "Keyhold", "GNOME Keyring", at_most=1)


def signing():
    keychain, client = keychains.Keychain(), p11_kit_client()
    with unlocked(keychain) as env, p11_kit_server(keychain) as peer_env:
        env["KEYHOLD_DAEMON"] = json.loads(run("keyhold", "status", "--json", env=env))["socket"]
        for threads in 1, 2:
            contenders = {
                "C through p11-kit server": Loop("signer-c", client, threads, count=256 * threads, env=peer_env),
                "Keyhold": Loop("Contender", "sign-on-threads", threads, count=256 * threads, env=env),
            }
            times = Times(contenders, rounds=100)
            report.heading(f"One signature through a socket, on {threads} thread{'s' * (threads > 1)}")
            report.yardstick(times, "C through p11-kit server")
            report.cost(times, "Keyhold", "C through p11-kit server", at_most=1)
