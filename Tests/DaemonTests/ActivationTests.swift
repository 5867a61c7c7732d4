import Foundation
import Harness
import TestSupport
import Testing
import TokenSupport

@Suite(.blocking) struct ActivationTests {
    /// Copies the units to `user` and `system`, with their paths moved into the workspace. `activate DIRECTORY` then
    /// listens where those units do, with their descriptors' names, and has their `ExecStart` line run on demand.
    private static let units: String = #"""
        cp -r "$1"/packaging/systemd/{user,system} .
        sed -i -E "s|=/run/|=$PWD/run/|; s| /var/lib/| $PWD/lib/|; s|%t|$PWD/run|; s|%h|$PWD|" {user,system}/*
        sed -i "s|=/usr/bin/keyhold|=$(command -v keyhold)|" {user,system}/*
        unset KEYHOLD_HOME
        activate() {
            local units=("$1"/keyhold{-ssh,}.socket) listening; shift
            mapfile -t listening < <(sed -n 's/^ListenStream=/--listen=/p' "${units[@]}")
            eval "local start=($(sed -n 's/^ExecStart=//p' "${units[1]%socket}service"))"
            SSH_AUTH_SOCK=${listening[0]#*=}; export SSH_AUTH_SOCK
            systemd-socket-activate "${listening[@]}" -E XDG_RUNTIME_DIR -E KEYHOLD_PINENTRY "$@" \
                --fdname="$(sed -n 's/^FileDescriptorName=//p' "${units[@]}" | paste -sd:)" "${start[@]}" 2> daemon.log &
            awaits 'Listening on .* as 4' daemon.log
        }

        """#

    /// A user whose account has the workspace as its directory, so that the usual home is there.
    private func userAtHome() throws -> Workspace {
        var user = try Workspace.ofSSHUser()
        try user.write("root:x:0:0::\(user.path):/bin/sh\n", to: "passwd")
        let script = #"mount --bind passwd /etc/passwd && exec "$@""#
        user.launcher += ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
        return user
    }

    @Test("systemd finds no fault with the units, and makes the account") func unitsAreSound() throws {
        let output = try Workspace.ofSSHUser().run(
            Self.units + #"""
                { systemd-analyze --man=no verify system/* && systemd-analyze --user --man=no verify user/*; } > findings 2>&1
                grep keyhold findings || :
                mkdir -p root/etc
                systemd-sysusers --dry-run --root "$PWD/root" - < "$1/packaging/systemd/sysusers.conf" 2>&1 | grep -c "user 'keyhold'"
                """#, repositoryRoot)
        #expect(output == "1\n")
    }

    @Test(
        "The user's units serve from before `init` on, and `unlock` starts no other daemon",
        .enabled(if: Namespaces.shouldBeTried))
    func userUnitsServe() throws {
        let output = try userAtHome().run(
            Self.units + #"""
                activate user
                for _ in 1 2; do fails 3 'keyhold init' keyhold status; done; listed; grep -c 'cannot serve yet' daemon.log
                keyhold init --pin-file pin >&2; keyhold status --json > status; field mode < status; field unlocked < status
                [[ $(keyhold unlock --pin-file pin --json | field pid) == $! && $(field sshSocket < status) == "$SSH_AUTH_SOCK" ]]
                keyhold key create id; keyhold ssh add id; keyhold lock; listed
                grep -c LISTEN_ pinentry.inherited || :; grep -c socket: pinentry.inherited
                kill $!; wait $! || :; ls run/keyhold
                """#, repositoryRoot)
        // pinentry's two sockets are its input and its output.
        #expect(output == ".\n1\npersonal\nFalse\nid .\n0\n2\ndefault.sock\ndefault.ssh\n")
    }

    @Test("Units that start while `unlock`'s daemon runs take over from it", .enabled(if: Namespaces.shouldBeTried))
    func unitsTakeOver() throws {
        let output = try userAtHome().run(
            Self.units + #"""
                keyhold init --pin-file pin >&2; unlock; keyhold key create id; keyhold ssh add id
                activate user
                until [[ $(keyhold status --json | field pid) == $! ]]; do sleep 0.05; done 2> /dev/null
                listed; wc -l < prompts
                """#, repositoryRoot)
        #expect(output == "id .\n1\n")
    }

    @Test("The system's units start on an SSH client, and take the PIN from the credential") func systemUnitsServe()
        throws
    {
        let output = try Workspace.ofSSHUser().run(
            Self.units + #"""
                own() { keyhold "$@" --home lib/keyhold --pin-file pin >&2; }
                mkdir -p -m 700 lib/keyhold credentials; cp pin credentials/keyhold-pin
                own init; own key create id; own ssh add id
                activate system -E CREDENTIALS_DIRECTORY="$PWD/credentials"; listed
                export KEYHOLD_DAEMON=$PWD/run/keyhold/socket
                keyhold status --json | field mode; public id; ssh-add -T id.pub; wc -l < prompts
                fails 9 maintenance keyhold ssh remove id
                keyhold lock; echo cancel > answer; listed; keyhold unlock --pin-file pin; listed
                """#, repositoryRoot)
        #expect(output == "id .\nshared\n0\n.\nid .\n")
    }

    @Test("Sockets that do not fit are refused, and another process's are left alone") func refusesMisfits() throws {
        let output = try Workspace.ofSSHUser().run(
            #"""
            keyhold init --pin-file pin >&2
            refused() {
                local words=$1; shift; rm -f daemon.log
                systemd-socket-activate -E KEYHOLD_HOME -l "$PWD/a" "$@" 2> daemon.log & awaits Listening daemon.log
                SSH_AUTH_SOCK=a ssh-add -L &> /dev/null || :; wait $! || echo $?; grep -qF -- "$words" daemon.log
            }
            refused 'FileDescriptorName=ssh' -l "$PWD/b" keyhold daemon
            refused 'leave out --listen' keyhold daemon --listen elsewhere
            fails 2 'not a listening' bash -c 'LISTEN_PID=$$ LISTEN_FDS=1 exec keyhold daemon 3< pin'
            LISTEN_PID=1 LISTEN_FDS=1 serve; keyhold status --json | field mode
            """#)
        #expect(output == "2\n2\npersonal\n")
    }
}
