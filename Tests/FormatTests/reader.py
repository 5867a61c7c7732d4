"""Reads and checks what Keyhold stores, by docs/format.md alone, and prints it as JSON. The output holds every secret.

A store opens by a recovery code, by a passphrase, or with --module by its token, whose PIN is in KEYHOLD_PIN.
The member "findings" has a sentence for each thing that was proved beyond the store's own structure.
"""

import argparse
import json
import os
from pathlib import Path

from formats import age, frames, home, items, wrapped
from formats.notation import named, parse
from formats.pkcs11 import Token
from formats.store import Store, Ways


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--module", metavar="LIBRARY")
    parser.add_argument("--home", type=Path, help="for its PIN's salt, grants, keys for SSH and log")
    for secret in ("recovery", "passphrase", "application-password"):
        parser.add_argument(f"--{secret}-file", type=Path, metavar="FILE")
    for name in ("settings", "key-block", "age-identity", "conversation"):
        parser.add_argument(f"--{name}", type=Path, metavar="FILE")
    return parser.parse_args()


def secret_in(file):
    return file and file.read_bytes().rstrip(b"\r\n")


def findings(options, ways, records):
    yield from items.authority_records(records)
    yield from items.secret_service_items(records)
    if ways.token:
        yield from wrapped.wrapped_keys(ways.token, records)
    if options.key_block:
        yield from wrapped.key_block(ways.token, options.key_block.read_bytes(), ways.application_password)
    if options.home:
        yield from home.grants(options.home, records)
        yield from home.ssh_choices(options.home, records)
        yield from home.log(options.home)
    if options.age_identity:
        yield from age.identity(options.age_identity.read_text())
    if options.conversation:
        yield from frames.conversation(options.conversation, records)


def main():
    options = arguments()
    salt = options.home and home.pin_salt(options.home)
    token = options.module and Token(options.module, home.token_pin(os.environb[b"KEYHOLD_PIN"], salt))
    secrets = map(secret_in, (options.recovery_file, options.passphrase_file, options.application_password_file))
    store = Store(options.store, Ways(token, *secrets))
    if options.settings:
        home.check_settings(json.loads(options.settings.read_bytes()), store, salt)
    records = store.records()
    contents = {
        "epochs": list(store.proofs_by_epoch()),
        "slots": [named(parse(slot)) for slot in store.slots],
        "records": [
            {"reference": reference.hex(), "attributes": named(fields), "value": None if value is None else value.hex()}
            for reference, fields, value in records
        ],
        "intents": [named(fields) for fields in store.intents()],
        "findings": list(findings(options, store.ways, records)),
    }
    print(json.dumps(contents, indent=1))


if __name__ == "__main__":
    main()
