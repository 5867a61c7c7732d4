"""The `keyhold` program, started afresh each time."""

import os
from pathlib import Path

import keychains
import report
import secret_peers
from turns import Command, Times, run


def signing():
    Path("message").write_bytes(b"\x5a" * 32)
    for keys, rounds in (1, 300), (1000, 50):
        keychain = keychains.shared(keys=keys)
        name = f"key-{keys // 2}"
        sign = ["--sign", "--mechanism", "ECDSA", "--id", keychain.key_id(name), "--input-file", "message"]
        contenders = {
            "pkcs11-tool": Command(*keychains.pkcs11_tool, *sign, env=keychain.env),
            "keyhold sign": Command("keyhold", "sign", "--key", name, "message", env=keychain.env),
        }
        times = Times(contenders, rounds)
        report.heading(f"A cold signature, with {keys:,} key{'s' * (keys > 1)} on the token")
        report.yardstick(times, "pkcs11-tool")
        report.cost(times, "keyhold sign", "pkcs11-tool", at_most=1)


def secrets():
    env = keychains.shared(passwords=1000).env
    with secret_peers.filled(1000) as peers_env:
        for verb, value, secret_tool, password_store in [
            ("get", b"", ["lookup"], ["show"]),
            ("set", b"password-500", ["store", "--label", "account-500"], ["insert", "--multiline", "--force"]),
        ]:
            contenders = {
                "secret-tool": Command(
                    "secret-tool", *secret_tool, "service", "service-0", "account", "account-500", input=value,
                    env=peers_env),
                "pass": Command("pass", *password_store, "service-0/account-500", input=value, env=peers_env),
            }
            peers = list(contenders)
            contenders[f"keyhold secret {verb}"] = Command(
                "keyhold", "secret", verb, "account-500", "--service", "service-0", input=value, env=env)
            times = Times(contenders, rounds=200)
            report.heading(f"A cold {verb} among 1,000 secrets")
            for peer in peers:
                report.yardstick(times, peer)
            report.cost(times, f"keyhold secret {verb}", min(peers, key=times.median), at_most=0.75)


def large_file():
    with open("large", "wb") as file:
        for _ in range(1024):
            file.write(os.urandom(1 << 20))
        os.fsync(file.fileno())
    run("openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", "key.pem")
    contenders = {
        "openssl dgst": Command("openssl", "dgst", "-sha256", "-sign", "key.pem", "large"),
        "keyhold sign": Command("keyhold", "sign", "--key", "key-0", "large", env=keychains.shared(keys=1).env),
    }
    times = Times(contenders, rounds=10, warm_up=1)
    report.heading("Signing a file of 1 GiB")
    report.yardstick(times, "openssl dgst")
    report.cost(times, "keyhold sign", "openssl dgst", at_most=1.05)


def memory():
    Path("message").write_bytes(b"\x5a" * 32)
    report.heading("Peak memory, the highest of 10 runs")
    for size in 1000, 1_000_000:
        keychain = keychains.shared(passwords=size)
        for name, rest in ("sign", "--key key-0 message"), ("secret get", "account-500 --service service-0"):
            peak = 0
            for _ in range(10):
                # A child of this large process would be charged with its parent's memory.
                keychain.run("time", "--format", "%M", "--output", "peak", "keyhold", *name.split(), *rest.split())
                peak = max(peak, int(Path("peak").read_text()) / 1024)
            report.row(f"keyhold {name}, {size:,} items", f"{peak:.1f} MiB", None, "under 20", peak < 20)
