"""Runs the nginx section of docs/programs.md with a shared daemon. Usage: nginx.py KEYHOLD MODULE"""

import os
import pwd
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time

from client import DOCS
from machine import OWNER, ROOT, Daemon, Machine, User

WWW = User(pwd.getpwnam("www-data").pw_uid)
SECTION = (DOCS / "programs.md").read_text().split("\n## nginx\n")[1].split("\n## ")[0]


def until(condition, what):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, f"{what}\n{log.read_text()}"
        time.sleep(0.02)


def certify(key, issuer, subject, *options):
    request = daemon.keyhold("cert", "request", "--key", key, "--subject", subject)
    certificate = daemon.keyhold("cert", "issue", "--key", issuer, "--issuer", issuer, *options, input=request)
    daemon.keyhold("cert", "import", input=certificate)
    return certificate.decode()


def served():
    """The certificate of a whole handshake, which proves that the worker has signed with its key."""
    context = ssl.create_default_context(cadata=root)
    with socket.create_connection(("127.0.0.1", port), timeout=30) as plain:
        with context.wrap_socket(plain, server_hostname="web.test") as connection:
            assert connection.version() == "TLSv1.3"
            return ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True))


def workers():
    """Those that have given up root."""
    listing = subprocess.run(["ps", "-o", "pid=,uid=", "--ppid", str(nginx.pid)], capture_output=True, text=True).stdout
    return {int(pid) for pid, user in map(str.split, listing.splitlines()) if int(user) == WWW.id}


def await_workers(replacing=frozenset()):
    until(lambda: len(now := workers()) == 2 and not now & replacing, "two new workers")


def list_objects(user):
    result = machine.run(user, ["pkcs11-tool", "--module", module, "-O"], {"KEYHOLD_DAEMON": str(daemon.socket)})
    return result.returncode, sorted(re.findall(r"label: +(.*)", result.stdout.decode()))


with Machine(sys.argv[1]) as machine, socket.socket() as reservation:
    module = shutil.copy(sys.argv[2], machine.path / "bin")
    daemon, etc = Daemon(machine, "owner"), machine.directory("nginx", ROOT)
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    port, log = reservation.getsockname()[1], etc / "log"
    text = SECTION.replace("/etc/nginx", str(etc)).replace("/run/keyhold/socket", str(daemon.socket))
    grants, settings, server = re.findall(r"```\w+\n(.*?)```", text.replace(" 443 ", f" 127.0.0.1:{port} "), re.DOTALL)

    for name in "root", "middle", "tls", "other":
        daemon.keyhold("key", "create", name)
    root = daemon.keyhold("cert", "self-sign", "--key", "root", "--subject", "CN=Root", "--ca").decode()
    daemon.keyhold("cert", "import", input=root.encode())
    middle = certify("middle", "root", "CN=Middle", "--ca")
    certify("other", "middle", "CN=Other")
    first = certify("tls", "middle", "CN=Web", "--san", "web.test")
    (etc / "tls.pem").write_text(first + middle)
    for user, script, environment in (OWNER, grants, daemon.environment), (ROOT, settings, {}):
        result = machine.run(user, ["sh", "-euc", script], environment)
        assert result.returncode == 0, result
    daemon.start()

    assert list_objects(WWW) == (0, ["Middle (no key)", "Root (no key)", "tls", "tls", "tls"]), list_objects(WWW)
    assert list_objects(User(60601)) == (0, [])
    daemon.path.chmod(0o777)
    assert list_objects(WWW)[0] != 0, "the module trusts a socket that anybody could have put there"
    daemon.path.chmod(0o755)

    paths = "".join(f"{kind}_temp_path {etc}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (etc / "nginx.conf").write_text(
        f"user www-data; worker_processes 2; daemon off; pid {etc}/pid; error_log {log}; events {{}}"
        f"http {{ access_log off; {paths} {server} }}")
    log.touch()
    environment = dict(line.split("=", 1) for line in (etc / "keyhold.env").read_text().splitlines())
    nginx = machine.start(ROOT, ["/usr/sbin/nginx", "-e", log, "-c", etc / "nginx.conf"], environment)
    try:
        await_workers()
        assert served() == first

        daemon.kill()
        daemon.start()
        assert served() == first

        # Even a worker that is forked after a rotation has the key of the certificate that nginx loaded.
        daemon.keyhold("key", "rotate", "tls")
        assert served() == first
        for worker in (former := workers()):
            os.kill(worker, signal.SIGKILL)
        await_workers(replacing=former)
        assert served() == first

        nginx.send_signal(signal.SIGHUP)
        until(lambda: "key values mismatch" in log.read_text(), "a refusal of the new key with the old certificate")
        assert served() == first

        second = certify("tls", "middle", "CN=Web", "--san", "web.test")
        (etc / "tls.pem").write_text(second + middle)
        former = workers()
        nginx.send_signal(signal.SIGHUP)
        await_workers(replacing=former)
        assert served() == second

        daemon.keyhold("grant", "remove", "--user", "www-data", "--key", "tls")
        try:
            served()
            raise AssertionError("a worker has signed without a grant")
        except ssl.SSLError:
            pass
    finally:
        os.killpg(nginx.pid, signal.SIGKILL)

    assert machine.run(OWNER, ["keyhold", "lock"], {"KEYHOLD_DAEMON": str(daemon.socket)}).returncode == 0
    assert list_objects(ROOT)[0] != 0, "a locked daemon looks like an empty token"
