import Foundation
import Harness
import KeyholdDaemon
import KeyholdFormats
import KeyholdTesting
import Testing

@Suite(.blocking) struct SSHAgentTests {
    @Test("After one unlock, ssh logs in with a certificate and git signs", arguments: ["p256", "rsa2048", "ed25519"])
    func logsInAndSigns(type: String) throws {
        let output = try Workspace.ofSSHUser().run(
            #"""
            keyhold init --pin-file pin >&2; unlock; stat -c %a "$SSH_AUTH_SOCK"
            create ca p256; create id "$1"; public ca; public id; listed
            ssh-keygen -q -t ed25519 -N '' -f host; : > authorized
            keyhold ssh certify --key ca --host --principal server.test host.pub -o host-cert.pub
            echo "@cert-authority server.test $(cat ca.pub)" > known

            """# + ShellTools.sshServer + #"""
                sed -i '/^IdentitiesOnly/d' ssh_config
                keyhold ssh add id; fails 255 'Permission denied' login true
                keyhold ssh certify --key ca --principal "$(id -un)" id.pub -o issued
                keyhold ssh add id --certificate issued; rm issued; listed; login echo by certificate
                fails 1 'failed' ssh-add -T ca.pub
                git init -q repo; echo "ada@example.com $(< id.pub)" > signers
                git config --global user.name Ada; git config --global user.email ada@example.com
                git config --global gpg.format ssh; git config --global user.signingkey "$PWD/id.pub"
                keyhold log enable; git -C repo commit -qS --allow-empty -m signed
                git -C repo -c gpg.ssh.allowedSignersFile="$PWD/signers" log --format='%G?'
                keyhold log show --program ssh-keygen | grep -c ' sign '; wc -l < prompts
                """#, type)
        #expect(output == "600\n.\nid id+cert .\nby certificate\nG\n1\n0\n")
    }

    @Test("The agent follows rotation and deletion, and serves no new key of an old name") func followsKeys() throws {
        let output = try Workspace.ofSSHUser().run(
            #"""
            keyhold init --pin-file pin >&2; unlock; keyhold key create ca; keyhold key create id; public id first
            problems() { keyhold ssh list --json | grep -o '"problem":[^}]*' | cut -d: -f2 | xargs; }
            certify() { keyhold ssh certify --key ca --principal "$1" "$2.pub" -o "$2.cert"; }
            certify ada first; keyhold ssh add id --certificate first.cert
            certify ada first; keyhold ssh add id --certificate first.cert; listed
            certify root first; keyhold ssh add id --certificate first.cert; keyhold ssh add id; listed
            keyhold key rotate id; public id second; ssh-add -T second.pub; fails 1 failed ssh-add -T first.pub
            listed; problems
            fails 2 'certifies "id@1"' keyhold ssh add id --certificate first.cert
            keyhold ssh add id@1; listed; ssh-add -T first.pub first.cert
            keyhold ssh remove id@1; listed
            keyhold key delete id --yes; listed; problems
            keyhold key create id; listed; problems
            keyhold ssh add id; listed; problems
            keyhold key create id --group work; keyhold ssh add id --group work; keyhold ssh remove id; listed
            keyhold key public id --group work --format ssh > work.pub; ssh-add -T work.pub
            fails 3 'not chosen' keyhold ssh remove id
            """#)
        #expect(
            output.split(separator: "\n") == [
                "id id+cert .", "id id+cert id+cert .", "id .", "certificate-for-older-version",
                "id id id+cert id+cert .", "id .", ".", "deleted", ".", "another-key", "id .", "null", "id .",
            ])
    }

    @Test("What cannot be served is refused when it is chosen") func refusesBadChoices() throws {
        let output = try Workspace.ofSSHUser().run(
            #"""
            fails 3 'keyhold init' keyhold ssh add id
            keyhold init --pin-file pin >&2; unlock; keyhold key create id; public id
            keyhold key create agreeing --type x25519 --exportable; fails 9 'cannot sign' keyhold ssh add agreeing
            fails 3 'no key' keyhold ssh add absent; fails 9 'key adopt' keyhold ssh add 'pkcs11:object=id'
            refused() { fails 2 "$1" keyhold ssh add id --certificate "$2"; }
            ssh-keygen -q -t ed25519 -N '' -f ca; ssh-keygen -q -s ca -I ada -n ada ca.pub
            refused 'another key' ca-cert.pub; refused 'not one OpenSSH certificate' id.pub
            ssh-keygen -q -s ca -I ada -n ada -V -2d:-1d id.pub; refused expired id-cert.pub
            ssh-keygen -q -s ca -I ada -n ada id.pub; head -c 401 id-cert.pub > cut; refused truncated cut; listed
            printf '\xef\xbb\xbf# mine\r\n%s\r\n' "$(< id-cert.pub)" > saved; keyhold ssh add id --certificate saved; listed
            fails 1 'refused' ssh-add ca; ssh-add -D 2> /dev/null || listed
            keyhold init --home other --pin-file pin >&2; daemon=$(keyhold status --json | field socket)
            KEYHOLD_HOME=other KEYHOLD_DAEMON=$daemon fails 9 maintenance keyhold ssh add id
            KEYHOLD_DAEMON=$daemon keyhold ssh add id
            echo '{' > home/ssh-keys.json; listed; { keyhold ssh list 2>&1 || :; } | grep -c 'cannot be understood'
            """#)
        #expect(output == ".\nid id+cert .\nid id+cert .\n.\n1\n")
    }

    @Test("ssh-add -x locks the agent, and guesses are slow however many come at once") func locksWithPassword() throws
    {
        let output = try Workspace.ofSSHUser().run(
            #"""
            keyhold init --pin-file pin >&2; unlock; keyhold key create id; public id; keyhold ssh add id
            export PASSWORD=right; fails 1 Failed ssh-add -X
            ssh-add -x; listed; fails 1 failed ssh-add -T id.pub; PASSWORD=other fails 1 Failed ssh-add -x
            keyhold lock; listed; unlock; listed; wc -l < prompts
            start=${EPOCHREALTIME/./}
            for guess in 1 2 3; do PASSWORD=$guess ssh-add -X & done; wait
            echo $((${EPOCHREALTIME/./} - start >= 600000)); listed
            ssh-add -X; ssh-add -T id.pub
            """#)
        #expect(output == ".\n.\n.\n0\n1\n.\n")
    }

    @Test("A locked keychain asks for the PIN, unless no key is chosen") func asksToUnlock() throws {
        let output = try Workspace.ofSSHUser().run(
            #"""
            keyhold init --pin-file pin >&2; unlock; keyhold key create id; keyhold lock; listed; wc -l < prompts
            keyhold ssh add id --pin-file pin; echo cancel > answer; listed
            echo pin > answer; listed; listed; grep -c '^"ssh-add" (process' prompts; keyhold status --json | field unlocked
            """#)
        #expect(output == ".\n0\n.\nid .\nid .\n2\nTrue\n")
    }

    @Test("Presence is asked at each use, holds up nobody, and ends when the client leaves") func asksForPresence()
        throws
    {
        let output = try Workspace.ofSSHUser().run(
            #"""
            keyhold init --pin-file pin >&2; keyhold key create guarded --presence --pin-file pin
            export SSH_AUTH_SOCK=$PWD/ssh.sock; serve --pin-file pin --ssh-socket ssh.sock
            keyhold key create plain; for name in guarded plain; do public $name; keyhold ssh add $name; done
            listed; echo data > file; ssh-keygen -Y sign -f guarded.pub -n file file
            grep -c '^"ssh-keygen" .* "guarded".*an SSH signature for "file"' prompts
            echo cancel > answer; fails 1 failed ssh-add -T guarded.pub; grep -c 'cannot serve "ssh-add"' daemon.log
            echo hang > answer; ssh-add -T guarded.pub & awaits . pinentry.pid
            awaitsEndOfPrompt() { while grep -qs '^State:.[^Z]' "/proc/$(< pinentry.pid)/status"; do sleep 0.02; done; }
            ssh-add -T plain.pub; kill $!; awaitsEndOfPrompt
            echo pin > answer; ssh-add -T guarded.pub; wc -l < prompts
            rm pinentry.pid; echo hang > answer; ssh-add -T guarded.pub & awaits . pinentry.pid
            kill %1; wait %1 || :; [[ ! -e ssh.sock ]]; awaitsEndOfPrompt
            """#)
        #expect(output == "guarded plain .\n1\n1\n4\n")
    }

    @Test("The agent lists nothing while its token is absent, and serves once it has come") func waitsForToken() throws
    {
        let output = try Workspace.ofSSHUser().run(
            #"""
            keyhold init --pin-file pin >&2; keyhold key create id --pin-file pin; keyhold ssh add id --pin-file pin
            mkdir away; mv home/softhsm/tokens/* away
            export SSH_AUTH_SOCK=$PWD/ssh.sock; serve --pin-file pin --ssh-socket ssh.sock; listed
            mv away/* home/softhsm/tokens; listed; public id; ssh-add -T id.pub; wc -l < prompts
            """#)
        #expect(output == ".\nid .\n0\n")
    }

    @Test("A signature waits for a token that has been unplugged") func waitsForUnpluggedToken() throws {
        let faults = try TokenFaults()
        let test = try TestKeychain(faults: faults)
        let (home, user) = (try Home(test.home), try Workspace.ofSSHUser())
        let key = try test.keychain.createKey(named: "id")
        try SSHChoicesFile(in: home).change { $0.append(SSHChoice(key, followsRotation: true)) }
        var configuration = KeychainKeeper.Configuration(home: home)
        configuration.pin = .value(test.pin)
        let daemon = try Daemon(configuration, at: user.path("main.sock"), sshAt: user.path("ssh.sock"))
        Thread.detachNewThread { try? daemon.run() }
        defer { daemon.stop() }
        try user.run("SSH_AUTH_SOCK=ssh.sock ssh-add -L > id.pub")

        faults.unplug()
        try user.run("export SSH_AUTH_SOCK=ssh.sock; ssh-add -L | cmp - id.pub")
        try user.run(
            "(SSH_AUTH_SOCK=ssh.sock ssh-add -T id.pub; echo $? > ended) &> /dev/null & disown; sleep 0.3; [[ ! -e ended ]]"
        )
        faults.plugIn()
        #expect(try user.run("until [[ -s ended ]]; do sleep 0.02; done; cat ended") == "0\n")
    }

    @Test("Other users get the chosen keys that they are granted, and no prompt", .enabled(if: geteuid() == 0))
    func goesByGrants() throws {
        let output = try Workspace.ofSSHUser().run(
            #"""
            keyhold init --pin-file pin >&2; keyhold key create guarded --presence --pin-file pin
            export SSH_AUTH_SOCK=$PWD/ssh.sock; serve --pin-file pin --listen main.sock --ssh-socket ssh.sock
            for name in deploy own unchosen; do keyhold key create $name; done
            for name in deploy own unchosen guarded; do public $name; done; chmod 755 . askpass; chmod 644 ./*.pub
            for name in deploy own guarded; do keyhold ssh add $name; done
            nobody() (ssh-add() { setpriv --reuid nobody --regid nogroup --clear-groups ssh-add "$@"; }; "$@")
            nobody listed
            for name in deploy unchosen guarded; do keyhold grant add --user nobody --key $name --allow use; done
            keyhold grant add --user nobody --key own --allow read
            nobody listed; nobody ssh-add -T deploy.pub
            for name in own unchosen guarded; do fails 1 failed nobody ssh-add -T $name.pub; done
            export PASSWORD=theirs; nobody ssh-add -x; nobody listed; ssh-add -T deploy.pub; nobody ssh-add -X
            /usr/bin/python3 - << 'END'
            import os, socket
            def ask(client):
                client.sendall(b"\0\0\0\1\x0b")
                assert client.recv(4096)[4] == 12
                return client
            def connect():
                client = socket.socket(socket.AF_UNIX)
                client.connect("ssh.sock")
                return client
            # The owner's connection is the oldest, and has never been served, so it would be the first to go.
            owners = connect()
            os.seteuid(65534)
            crowd = [connect() for _ in range(600)]
            ask(connect()), ask(owners)
            END
            keyhold grant remove --user nobody --key deploy; fails 1 failed nobody ssh-add -T deploy.pub
            keyhold lock; nobody listed; wc -l < prompts
            """#)
        #expect(output == ".\ndeploy own guarded .\n.\n.\n0\n")
    }
}
