"""The files of a home beside its store: the settings, the PIN's salt, the grants, the keys for SSH and the log."""

import json

from .notation import number, require, scrypt, sha256

LOG_MEMBERS = {"time", "caller", "operation", "outcome"}


def pin_salt(home):
    """The salt of the home's private token, or None if its PIN is not stretched."""
    for file in home.glob("softhsm/tokens/*/keyhold.pin-salt"):
        contents = file.read_bytes()
        require(contents[32:] == sha256(contents[:32]), "the PIN's salt is damaged")
        return contents[:32]
    return None


def token_pin(typed, salt):
    return scrypt(typed, salt, 17).hex().encode() if salt else typed


def check_settings(settings, store, salt):
    require(settings["storeID"] == store.id.hex(), "the settings are another store's")
    stretching = (settings["format"], settings.get("pinSalt"))
    require(stretching == ((2, salt.hex()) if salt else (1, None)), "the settings and the PIN's salt disagree")
    proof = store.proofs_by_epoch().get(settings["epoch"], b"")
    require(sha256(proof).hex() == settings["proofHash"], "the root does not descend from the pinned one")
    unlock, token = settings["unlock"], store.ways.token
    if token:
        pinned = (settings["slotID"], unlock["keyID"])
        require(pinned == (store.slot[111].hex(), store.slot[114].hex()), "the settings name another slot")
        if unlock["kind"] == "hmac":
            signature = token.sign(store.slot[114], b"keyhold check")
            require(sha256(signature).hex() == unlock["checkValue"], "the check value differs")


def entries_in(file, name):
    contents = json.loads(file.read_bytes()) if file.exists() else {"format": 1, name: []}
    require(contents["format"] == 1, f"{file.name} has another format")
    return contents[name]


def versions(records, group, name, lineages):
    """The fields of the keys of that name that have one of the lineages."""
    return [
        fields
        for _, fields, _ in records
        if (fields.get(2), fields.get(54)) == (group.encode(), name.encode())
        and fields.get(91, fields[9]).hex() in lineages
    ]


def listed(keys):
    return ", ".join(f"{fields[54].decode()}@{number(fields[55])}" for fields in keys)


def grants(home, records):
    for grant in entries_in(home / "grants.json", "grants"):
        require(set(grant) <= {"user", "unixGroup", "group", "allow", "key", "lineages"}, "the page lacks a member")
        holder = f"user {grant['user']}" if "user" in grant else f"Unix group {grant['unixGroup']}"
        covered = f"the group {grant['group']}"
        if "key" in grant:
            covered = listed(versions(records, grant["group"], grant["key"], grant["lineages"]))
        yield f"{holder} may {' and '.join(grant['allow'])} {covered}"


def ssh_choices(home, records):
    for choice in entries_in(home / "ssh-keys.json", "keys"):
        keys = versions(records, choice["group"], choice["name"], [choice["lineage"]])
        if choice["version"] is None:
            served = [fields for fields in keys if not fields.get(56)]
        else:
            served = [fields for fields in keys if number(fields[55]) == choice["version"]]
        yield " with ".join([f"SSH has {listed(served)}", *(line.split()[0] for line in choice["certificates"])])


def log(home):
    if not (home / "activity.on").exists():
        return
    entries = [json.loads(line) for line in (home / "activity.log").read_bytes().splitlines()]
    require(all(LOG_MEMBERS <= set(entry) for entry in entries), "a line of the log lacks a member")
    begun = {entry["change"] for entry in entries if entry["outcome"] == "begun"}
    ended = [entry for entry in entries if entry["outcome"] != "begun"]
    require(begun <= {entry.get("change") for entry in ended}, "a change in the log has no end")
    yield "the log has " + ", ".join(entry["operation"] for entry in ended)
