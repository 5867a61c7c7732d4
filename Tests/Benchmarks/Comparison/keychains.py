"""The keychains that the comparisons share, each made in the working directory when it is first wanted."""

import functools
import json
import os
import tempfile
from urllib.parse import unquote

from turns import run


class Keychain:
    def __init__(self, keys=1, passwords=0):
        self.home = tempfile.mkdtemp(dir=os.getcwd())
        # With this environment, the peers reach the very token that Keyhold does.
        self.env = os.environ | {"KEYHOLD_HOME": self.home, "SOFTHSM2_CONF": f"{self.home}/softhsm/softhsm2.conf"}
        self.run("keyhold", "init")
        self.run("Contender", "make-keys", keys)
        if passwords:
            self.run("Contender", "make-passwords", passwords)

    def run(self, *command):
        return run(*command, env=self.env)

    def key_id(self, name):
        """The key's CKA_ID, in hex."""
        uri = json.loads(self.run("keyhold", "key", "show", name, "--json"))["uri"]
        path = dict(part.split("=") for part in uri.removeprefix("pkcs11:").split("?")[0].split(";"))
        return unquote(path["id"], encoding="latin-1").encode("latin-1").hex()


shared = functools.cache(Keychain)
module = os.environ.get("KEYHOLD_SOFTHSM_MODULE", "/usr/lib/softhsm/libsofthsm2.so")
pkcs11_tool = ["pkcs11-tool", "--module", module, "--login", "--pin", "env:KEYHOLD_PIN"]
