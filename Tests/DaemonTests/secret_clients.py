"""Clients of the Secret Service. Each argument names a function to run, in the workspace of SecretServiceTests."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import secretstorage
from jeepney import DBusAddress, DBusErrorResponse, MatchRule, new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

ROOT = "/org/freedesktop/secrets"
SECRET = "org.freedesktop.Secret."
bus = open_dbus_connection()


def call(path, method, signature=None, *arguments, on=bus):
    interface, member = method.rsplit(".", 1)
    interface = ("org.freedesktop.DBus." if interface in ("Properties", "Introspectable") else SECRET) + interface
    address = DBusAddress(path, "org.freedesktop.secrets", interface)
    return unwrap_msg(on.send_and_get_reply(new_method_call(address, member, signature, arguments), timeout=60))


def error_of(*arguments):
    try:
        return call(*arguments)
    except DBusErrorResponse as error:
        return error.name.rsplit(".", 1)[1]


def get(path, interface, name):
    return call(path, "Properties.Get", "ss", SECRET + interface, name)[0][1]


def open_session(on=bus):
    return call(ROOT, "Service.OpenSession", "sv", "plain", ("s", ""), on=on)[1]


def create(collection, label, attributes, value, replace=True, kind="text/plain", on=bus):
    properties = {SECRET + "Item.Label": ("s", label), SECRET + "Item.Attributes": ("a{ss}", attributes)}
    secret = (open_session(on), b"", value, kind)
    item, prompt = call(collection, "Collection.CreateItem", "a{sv}(oayays)b", properties, secret, replace, on=on)
    assert prompt == "/"
    return item


def unlock(path):
    unlocked, prompt = call(ROOT, "Service.Unlock", "ao", [path])
    if prompt == "/":
        return unlocked
    with bus.filter(MatchRule(path=prompt, member="Completed")) as signals:
        call(prompt, "Prompt.Prompt", "s", "")
        return bus.recv_until_filtered(signals, timeout=60).body[1][1]


def keyhold(*arguments, input=None):
    return subprocess.run(["keyhold", *arguments], input=input, check=True, stdout=subprocess.PIPE).stdout


def until(condition):
    while not condition():
        time.sleep(0.01)


def go_keyring():
    keyhold("lock")
    collection, attributes = ROOT + "/collection/login", {"service": "gh", "username": "ada"}
    assert collection in get(ROOT, "Service", "Collections")
    for value in b"first", b"second":
        assert unlock(collection) == [collection]
        create(collection, "Password for 'ada' on 'gh'", attributes, value, kind="text/plain; charset=utf8")
    [[item]], session = call(collection, "Collection.SearchItems", "a{ss}", attributes), open_session()
    assert unlock(item) == [item]
    assert call(item, "Item.GetSecret", "o", session) == ((session, b"", b"second", "text/plain; charset=utf8"),)
    call(session, "Session.Close")
    assert error_of(item, "Item.GetSecret", "o", session) == "NoSession"
    assert call(item, "Item.Delete") == ("/",)
    assert error_of(item, "Item.Delete") == "NoSuchObject"


def chromium():
    attributes = {"application": "chromium", "xdg:schema": "chrome_libsecret_os_crypt_password_v2"}
    for is_first_run in True, False:
        keyhold("lock")
        [collection] = call(ROOT, "Service.ReadAlias", "s", "default")
        assert get(collection, "Collection", "Label") and get(collection, "Collection", "Locked")
        assert unlock(collection) == [collection]
        [items] = call(collection, "Collection.SearchItems", "a{ss}", {"application": "chromium"})
        if is_first_run:
            assert items == []
            create(collection, "Chromium Safe Storage", attributes, b"key", replace=False)
        else:
            assert unlock(items[0]) == items
            assert call(ROOT, "Service.GetSecrets", "aoo", items, open_session())[0][items[0]][2] == b"key"


def items():
    collection = secretstorage.get_default_collection(secretstorage.dbus_init())

    def labels(**attributes):
        return [item.get_label() for item in collection.search_items(attributes)]

    # The two spellings of one letter are different attributes.
    composed, decomposed = "\u00e9", "e\u0301"
    first = collection.create_item("one", {"set": "a", "letter": composed}, b"1")
    collection.create_item("two", {"set": "a", "letter": decomposed}, b"2", replace=True)
    collection.create_item("three", {"set": "a"}, b"3", replace=True)
    assert labels(set="a") == ["three", "two", "one"] and labels(letter=composed) == ["one"]
    assert labels(set="a", letter="") == labels(set="A") == []
    first.set_label("renamed")
    first.set_attributes({"set": "b", "service": "mail", "user": "ada"})
    first.set_secret(b"\0\xff", "image/png")
    assert labels(set="b") == ["renamed"] and labels(letter=composed) == []
    assert (first.get_secret(), first.get_secret_content_type()) == (b"\0\xff", "image/png")
    assert abs(first.get_modified() - time.time()) < 600

    # Changes from another process show at once, and other groups never do.
    own = ["--service", "mail", "--pin-file", "pin", "--group", "secret-service"]
    keyhold("secret", "set", "ada", *own, input=b"new")
    keyhold("secret", "set", "bob", *own, input=b"his")
    keyhold("secret", "set", "eve", "--service", "mail", input=b"hidden")
    assert labels(service="mail") == ["bob", "renamed"] and first.get_secret() == b"new"
    keyhold("secret", "delete", "bob", *own)
    first.delete()
    assert labels(service="mail") == []


def rivals():
    def store(number):
        with open_dbus_connection() as own:
            return [
                create(ROOT + "/aliases/default", "rival", {"rival": name}, b"%d" % number, on=own)
                for name in ("all", str(number))]

    with ThreadPoolExecutor(6) as threads:
        made = list(threads.map(store, range(6)))
    assert call(ROOT, "Service.SearchItems", "a{ss}", {"rival": "all"}) == ([made[0][0]], [])
    for number, (_, item) in enumerate(made):
        assert call(ROOT, "Service.SearchItems", "a{ss}", {"rival": str(number)}) == ([item], [])


def mistakes():
    collection = ROOT + "/aliases/default"
    secret = (open_session(), b"", b"", "")
    for expected, *arguments in [
        ("NotSupported", ROOT, "Service.OpenSession", "sv", "dh-ietf1024-sha256-aes128-cbc-pkcs7", ("ay", b"1")),
        ("NotSupported", ROOT, "Service.CreateCollection", "a{sv}s", {}, ""),
        ("NotSupported", collection, "Collection.Delete"),
        ("InvalidArgs", ROOT, "Service.SearchItems"),
        ("InvalidArgs", ROOT, "Service.SearchItems", "a{sd}", {"a": 1.5}),
        ("UnknownMethod", ROOT, "Item.Delete"),
        ("NoSuchObject", collection + "/01", "Item.Delete"),
        ("NoSuchObject", ROOT + "/prompt/999", "Prompt.Prompt", "s", ""),
        *[("InvalidArgs", collection, "Collection.CreateItem", "a{sv}(oayays)b", {SECRET + name: value}, secret, True)
          for name, value in [("Item.Label", ("i", 1)), ("Item.Attributes", ("a{ss}", {"a": "a" * 70000}))]],
    ]:
        assert error_of(*arguments) == expected, arguments
    assert ElementTree.fromstring(call(collection, "Introspectable.Introspect")[0]).find("*/method[@name='CreateItem']")


def locked():
    collection = ROOT + "/aliases/default"
    item = create(collection, "kept", {"while": "locked"}, b"value")
    Path("answer").write_text("cancel")
    assert call(ROOT, "Service.Lock", "ao", [collection]) == ([collection], "/")
    assert get(item, "Item", "Locked") and unlock(collection) == []
    for arguments in [
        (ROOT, "Service.SearchItems", "a{ss}", {"while": "locked"}), (collection, "Collection.SearchItems", "a{ss}", {}),
        (collection, "Properties.GetAll", "s", SECRET + "Collection"),
        (ROOT, "Service.GetSecrets", "aoo", [item], open_session()), (item, "Item.Delete"),
    ]:
        assert error_of(*arguments) == "IsLocked", arguments
    failure = subprocess.run(["secret-tool", "lookup", "while", "locked"], capture_output=True)
    assert failure.returncode == 1 and b"keyhold:" in failure.stderr
    Path("answer").write_text("pin")
    assert subprocess.check_output(["secret-tool", "lookup", "while", "locked"]) == b"value"
    assert '"secret-tool" (process' in Path("prompts").read_text()
    keyhold("lock")
    subprocess.run(["secret-tool", "store", "--label", "late", "while", "locked"], input=b"late", check=True)


def waiting():
    keyhold("secret", "set", "guarded", "--presence", "--group", "secret-service", input=b"value")
    Path("answer").write_text("hang")
    pid_file = Path("pinentry.pid")
    with subprocess.Popen(["secret-tool", "lookup", "username", "guarded"]) as waiter:
        until(lambda: pid_file.exists() and pid_file.read_text())
        subprocess.run(["secret-tool", "store", "--label", "other", "mean", "while"], input=b"other", check=True)
        assert subprocess.check_output(["secret-tool", "lookup", "mean", "while"]) == b"other"
        waiter.terminate()
    until(lambda: not os.path.exists("/proc/" + pid_file.read_text().strip()))
    Path("answer").write_text("pin")
    assert subprocess.check_output(["secret-tool", "lookup", "username", "guarded"]) == b"value"


def damage():
    create(ROOT + "/aliases/default", "doomed", {"soon": "damaged"}, b"value")
    with sqlite3.connect("home/store.db") as store:
        store.execute("UPDATE records SET attributes = zeroblob(200) WHERE id = (SELECT max(id) FROM records)")
    keyhold("secret", "set", "elsewhere", input=b"value")
    assert error_of(ROOT, "Service.SearchItems", "a{ss}", {"soon": "damaged"}) == "Failed"
    assert subprocess.check_output(["secret-tool", "lookup", "mean", "while"]) == b"other"


def fill():
    """Items that are hard to copy, in two collections where there are two."""
    default = ROOT + "/aliases/default"
    other = call(ROOT, "Service.ReadAlias", "s", "session")[0]
    create(default, "Mail", {"service": "mail", "username": "ada", "port": "993"}, b"plum orchard")
    create(default, "Mail", {"service": "mail", "username": "ada", "port": "25"}, b"plum orchard")
    create(default, "Line\nbreak \u2603", {"empty": "", "a=b": "\"quoted\"\n"}, bytes(range(256)), kind="image/png")
    create(default, "", {}, b"", replace=False)
    for value in b"twin 1", b"twin 2":
        create(default, "Twin", {"twin": "yes"}, value, replace=False)
    create(default if other == "/" else other, "Elsewhere", {"twin": "yes"}, b"twin 3", replace=False)


def dump():
    lines = []
    for collection in secretstorage.get_all_collections(secretstorage.dbus_init()):
        for item in collection.get_all_items():
            # GNOME Keyring adds this schema at a time of its own choosing.
            attributes = sorted(item.get_attributes().items() - {("xdg:schema", SECRET + "Generic")})
            lines.append(json.dumps([item.get_label(), attributes, item.get_secret().hex(), item.get_secret_content_type()]))
    print(*sorted(lines), sep="\n")


for name in sys.argv[1:]:
    globals()[name]()
