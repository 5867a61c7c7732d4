"""The library, in a process that stays running."""

import keychains
import report
from turns import Loop, Times, run


def signing():
    keychain = keychains.Keychain()
    # Java lists only the keys that have a certificate.
    keychain.run("keyhold", "cert", "self-sign", "--key", "key-0", "--subject", "CN=key-0", "-o", "cert.pem")
    keychain.run("openssl", "x509", "-in", "cert.pem", "-outform", "der", "-out", "cert.der")
    keychain.run(
        *keychains.pkcs11_tool, "--write-object", "cert.der", "--type", "cert", "--label", "key-0",
        "--id", keychain.key_id("key-0"))
    peers = {
        "C": ["signer-c"], "Go crypto11": ["signer-go"], "Java SunPKCS11": ["java", "Signer"],
        "python-pkcs11": ["python3", "-m", "signer"],
    }
    for threads in 1, 2:
        def loop(*command):
            return Loop(*command, count=256 * threads, env=keychain.env)

        contenders = {name: loop(*command, keychains.module, threads) for name, command in peers.items()}
        contenders["Keyhold"] = loop("Contender", "sign-on-threads", threads)
        targets = {"Keyhold": 0.97}
        if threads == 2:
            contenders["Keyhold, async in 64 tasks"] = loop("Contender", "sign-in-tasks", 64)
            targets["Keyhold, async in 64 tasks"] = 0.9
        # The warm-up is long enough for Java to compile its loop.
        times = Times(contenders, rounds=200, warm_up=60)
        report.heading(f"Signatures a second on {threads} thread{'s' * (threads > 1)}, and the ratio to C")
        for name in contenders:
            rate, ratio = f"{1 / times.median(name):,.0f}", times.ratio("C", name)
            if name not in targets:
                report.row(name, rate, ratio)
            elif name == "Keyhold":
                is_ahead = all(times.ratio(peer, name) >= 1 for peer in peers if peer != "C")
                report.row(name, rate, ratio, "at least 0.97, and ahead of the others", ratio >= 0.97 and is_ahead)
            else:
                report.row(name, rate, ratio, f"at least {targets[name]}", ratio >= targets[name])


def looking_up():
    contenders = {"SQLite": Loop("database", "look-up.db", "look-up", 1000, count=1000)}
    for size in 1000, 1_000_000:
        keychain = keychains.shared(passwords=size)
        # The small store is always in the page cache. Part of the large one may have left it while it was filled.
        run("cksum", f"{keychain.home}/store.db")
        contenders[f"{size:,} items"] = Loop("Contender", "look-up", size, count=1000, env=keychain.env)
    times = Times(contenders, rounds=100)
    report.heading("A password look-up, with the store in the page cache")
    report.yardstick(times, "SQLite")
    report.cost(times, "1,000 items", "SQLite", at_most=3)
    report.cost(times, "1,000,000 items", "1,000 items", at_most=1.5)


def adding():
    env = keychains.Keychain(passwords=1000).env
    contenders = {
        "SQLite": Loop("database", "add.db", "add", 1000, count=5),
        "Keyhold": Loop("Contender", "add", 1000, count=5, env=env),
    }
    times = Times(contenders, rounds=200)
    report.heading("A durable add")
    report.yardstick(times, "SQLite")
    report.cost(times, "Keyhold", "SQLite", at_most=1.3)
