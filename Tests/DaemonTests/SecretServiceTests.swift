import Harness
import TestSupport
import Testing

@Suite(.blocking) struct SecretServiceTests {
    /// A user with a keychain, and a session bus of their own that starts no service.
    private func user() throws -> Workspace {
        var user = try Workspace.ofSSHUser()
        user.environment["CLIENTS"] = "\(repositoryRoot)/Tests/DaemonTests/secret_clients.py"
        user.prelude += #"""
            unset DISPLAY WAYLAND_DISPLAY GNOME_KEYRING_CONTROL XDG_DATA_HOME XDG_CURRENT_DESKTOP
            trap 'keyhold lock --stop &> /dev/null; kill $(jobs -p) 2> /dev/null || :' EXIT
            sed '/servicedir/d; /<include/d' /usr/share/dbus-1/session.conf > bus.conf
            bus() {
                export DBUS_SESSION_BUS_ADDRESS=unix:path=$PWD/$1
                dbus-daemon --nofork --config-file bus.conf --address "$DBUS_SESSION_BUS_ADDRESS" --print-address &> "$1.log" &
                awaits guid "$1.log"
            }
            is_owned() {
                dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.GetNameOwner \
                    string:org.freedesktop.secrets &> /dev/null
            }
            gnome() {
                printf password | gnome-keyring-daemon --foreground --unlock --components=secrets &> gnome.log &
                gnome=$!; until is_owned; do kill -0 $gnome; sleep 0.02; done
            }
            stop_gnome() { kill $gnome; while is_owned; do sleep 0.02; done; }
            client() { python3 "$CLIENTS" "$@"; }
            bus bus; keyhold init --pin-file pin &> /dev/null

            """#
        return user
    }

    private func recipe(_ heading: String) throws -> [String] {
        try DocsPage("programs.md", section: heading).blocks("sh")
    }

    @Test("secret-tool and Python's keyring work as the recipes say") func recipesRun() throws {
        let output = try user().run(
            (recipe("secret-tool") + ["keyhold secret list --json\n"] + recipe("Python's keyring")).joined())
        for proof in ["plum orchardNAME", "ada   mail     Mail for Ada", "plum orchard[]\n", "pypi-t0ken\n", " passed"]
        {
            #expect(output.contains(proof))
        }
        #expect(!output.contains("skipped"))
    }

    @Test("A password that one client replaces is replaced for the others too") func clientsShareOneItem() throws {
        let output = try user().run(
            #"""
            serve --secret-service
            printf one | keyhold secret set ada --service mail --group secret-service
            echo two | keyring set mail ada
            keyhold secret get ada --service mail --group secret-service
            printf three | secret-tool store --label Mail service mail username ada
            keyring get mail ada; keyring del mail ada
            keyhold secret list --json
            """#)
        #expect(output == "twothree\n[]\n")
    }

    @Test("Each client's calls are served, and no lock or prompt looks like an absence") func clientsAreServed() throws
    {
        let output = try user().run(
            #"""
            serve --secret-service; client go_keyring chromium items rivals mistakes locked waiting damage
            keyhold secret get 'Chromium Safe Storage' --service chromium --group secret-service
            """#)
        #expect(output == "key")
    }

    @Test("Everything in GNOME Keyring moves over, and its bus name is never taken") func movesFromGNOME() throws {
        let steps = try recipe("Moving from another keyring")
        let output = try user().run(
            #"""
            fails 7 'no keyring is running' keyhold secret import --keyring
            gnome; client fill dump > before
            fails 4 gnome-keyring keyhold daemon --secret-service
            fails 4 'secret import --keyring' keyhold unlock --secret-service
            { \#(steps[0]) } > /dev/null
            keyhold secret import --keyring 2>&1 | tail -1
            printf changed | secret-tool store --label Mail service mail username ada port 25
            fails 4 --keep-both keyhold secret import --keyring
            keyhold secret import --keyring --replace; client dump > before
            dbus-send --print-reply --dest=org.freedesktop.secrets /org/freedesktop/secrets \
                org.freedesktop.Secret.Service.Lock array:objpath:/org/freedesktop/secrets/collection/login >&2
            fails 9 'it is locked' keyhold secret import --keyring
            keyhold secret import --keyring --partial 2>&1 | grep -ci 'left out the collection "login"'
            stop_gnome
            { \#(steps[1]) } | wc -l
            fails 2 'own daemon' keyhold secret import --keyring
            [[ $(secret-tool lookup twin yes) != 'twin 3' ]]
            client dump | diff before - >&2; secret-tool lookup service mail port 25
            """#)
        #expect(output == "keyhold: imported 7 secrets, of which 7 were there already\n1\n8\nchanged")
    }

    @Test("Items stay whole through a rekey, an export and a backup") func itemsSurvive() throws {
        let output = try user().run(
            #"""
            rm -r home; keyhold init --pin-file pin --recovery-file code
            keyhold unlock --secret-service; client fill dump > before; grep -c image/png before
            keyhold backup backup --pin-file pin; keyhold doctor --pin-file pin >&2
            keyhold rekey --pin-file pin --yes --recovery-file new-code; client dump | diff before - >&2
            keyhold secret export --group secret-service -o export.json; keyhold lock --stop
            while is_owned; do sleep 0.02; done
            keyhold token temp --secret-service -- sh -c \
                'keyhold secret import export.json --group secret-service && python3 "$CLIENTS" dump' | diff before - >&2
            export KEYHOLD_HOME=$PWD/restored; keyhold restore backup --recovery-file code --pin-file pin >&2
            keyhold unlock --secret-service; client dump | diff before - >&2
            """#)
        #expect(output == "1\n")
    }

    @Test("A daemon serves only its own session's bus, and outlives it") func staysOnItsBus() throws {
        let output = try user().run(
            #"""
            first=$!
            fails 2 --listen keyhold daemon --secret-service --listen socket
            DBUS_SESSION_BUS_ADDRESS= fails 7 dbus-run-session keyhold unlock --secret-service
            DBUS_SESSION_BUS_ADDRESS=autolaunch: fails 9 'not a Unix socket' keyhold daemon --secret-service
            DBUS_SESSION_BUS_ADDRESS=unix:path=$PWD/none fails 7 'session bus' keyhold daemon --secret-service
            keyhold unlock --json | field secretService
            [[ $(keyhold unlock --secret-service --json | field secretService) == "$DBUS_SESSION_BUS_ADDRESS" ]]
            kill $first; until [[ $(keyhold status --json | field secretService) == None ]]; do sleep 0.02; done
            bus second; fails 9 'lock --stop' keyhold unlock --secret-service
            keyhold lock --stop; keyhold unlock --secret-service; is_owned
            """#)
        #expect(output == "None\n")
    }

    @Test("Under systemd, another keyring does not cost the daemon its sockets") func yieldsUnderSystemd() throws {
        let output = try user().run(
            #"""
            socket=$(keyhold unlock --json | field socket); keyhold lock --stop; gnome
            systemd-socket-activate -l "$socket" -E KEYHOLD_HOME -E XDG_RUNTIME_DIR -E DBUS_SESSION_BUS_ADDRESS \
                keyhold daemon --secret-service 2> daemon.log & awaits Listening daemon.log
            keyhold status --json | field secretService; grep -c gnome-keyring daemon.log
            stop_gnome; keyhold unlock --secret-service --pin-file pin; is_owned
            """#)
        #expect(output == "None\n1\n")
    }
}
