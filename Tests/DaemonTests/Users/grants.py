"""Tries the real daemon as real Unix users, under every kind of grant. Usage: grants.py KEYHOLD [TEST ...]"""

import datetime
import glob
import hashlib
import itertools
import json
import re
import socket
import sqlite3
import subprocess
import sys
import unittest
from contextlib import closing
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding

from client import Client, documented_kinds, reference
from machine import OWNER, PIN, ROOT, Daemon, Machine, User

PASSWORD, INTERNET_PASSWORD, CERTIFICATE, PRIVATE_KEY, PUBLIC_KEY, SECRET_KEY = CLASSES = range(1, 7)
PRESENCE, APPLICATION_PASSWORD = 1, 8
DIGEST = hashlib.sha256(b"message").digest()
OAEP = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None)
PEER = ec.generate_private_key(ec.SECP256R1())
GRANTED_KEYS = ["token", "stored", "rsa"]
NUMBERS = itertools.count(OWNER.id + 1)


def point(key):
    return key.public_key().public_bytes(serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint)


def key_bytes(key=None):
    key = key or ec.generate_private_key(ec.SECP256R1())
    return {"keyFamily": "ec", "privateKey": point(key) + key.private_numbers().private_value.to_bytes(32, "big")}


def public_key(item):
    data = item["attributes"]["publicKey"]
    if item["attributes"]["keyFamily"] == "rsa":
        return serialization.load_der_public_key(data)
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), data)


def certificate(key):
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "example")])
    start = datetime.datetime(2020, 1, 1)
    builder = x509.CertificateBuilder(name, name, key, x509.random_serial_number(), start, start.replace(year=2090))
    return builder.sign(PEER, hashes.SHA256()).public_bytes(serialization.Encoding.DER)


def outcome(frames):
    return frames[-1].get("code", frames[-1]["kind"])


def only(item):
    """A search for one item."""
    return {"recordClass": item["attributes"]["class"], "recordID": item["recordID"]}


def naming(item):
    """A search for an item by what a stranger might guess."""
    fields = item["attributes"]
    names = ["accessGroup", "account", "label", "name"]
    return {"recordClass": fields["class"], "conditions": {name: fields[name] for name in names if name in fields}}


def draft(item, **changes):
    fields = item["attributes"] | changes
    if fields["class"] == PRIVATE_KEY:
        return {"keyAttributes": fields, "key": reference(item)}
    return {"attributes": fields, "value": item["value"]}


def answering(parts):
    return {"change": lambda _: {"kind": "changed", **parts}}


def add(client, group, label, record_class=PASSWORD, value=None, parts=None, **fields):
    value = value or f"secret {label} of {group}".ljust(32).encode()
    fields = {"class": record_class, "accessGroup": group, "label": label} | fields
    if record_class in (PASSWORD, INTERNET_PASSWORD):
        fields["account"] = label
    [end] = client.write("store", attributes=fields, value=value, **parts or {})
    assert end["kind"] == "done" and "value" not in end, end
    return end | {"value": value}


def new_key(group, name, source="token", **fields):
    fields = {"accessGroup": group, "name": name, "label": name, "keyFamily": "ec", "keyBits": 256} | fields
    return {"source": source, "attributes": fields}


def fill(owner, group, in_full=False):
    """The groups use the same names, so that a clash between them would show."""
    items = [add(owner, group, "password"), owner.call("make-key", **new_key(group, "token"))]
    for name in ["stored"] + ["neighbour"] * in_full:
        key = owner.call("make-key", **new_key(group, name, "store"))
        items += [key, add(owner, group, f"{name} certificate", CERTIFICATE, certificate(public_key(key)))]
    if in_full:
        items += [
            add(owner, group, "login", INTERNET_PASSWORD, server="example.com"),
            add(owner, group, "public", PUBLIC_KEY, point(PEER), keyFamily="ec"),
            add(owner, group, "symmetric", SECRET_KEY),
            add(owner, group, "guarded password", constraints=PRESENCE),
            owner.call("make-key", **new_key(group, "guarded key", constraints=PRESENCE)),
            owner.call("make-key", **new_key(group, "rsa", "store", keyFamily="rsa", keyBits=2048)),
        ]
    return {item["attributes"]["label"]: item for item in items}


class Caller(NamedTuple):
    """`rights` are those in the group "team". Nobody has any in "vault"."""

    name: str
    user: User
    rights: frozenset = frozenset()
    keys_only: bool = False
    # Every right in the group "own" lets a caller begin transactions, and gives them a place to carry things to.
    has_own_group: bool = False

    def rights_to(self, item):
        """`None` if the caller must not learn that the item exists."""
        group, label = item["attributes"]["accessGroup"], item["attributes"]["label"]
        if group != "team" or not self.rights:
            return None
        if not self.keys_only or label in GRANTED_KEYS:
            return self.rights
        return frozenset() if label.removesuffix(" certificate") in GRANTED_KEYS else None

    @property
    def may_begin(self):
        return self.has_own_group or "write" in self.rights


def grant_callers(daemon):
    def subsets(*rights):
        return [frozenset(some) for size in range(len(rights) + 1) for some in itertools.combinations(rights, size)]

    writers, members = next(NUMBERS), next(NUMBERS)
    daemon.keyhold("grant", "add", "--unix-group", writers, "--group", "own", "--allow", "use,read,write")
    daemon.keyhold("grant", "add", "--unix-group", members, "--group", "team", "--allow", "use,read")
    callers = [Caller("root", ROOT), Caller("Unix group", User(next(NUMBERS), (members,)), frozenset({"use", "read"}))]
    kinds = [(rights, False) for rights in subsets("use", "read", "write")]
    for rights, keys_only in kinds + [(rights, True) for rights in subsets("use", "read")[1:]]:
        number = next(NUMBERS)
        for key in GRANTED_KEYS if keys_only else [None] if rights else []:
            daemon.grant(User(number), "team", ",".join(rights), *["--key", key] if key else [])
        name = (",".join(sorted(rights)) or "none") + " on keys" * keys_only
        callers.append(Caller(name, User(number), rights, keys_only))
        callers.append(Caller(name + ", and a group of their own", User(number, (writers,)), rights, keys_only, True))
    return callers


class Spy:
    """Notes the daemon's calls to its token, and each start of its pinentry."""

    def __init__(self, machine):
        path = machine.directory("spy", OWNER)
        self.calls, self.prompts, pinentry = path / "calls", path / "prompts", path / "pinentry"
        pinentry.write_text(f"#!/bin/sh\necho >> {self.prompts}\n")
        pinentry.chmod(0o755)
        self.environment = {
            "KEYHOLD_SOFTHSM_MODULE": glob.glob("/usr/lib/*/pkcs11-spy.so")[0], "KEYHOLD_PINENTRY": str(pinentry),
            "PKCS11SPY": "/usr/lib/softhsm/libsofthsm2.so", "PKCS11SPY_OUTPUT": str(self.calls),
        }

    @property
    def login_results(self):
        return re.findall(rb": C_Login\b.*?Returned: +\d+ (\w+)", self.calls.read_bytes(), re.DOTALL)

    @property
    def logins(self):
        return len(self.login_results)


def setUpModule():
    global machine, spy, daemon, team, vault, items, callers
    machine = unittest.enterModuleContext(Machine(program))
    spy = Spy(machine)
    daemon = Daemon(machine, "daemon", environment=spy.environment).start()
    with closing(daemon.connect(OWNER)) as owner:
        # The first guarded item makes the presence key, for which its transaction starts again.
        owner.call("begin", mayRestart=True)
        assert outcome(owner.request("store", attributes={"class": PASSWORD, "constraints": PRESENCE})) == "restart"
        owner.call("rollback")
        # The older group would be the one that a careless search finds first.
        vault, team = fill(owner, "vault"), fill(owner, "team", in_full=True)
        items = [*vault.values(), *team.values()]
        items.append(add(owner, "vault", "same key", CERTIFICATE, certificate(public_key(team["stored"]))))
    callers = grant_callers(daemon)


def everything(owner):
    """The attributes include the hash of each sealed value."""
    found = [item for record_class in CLASSES for item in owner.find(recordClass=record_class)]
    keys = [reference(item) for item in found if item["attributes"]["class"] == PRIVATE_KEY]
    assert not any(owner.call("check-keys", list=keys)["list"])
    return {item["recordID"]: item for item in found}


class Case(unittest.TestCase):
    """Whatever a test does, the fixed items stay as they were, and nobody logs in or is asked."""

    maxDiff = None

    def setUp(self):
        self.strangers = []
        self.owner = self.connect(OWNER)
        self.before, self.logins = everything(self.owner), spy.logins
        self.assertGreater(self.logins, 0)

    def tearDown(self):
        owner = self.connect(OWNER)
        for number, item in everything(owner).items():
            if number not in self.before:
                owner.write("delete", isBroad=True, **only(item))
        self.assertEqual(everything(owner), self.before)
        self.assertEqual(spy.logins, self.logins)
        self.assertFalse(spy.prompts.exists())
        self.assertFalse([client for client in self.strangers if "ask" in client.received])

    def connect(self, user, to=None):
        client = self.enterContext(closing((to or daemon).connect(user)))
        if user != OWNER:
            self.strangers.append(client)
        return client

    def granted(self, **groups):
        """A connection of a new user."""
        user = User(next(NUMBERS))
        for group, rights in groups.items():
            daemon.grant(user, group, *rights.split())
        return self.connect(user)

    def expect(self, frames, *outcomes):
        self.assertIn(outcome(frames), outcomes, frames)
        return frames[-1]


def probes(item, end):
    """Every request that can name an item: what it is called here, the rights that it takes, and how it is made."""
    fields = item["attributes"]
    is_key, is_secret = fields["class"] == PRIVATE_KEY, fields["class"] in (PASSWORD, INTERNET_PASSWORD, SECRET_KEY)

    def plain(kind, **parts):
        return lambda client: client.request(kind, **parts)

    def step(kind, replies=None, **parts):
        return lambda client: client.write(kind, replies, end, **parts)

    yield "find", set(), plain("find", **only(item))
    yield "find by name", set(), plain("find", **naming(item))
    yield "count", set(), plain("count", **naming(item))
    yield "read", {"read"} if is_secret else set(), plain("find", withValues=True, **only(item))
    yield "step: count", set(), step("count", isStep=True, **naming(item))
    yield "step: read", {"read"} if is_secret else set(), step("find", isStep=True, withValues=True, **only(item))
    yield "step: add again", {"write"}, step("store", **draft(item))
    yield "step: replace", {"write", "read"} if is_key else {"write"}, step("store", replaces=True, **draft(item))
    yield "step: update", {"read", "write"}, step("update", answering(draft(item, comment="new")), **naming(item))
    yield "step: delete", {"write"}, step("delete", **naming(item))
    yield "step: destroy", {"write"}, step("delete", destroys=True, **naming(item))
    # The reference of another class of item must be no better than one that is made up.
    key = reference(item)
    yield "check", set(), plain("check-keys", list=[key])
    yield "sign", {"use"}, plain("sign", key=key, value=DIGEST)
    if not is_key:
        return
    yield "export", {"read"}, plain("export", key=key)
    yield "attest", set(), plain("attest", key=key)
    yield "step: copy", {"read"}, step("store", **draft(item, accessGroup="own", name="copy"))
    if fields["keyFamily"] == "rsa":
        text = public_key(item).encrypt(b"plain", OAEP)
        yield "decrypt", {"use"}, plain("decrypt", key=key, algorithm="rsaEncryptionOAEPSHA256", value=text)
    else:
        yield "agree", {"use"}, plain("agree", key=key, peerKey=point(PEER))


def expected_outcome(caller, item, probe, needs):
    """For an item that the caller may see."""
    fields, rights = item["attributes"], caller.rights_to(item)
    is_key, is_on_token = fields["class"] == PRIVATE_KEY, fields.get("isOnToken")
    if probe == "sign" and not is_key:
        return "item-not-found"
    if probe.startswith("step") and not caller.may_begin or not needs <= rights or probe == "step: destroy":
        return "not-permitted"
    if probe == "step: copy" and not caller.has_own_group or probe in ("step: copy", "step: replace") and is_on_token:
        return "not-permitted"
    if fields.get("constraints") and probe in (["sign", "agree"] if is_key else ["read", "step: read", "step: update"]):
        return "interaction-not-allowed"
    if probe == "export" and is_on_token:
        return "not-exportable"
    return {"attest": "unsupported", "step: add again": "duplicate-item"}.get(probe, "done")


def surveys():
    """Requests that name no item, and whose answers must not depend on what is hidden."""
    for record_class in [*CLASSES, 7]:
        for parts in [{}, {"limit": 1}, {"withValues": True, "interaction": 2}, {"accessGroups": ["vault"]}]:
            yield lambda client: client.request("find", recordClass=record_class, **parts)
        yield lambda client: client.request("count", recordClass=record_class, isLocked=True)
        yield lambda client: client.write("delete", end="rollback", recordClass=record_class, isBroad=True)
    for conditions in [{}, {"accessGroup": "vault"}, {"name": "stored"}, {"name": "neighbour"}]:
        identities = {"recordClass": CERTIFICATE, "keyConditions": conditions}
        yield lambda client: client.request("find", withValues=True, **identities)

        def delete_and_look(client):
            frames = client.request("begin")
            if outcome(frames) == "done":
                frames += client.request("delete", isBroad=True, **identities)
                frames += client.request("find", isStep=True, recordClass=PRIVATE_KEY) + client.request("rollback")
            return frames

        yield delete_and_look
    for source in ["rotate", "token", "store"]:
        yield lambda client: client.request("make-key", accessGroups=["vault"], **new_key("vault", "token", source))


class Matrix(Case):
    def twin_without(self, hidden):
        # A key's URI names its module.
        environment = spy.environment | {"PKCS11SPY_OUTPUT": "/dev/null"}
        twin = Daemon(machine, f"twin-{next(NUMBERS)}", daemon, environment).start()
        self.addCleanup(twin.kill)
        owner = self.connect(OWNER, twin)
        owner.call("begin")
        for item in hidden:
            self.assertEqual(owner.call("delete", isBroad=True, **only(item))["count"], 1)
        owner.call("commit")
        return twin

    def test_what_is_not_granted_looks_absent(self):
        """A twin of the daemon lacks what the caller may not see, and must answer word for word the same."""
        twins = {}
        # Of each two callers with the same rights in "team", the one with a group of their own gets further.
        for caller in {each.user.id: each for each in callers}.values():
            hidden = [item for item in items if caller.rights_to(item) is None]
            if len(hidden) not in twins:
                twins[len(hidden)] = self.twin_without(hidden)
            client, other = self.connect(caller.user), self.connect(caller.user, twins[len(hidden)])
            for item in hidden:
                for probe, _, make in probes(item, "commit"):
                    with self.subTest(caller.name, probe=probe, item=naming(item)):
                        self.assertEqual(make(client), make(other))
                if item["attributes"]["class"] == PRIVATE_KEY:
                    request = new_key("own", "copy", "import") | {"key": reference(item)}
                    self.assertEqual(client.request("make-key", **request), other.request("make-key", **request))
            for number, make in enumerate(surveys()):
                with self.subTest(caller.name, survey=number):
                    self.assertEqual(make(client), make(other))

    def test_every_request_under_every_grant(self):
        for caller in callers:
            client = self.connect(caller.user)
            for item in items:
                for probe, needs, make in probes(item, "rollback"):
                    with self.subTest(caller.name, probe=probe, item=naming(item)):
                        if caller.rights_to(item) is not None:
                            frames = make(client)
                            self.expect(frames, expected_outcome(caller, item, probe, needs))
                            self.check_results(caller, item, probe, frames)
            with self.subTest(caller.name):
                self.check_new_items(caller, client)
                self.check_other_kinds(caller, client)
                self.assertEqual(documented_kinds() - client.sent, set())

    def check_results(self, caller, item, probe, frames):
        fields, end = item["attributes"], frames[-1]
        for private in [PIN, str(daemon.home)]:
            self.assertNotIn(private, repr(frames))
        if "read" not in caller.rights_to(item):
            self.assertNotIn("secret " + fields["label"], repr(frames))
        if end["kind"] != "done":
            self.assertEqual(len(frames), 1)
        elif probe in ("find", "find by name", "read", "step: read"):
            self.assertEqual([found["recordID"] for found in frames[:-1]], [item["recordID"]])
            self.assertEqual(frames[0].get("value"), item.get("value") if "read" in probe else None)
        elif probe == "sign":
            is_rsa = fields["keyFamily"] == "rsa"
            scheme = [padding.PKCS1v15(), hashes.SHA256()] if is_rsa else [ec.ECDSA(hashes.SHA256())]
            public_key(item).verify(end["value"], b"message", *scheme)
        elif probe == "agree":
            self.assertEqual(end["value"], PEER.exchange(ec.ECDH(), public_key(item)))
        elif probe == "decrypt":
            self.assertEqual(end["value"], b"plain")
        elif probe == "export":
            self.assertIn(fields["publicKey"][9:60], end["value"])
        else:
            self.assertNotIn("value", end)
            self.assertEqual(end.get("count", 1), 1)

    def check_new_items(self, caller, client):
        allowed = "done" if "write" in caller.rights else "not-permitted"
        name = f"by {caller.name}"
        password = {"class": PASSWORD, "accessGroup": "team", "account": name}
        self.expect(client.write("store", attributes=password, value=b"new"), allowed)
        found = self.owner.find(recordClass=PASSWORD, conditions=password, withValues=True)
        self.assertEqual([item["value"] for item in found], [b"new"] * (allowed == "done"))
        requests = [new_key("team", name), new_key("team", f"{name} stored", "store")]
        for request in requests + [new_key("team", f"{name} imported", "import") | key_bytes()]:
            self.assertNotIn("value", self.expect(client.request("make-key", **request), allowed))
        if allowed == "done":
            self.assertEqual(client.call("make-key", **new_key("team", name, "rotate"))["attributes"]["version"], 2)
        else:
            rotation = client.request("make-key", **new_key("team", "token", "rotate"))
            self.expect(rotation, "not-permitted", "item-not-found")

    def check_other_kinds(self, caller, client):
        self.assertEqual(set(client.greeting), {"kind", "version", "sizeLimit"})
        self.assertTrue(client.call("status")["isUnlocked"])
        self.expect(client.request("check-health"), "done" if caller.rights or caller.may_begin else "not-permitted")
        # Each kind also comes where it does not belong, with a PIN and the name of something hidden.
        parts = only(vault["password"]) | {"key": reference(vault["token"]), "value": PIN.encode(), "wasTyped": True}
        for kind in sorted(documented_kinds() - {"status", "check-health", "begin"}) + ["later"]:
            frames = client.request(kind, stops=True, **parts)
            if kind in ("find", "count", "check-keys"):
                self.assertEqual([(each["kind"], each.get("count", 0)) for each in frames], [("done", 0)])
            elif kind in ("lock", "unlock", "check-pin", "approve"):
                self.expect(frames, "not-permitted")
            else:
                self.expect(frames, "invalid-input", "unsupported", "item-not-found")
        self.assertTrue(client.call("status")["isUnlocked"])


class HandMadeDrafts(Case):
    def test_a_writer_cannot_move_an_item_or_shed_its_guards(self):
        client = self.granted(team="read,write", own="use,read,write")
        changes = [{"accessGroup": "own"}, {"accessGroup": "vault"}, {"accessGroup": ""}, {"accessibility": 3}]
        for label in ["password", "token", "stored", "guarded key"]:
            item = team[label]
            more = [{"name": "other"}, {"name": ""}] if "name" in item["attributes"] else []
            for change in changes + more + [{"constraints": 0}] * (label == "guarded key"):
                with self.subTest(label, change=change):
                    frames = client.write("update", answering(draft(item, **change)), **naming(item))
                    self.expect(frames, "not-permitted")
        for label in ["guarded password", "guarded key"]:
            for restarts in [False, True]:
                client.call("begin", mayRestart=restarts)
                end = client.request("store", replaces=True, **draft(team[label], constraints=0))
                if not self.expect(end, "not-permitted").get("endsTransaction"):
                    client.call("commit")

    def test_a_writer_cannot_widen_a_keys_uses(self):
        key = self.owner.call("make-key", uses=1, **new_key("team", "signs only", "store"))
        client = self.granted(team="use,read,write")
        client.write("update", answering(draft(key, keyUses=7) | {"keyUses": 7}), **naming(key))
        client.write("store", replaces=True, keyUses=7, **draft(key, keyUses=7))
        self.expect(client.request("agree", key=reference(key), peerKey=point(PEER)), "unsupported")

    def test_replacing_an_item_gives_nothing_of_the_old_one(self):
        self.owner.call("begin", applicationPassword=b"right")
        fields = {"class": PASSWORD, "accessGroup": "team", "account": "sealed", "constraints": APPLICATION_PASSWORD}
        self.owner.call("store", attributes=fields, value=b"secret")
        self.owner.call("commit")
        client = self.granted(team="write", own="use,read,write")
        client.call("begin", applicationPassword=b"wrong")
        self.expect(client.request("store", replaces=True, attributes=fields, value=b"new"), "authentication-failed")
        for parts in [{}, {"value": b""}, {"withValues": True}]:
            end = client.call("store", replaces=True, attributes=team["password"]["attributes"], **parts)
            self.assertNotIn("value", end)
        self.expect(client.request("find", isStep=True, withValues=True, **only(team["password"])), "not-permitted")
        client.call("rollback")

    def test_a_key_cannot_be_listed_again_where_it_may_be_used(self):
        [mine] = self.owner.write("store", keyAttributes={"accessGroup": "own", "label": "mine"}, **key_bytes())
        for rights in ["write", "use", "use,write", "read,write", "use --key token", "read --key token"]:
            client = self.granted(team=rights, own="use,read,write")
            for label in ["token", "guarded key"] + ["stored"] * (rights != "read,write"):
                key = team[label]
                moved = draft(key, accessGroup="own", constraints=0)
                fields = {"class": CERTIFICATE, "accessGroup": "own"}
                swapped = {"keyAttributes": mine["attributes"], "key": reference(key)}
                attempts = [
                    client.write("store", **moved),
                    client.write("store", replaces=True, **moved),
                    client.write("store", attributes=fields, value=certificate(public_key(key)), **moved),
                    client.write("store", replaces=True, **swapped),
                    client.write("update", answering(swapped), **naming(mine)),
                    client.request("make-key", key=reference(key), **new_key("own", "copy", "import")),
                ]
                for number, frames in enumerate(attempts):
                    with self.subTest(rights, key=label, attempt=number):
                        self.expect(frames, "not-permitted", "not-exportable", "item-not-found")

    def test_a_deleted_key_cannot_be_stored_again_elsewhere(self):
        for rights in ["write", "use,write", "read,write"]:
            client = self.granted(team=rights, own="use,read,write")
            for label in ["token", "guarded key"] + ["stored"] * ("read" not in rights):
                for group in ["own", "team"]:
                    with self.subTest(rights, key=label, group=group):
                        client.call("begin")
                        client.call("delete", **naming(team[label]))
                        frames = client.request("store", **draft(team[label], accessGroup=group, constraints=0))
                        client.call("rollback")
                        self.expect(frames, "not-permitted", "item-not-found")

    def test_fields_of_a_token_key_or_another_record_are_ignored(self):
        client = self.granted(own="use,read,write")
        victim = vault["token"]["attributes"]
        forged = victim | {
            "accessGroup": "own", "replacedKey": victim["nonce"], "firstVersionNonce": victim["nonce"],
            "intentKind": 2, "intentValue": b"x", "version": 9,
        }
        made = [client.write("store", keyAttributes=forged | {"name": "draft"}, **key_bytes())[-1]]
        for source in ["token", "store", "import"]:
            made.append(client.call("make-key", source=source, attributes=forged | {"name": source}, **key_bytes()))
        for key in made:
            for name in "publicKey publicKeyHash objectID nonce firstVersionNonce replacedKey intentKind".split():
                self.assertNotEqual(key["attributes"].get(name), forged[name], name)
            signature = client.call("sign", key=reference(key), value=DIGEST)["value"]
            public_key(key).verify(signature, b"message", ec.ECDSA(hashes.SHA256()))
        for record_class, value in [(PASSWORD, b"x"), (PUBLIC_KEY, victim["publicKey"]), (SECRET_KEY, bytes(32))]:
            [end] = client.write("store", attributes=forged | {"class": record_class}, value=value)
            self.assertFalse({"isOnToken", "objectID", "owner", "intentKind"} & set(end["attributes"]))
        self.expect(client.write("store", attributes=forged, value=b""), "invalid-input")
        self.expect(client.write("store", keyAttributes=forged), "invalid-input", "item-not-found")
        # Deleting them destroys nothing of the victim's.
        for record_class in CLASSES:
            self.expect(client.write("delete", recordClass=record_class, isBroad=True), "done")

    def test_both_records_of_an_identity_need_a_grant(self):
        client = self.granted(own="use,read,write")
        key = ec.generate_private_key(ec.SECP256R1())
        for groups in [("own", "vault"), ("vault", "own")]:
            frames = client.write(
                "store", attributes={"class": CERTIFICATE, "accessGroup": groups[0]},
                value=certificate(key.public_key()), keyAttributes={"accessGroup": groups[1]}, **key_bytes(key))
            self.expect(frames, "not-permitted")
        self.assertEqual(everything(self.owner), self.before)
        # A certificate of one's own for another's key makes no identity, so it neither shows that key nor deletes it.
        for label in ["token", "stored"]:
            add(client, "own", label, CERTIFICATE, certificate(public_key(vault[label])))
        self.assertEqual(client.find(recordClass=CERTIFICATE, keyConditions={}, withValues=True), [])
        [end] = client.write("delete", recordClass=CERTIFICATE, keyConditions={}, isBroad=True)
        self.assertEqual(end["count"], 0)
        for record_class in [PASSWORD, PRIVATE_KEY, SECRET_KEY]:
            fields = {"class": record_class, "accessGroup": "own"}
            frames = client.write("store", attributes=fields, value=bytes(32), keyAttributes=fields, **key_bytes())
            self.expect(frames, "invalid-input")

    def test_the_keychains_own_records_are_out_of_reach(self):
        for client in [self.granted(own="use,read,write", default="use,read,write"), self.owner]:
            password = add(client, "own", f"password {next(NUMBERS)}")
            for record_class in [0, 7, 8, 9, 255, 256 + PASSWORD]:
                fields = {"class": record_class, "accessGroup": "own", "path": "../x", "tag": b"%d" % next(NUMBERS)}
                for frames in [
                    client.request("find", recordClass=record_class),
                    client.write("delete", recordClass=record_class, isBroad=True),
                    client.write("store", attributes=fields, value=b"x"),
                    client.write("update", answering({"attributes": fields, "value": b"x"}), **naming(password)),
                ]:
                    self.expect(frames, "invalid-input")
                self.assertEqual(client.find(recordClass=PRIVATE_KEY, conditions={"class": record_class}), [])
                for key in [
                    self.expect(client.write("store", keyAttributes=fields, **key_bytes()), "done"),
                    client.call("make-key", **new_key("own", f"key {next(NUMBERS)}", "store", **fields)),
                ]:
                    self.assertEqual(key["attributes"]["class"], PRIVATE_KEY)

    def test_rsa_is_no_oracle(self):
        client = self.granted(team="use,write")
        on_token = self.owner.call("make-key", **new_key("team", "token rsa", keyFamily="rsa", keyBits=2048))
        for key in [team["rsa"], on_token]:
            block = public_key(key).encrypt(b"plain", padding.PKCS1v15())
            for kind, algorithm, value in [
                ("sign", "rsaSignatureRaw", block), ("sign", "rsaSignatureDigestPKCS1v15Raw", bytes(40)),
                ("decrypt", "rsaEncryptionRaw", block), ("decrypt", "rsaEncryptionPKCS1", block),
            ]:
                self.expect(client.request(kind, key=reference(key), algorithm=algorithm, value=value), "not-permitted")
                self.owner.call(kind, key=reference(key), algorithm=algorithm, value=value)
            for algorithm in ["rsaSignatureDigestPKCS1v15SHA256", "rsaSignatureMessagePKCS1v15SHA256"]:
                frames = client.request("sign", key=reference(key), algorithm=algorithm, value=bytes(200))
                self.expect(frames, "invalid-input")


class ChangingGrants(Case):
    def sign(self, client, key):
        return outcome(client.request("sign", key=reference(key), value=DIGEST))

    def test_a_key_grant_follows_rotation_and_ends_with_deletion(self):
        first = self.owner.call("make-key", **new_key("team", "tls"))
        client = self.granted(team="use --key tls")
        second = self.owner.call("make-key", **new_key("team", "tls", "rotate"))
        leaf = add(self.owner, "team", "leaf", CERTIFICATE, certificate(public_key(second)))
        add(self.owner, "vault", "leaf", CERTIFICATE, certificate(public_key(second)))
        namesake = self.owner.call("make-key", **new_key("vault", "tls"))
        self.assertEqual([self.sign(client, key) for key in (first, second)], ["done", "done"])
        self.assertEqual(self.sign(client, namesake), "item-not-found")
        for search in [{}, {"keyConditions": {}}]:
            found = client.find(recordClass=CERTIFICATE, withValues=True, **search)
            self.assertEqual([item["value"] for item in found], [leaf["value"]])
        self.owner.write("delete", isBroad=True, **only(first))
        self.assertEqual([self.sign(client, key) for key in (first, second)], ["item-not-found", "done"])
        self.owner.write("delete", isBroad=True, **only(second))
        lineage = first["attributes"]["nonce"]
        third = self.owner.call("make-key", **new_key("team", "tls", nonce=lineage, firstVersionNonce=lineage))
        self.assertEqual([self.sign(client, key) for key in (second, third)], ["item-not-found"] * 2)
        self.assertEqual([client.find(recordClass=each) for each in CLASSES], [[]] * 6)

    def test_a_change_holds_on_an_open_connection(self):
        user = User(next(NUMBERS))
        client, key, file = self.connect(user), team["token"], daemon.home / "grants.json"
        self.assertEqual(self.sign(client, key), "item-not-found")
        daemon.grant(user, "team", "use")
        whole = file.read_bytes()
        self.addCleanup(file.write_bytes, whole)
        for damaged in [
            b"", whole[:-4], whole.replace(b'"format": 1', b'"format": 2'), whole.replace(b'"use"', b'"all"', 1),
            whole.replace(b'"group"', b'"until": 0, "group"', 1),
        ]:
            self.assertEqual(self.sign(client, key), "done")
            file.write_bytes(damaged)
            self.assertEqual([self.sign(each, key) for each in (client, self.owner)], ["item-not-found", "done"])
            file.write_bytes(whole)
        file.chmod(0o666)
        self.assertEqual(self.sign(client, key), "item-not-found")
        file.chmod(0o600)
        self.assertEqual(self.sign(client, key), "done")
        daemon.keyhold("grant", "remove", "--user", user.id, "--group", "team")
        self.assertEqual(self.sign(client, key), "item-not-found")

    def test_damage_to_a_hidden_item_is_hidden(self):
        twin = Daemon(machine, "damaged", copy_of=daemon)
        self.addCleanup(twin.kill)
        with OWNER.acting(), closing(sqlite3.connect(twin.home / "store.db")) as store, store:
            store.execute("UPDATE records SET value = x'00' WHERE id = ?", [vault["password"]["recordID"]])
        twin.start()
        search = {"recordClass": PASSWORD, "conditions": {"account": "password"}, "withValues": True}
        frames = self.connect(OWNER, twin).request("find", skipsDamage=True, **search)
        self.assertEqual([each["kind"] for each in frames], ["item", "damage", "done"])
        for caller in callers:
            client, other = self.connect(caller.user), self.connect(caller.user, twin)
            for parts in [search, search | {"skipsDamage": True}]:
                self.assertEqual(other.request("find", **parts), client.request("find", **parts), caller.name)


class PINs(Case):
    def test_only_the_owner_is_asked_or_reaches_the_tokens_login(self):
        replies = {"ask": lambda _: {"kind": "answer", "value": PIN.encode(), "wasTyped": True}}
        key, client = reference(team["guarded key"]), self.granted(team="use,read,write")
        self.expect(client.request("sign", replies, key=key, value=DIGEST), "interaction-not-allowed")
        client.call("begin", mayRestart=True)
        frames = client.request("find", replies, isStep=True, withValues=True, **only(team["guarded password"]))
        self.expect(frames, "interaction-not-allowed")
        self.owner.call("lock")
        for caller in callers:
            stranger = self.connect(caller.user)
            for kind in sorted(documented_kinds() - {"status"}):
                frames = stranger.request(kind, replies, key=key, value=PIN.encode(), applicationPassword=PIN.encode())
                self.expect(frames, "not-permitted" if kind in ("lock", "unlock") else "keychain-locked")
        self.assertEqual(spy.logins, self.logins)
        # The owner's logins are counted, so the others' would have been.
        self.owner.call("unlock", replies)
        self.owner.call("sign", replies, key=key, value=DIGEST)
        self.logins += 2

    def test_a_new_guarded_key_is_tried_with_the_daemons_pin_and_never_the_callers(self):
        client, guess = self.granted(team="use,write"), b"a guess at the PIN"
        request = new_key("team", "new", constraints=PRESENCE)
        key = client.call("make-key", value=guess, applicationPassword=guess, **request)
        self.assertEqual(set(spy.login_results), {b"CKR_OK"})
        self.logins = spy.logins
        self.expect(client.request("sign", key=reference(key), value=DIGEST), "interaction-not-allowed")


class CommandLine(Case):
    def keyhold(self, user, *arguments, input=b"", socket=None):
        return machine.run(user, ["keyhold", *arguments], {"KEYHOLD_DAEMON": str(socket or daemon.socket)}, input)

    def test_a_server_signs_with_its_key_and_gets_nothing_else(self):
        user = User(next(NUMBERS))
        daemon.grant(user, "team", "use", "--key", "stored")
        path = machine.directory("server", user)
        (path / "page").write_text("page")
        for command in [["sign", "--key", "stored", path / "page", "-o", path / "signature"],
                        ["key", "public", "stored", "-o", path / "key"]]:
            result = self.keyhold(user, *command, "--group", "team")
            self.assertEqual(result.returncode, 0, result)
        verify = ["openssl", "dgst", "-sha256", "-verify", "key", "-signature", "signature", "page"]
        subprocess.run(verify, cwd=path, check=True, capture_output=True)
        for noun, count in [("key", 1), ("cert", 1), ("secret", 0)]:
            self.assertEqual(len(json.loads(self.keyhold(user, noun, "list", "--json").stdout)), count)
        for command, status in [
            ("sign --key token", 3), ("key public token", 3), ("secret get password", 3), ("key export stored", 9),
            ("key delete stored --yes", 9), ("key rotate stored", 9), ("key create other", 9), ("secret set other", 9),
        ]:
            result = self.keyhold(user, *command.split(), "--group", "team", input=b"input")
            self.assertEqual((result.returncode, result.stdout), (status, b""), result)
        grant = f"grant add --user {user.id} --group vault --allow read"
        for command in ["lock", "unlock", "doctor", f"backup {path}/backup", "log show", "slot list", grant]:
            for home in [[]] + [["--home", daemon.home]] * (command != "lock"):
                result = self.keyhold(user, *command.split(), *home)
                self.assertNotEqual(result.returncode, 0, result)
        self.assertTrue(self.owner.call("status")["isUnlocked"])

    def test_a_client_tells_nothing_to_a_listener_who_could_be_anybody(self):
        user, other = User(next(NUMBERS)), User(next(NUMBERS))
        for number, (owner, mode) in enumerate([(ROOT, 0o1777), (other, 0o777), (other, 0o775), (OWNER, 0o757)]):
            path = machine.directory(f"open-{number}", owner, mode) / "socket"
            with socket.socket(socket.AF_UNIX) as listener:
                with other.acting():
                    listener.bind(str(path))
                    listener.listen()
                path.chmod(0o666)
                result = self.keyhold(user, "secret", "set", "name", input=b"value", socket=path)
                self.assertEqual(result.returncode, 9, result)
                self.assertIn("listens at", result.stderr)
                with listener.accept()[0] as connection:
                    self.assertEqual(connection.recv(1), b"")

    def test_an_age_file_opens_only_with_a_grant_to_use_its_key(self):
        for kind in ["ed25519", "rsa2048"]:
            user, key = User(next(NUMBERS)), ["--group", "mail", "--key", kind]
            daemon.keyhold("key", "create", kind, "--type", kind, "--exportable", "--group", "mail")
            sealed = daemon.keyhold("encrypt", "--format", "age", *key, input=b"notes")
            self.assertEqual(self.keyhold(user, "decrypt", *key, input=sealed).returncode, 3)
            for rights, outcome in [("read", (9, b"")), ("use", (0, b"notes"))]:
                user = User(next(NUMBERS))
                daemon.grant(user, "mail", rights, "--key", kind)
                result = self.keyhold(user, "decrypt", *key, input=sealed)
                self.assertEqual((result.returncode, result.stdout), outcome, result)
            daemon.keyhold("key", "delete", kind, "--group", "mail", "--yes")

    def test_a_client_gives_no_pin_to_another_users_daemon(self):
        user, other = User(next(NUMBERS)), User(next(NUMBERS))
        path = machine.directory("theirs", other) / "socket"
        with socket.socket(socket.AF_UNIX) as listener:
            with other.acting():
                listener.bind(str(path))
                listener.listen()
            path.chmod(0o666)
            listener.settimeout(60)
            environment = {"KEYHOLD_DAEMON": str(path), "KEYHOLD_PIN": PIN}
            with machine.start(user, ["keyhold", "unlock"], environment, stderr=subprocess.DEVNULL):
                with closing(Client(listener.accept()[0])) as server:
                    server.receive()
                    server.send("done", version=1, sizeLimit=1 << 20)
                    while server.receive()["kind"] == "status":
                        server.send("done")
                    server.send("ask", subject="pin", question="PIN")
                    self.assertEqual(server.receive(), {"kind": "pass"})
                    server.send("done")
                listener.close()


if __name__ == "__main__":
    program = sys.argv.pop(1)
    unittest.main()
