import Foundation
import Harness
import KeyholdFormats
import Testing

@Suite(.blocking) struct SSHTests {
    @Test(
        "ssh logs in through the agent, with a key and with a certificate, to a certified host",
        arguments: keyTypes)
    func logsIn(type: String) throws {
        let run = try Workspace.withTools().transcript(
            #"""
            create ca "$1"; create id "$1"; keyhold key create unserved
            keyhold key public ca --format ssh > ca.pub; keyhold key public id --format ssh -o id.pub; chmod 600 id.pub
            ssh-keygen -q -t ed25519 -N '' -f host
            keyhold ssh certify --key ca --host --principal server.test host.pub -o host-cert.pub
            echo "@cert-authority server.test $(cat ca.pub)" > known

            """# + ShellTools.sshServer + #"""
                agent id; ssh-add -L | cut -d' ' -f3; stat -c %a agent.sock
                cp id.pub authorized; login echo by key
                : > authorized; keyhold ssh certify --key ca --principal someone-else id.pub -o id-cert.pub
                echo "CertificateFile $PWD/id-cert.pub" >> ssh_config
                fails 255 'Permission denied' login true
                keyhold ssh certify --key ca --principal "$(id -un)" --valid-for 5m --permit pty --source-address 127.0.0.0/8 \
                    --force-command 'echo by certificate' id.pub -o id-cert.pub
                login echo not this
                kill $!; wait $!; [[ ! -e agent.sock ]]
                """#, type)
        #expect(run.text == "id\n600\nby key\nby certificate\n")
    }

    @Test(
        "ssh-keygen accepts our signatures, and we read its key files",
        arguments: ["ecdsa -b 256", "ecdsa -b 384", "ecdsa -b 521", "rsa -b 2048", "ed25519"])
    func agreesWithKeygen(type: String) throws {
        let run = try Workspace.withTools().transcript(
            #"""
            ssh-keygen -q -t $1 -N '' -C 'a comment' -f id; echo data > file
            sed 's/$/\r/' id | keyhold key import id
            [[ $(keyhold key public id --format ssh) == $(cut -d' ' -f1,2 id.pub) ]]
            keyhold ssh sign --key id --namespace file file -o file.ssh; echo "ada $(cat id.pub)" > signers
            ssh-keygen -Y verify -f signers -I ada -n file -s file.ssh < file
            keyhold sign --key id file -o file.sig; keyhold key public id --format jwk > id.jwk
            ssh-keygen -q -p -a 1 -N passphrase -f id >/dev/null; fails 5 'no passphrase' keyhold key import again id
            printf '\xef\xbb\xbf# mine\r\n\r\nfrom="a",no-pty %s\r\n' "$(cat id.pub)" > authorized
            for key in id.pub id.jwk id authorized; do keyhold verify --public-key $key --signature file.sig file; done
            head -c 60 id.pub > cut.pub; fails 2 truncated keyhold verify --public-key cut.pub --signature file.sig file
            """#, type)
        #expect(run.text.hasPrefix("Good \"file\" signature for ada"))
    }

    @Test(
        "An SSH number is written in its shortest form",
        arguments: [([0, 0, 1], [1]), ([0x80], [0, 0x80]), ([0, 0x7F], [0x7F]), ([0, 0xFF], [0, 0xFF]), ([0], [])]
            as [([UInt8], [UInt8])])
    func writesMinimalNumbers(number: [UInt8], digits: [UInt8]) {
        #expect(Bytes.sshNumber(number) == [0, 0, 0, UInt8(digits.count)] + digits)
    }

    @Test("git signs directly, then rebases through the agent with no PIN") func signsCommits() throws {
        let run = try Workspace.withTools().transcript(
            #"""
            keyhold key create "$1"; keyhold key create other
            printf %s "$KEYHOLD_PIN" > 'pin file'; pin=$KEYHOLD_PIN; home=$KEYHOLD_HOME
            fails 2 'in a repository' keyhold ssh git-setup --key "$1"
            git config --global user.name Ada; git config --global user.email ada@example.com
            keyhold ssh git-setup --key other --global
            git init -q repo; cd repo; git commit -qS --allow-empty -m global
            for _ in 1 2; do keyhold ssh git-setup --key "$1" --pin-file '../pin file'; done
            keyhold key rotate "$1"; unset KEYHOLD_PIN KEYHOLD_HOME
            for message in one two; do git commit -qS --allow-empty -m $message; git verify-commit HEAD; done
            git tag -s -m tag v1; git verify-tag v1
            rm '../pin file'; fails 128 'cannot get the PIN' git commit -qS --allow-empty -m refused
            cd ..; KEYHOLD_PIN=$pin KEYHOLD_HOME=$home agent "$1@1"; cd repo
            git rebase -q -S --force-rebase --root
            git log --format='%G? %GS'; git log --format=%GK | sort -u | wc -l; wc -l < ../.config/git/allowed_signers
            """#, "Zoë's \"key\" $(id)")
        #expect(run.text == String(repeating: "G ada@example.com\n", count: 3) + "1\n2\n")
    }

    @Test("After a global setup, a repository can still sign with a key file of its own", arguments: ["id", "id.pub"])
    func gitSignsWithAnotherKey(file: String) throws {
        let run = try Workspace.withTools().transcript(
            #"""
            git config --global user.name Ada; git config --global user.email ada@example.com
            keyhold key create main; keyhold ssh git-setup --key main --global >&2
            ssh-keygen -q -t ed25519 -N '' -f id; echo "ada@example.com $(< id.pub)" > signers
            git init -q repo; git -C repo config user.signingkey "$PWD/$1"
            git -C repo commit -qS --allow-empty -m own
            git -C repo -c gpg.ssh.allowedSignersFile="$PWD/signers" log --format='%G?'
            """#, file)
        #expect(run.text == "G\n")
    }

    @Test("A setup that git refuses says what it has changed") func gitSetupOwnsUp() throws {
        let output = try Workspace.withTools().run(
            #"""
            git config --global user.name Ada; git config --global user.email ada@example.com
            keyhold key create main; git init -q repo; cd repo; touch .git/config.lock
            fails 2 'lists the key, but nothing is set' keyhold ssh git-setup --key main; wc -l < .git/allowed_signers
            """#)
        #expect(output == "1\n")
    }

    @Test("A file beside the public key that is no key does not divert git") func gitIgnoresNamesake() throws {
        let run = try Workspace.withTools().transcript(
            #"""
            git config --global user.name Ada; git config --global user.email ada@example.com
            keyhold key create main; keyhold ssh git-setup --key main --global >&2
            keyhold key public main --format ssh -o main.pub; echo notes > main
            git init -q repo; git -C repo config user.signingkey "$PWD/main.pub"
            git -C repo commit -qS --allow-empty -m ours; git -C repo log --format='%G?'
            """#)
        #expect(run.text == "G\n")
    }

    @Test("Awkward names in SSH keys and certificates cannot steer a terminal") func awkwardNamesStayText() throws {
        let run = try Workspace.withTools().transcript(
            #"""
            keyhold key create "$2" --label "$1"; keyhold key public "$2" --format ssh | tee id.pub
            keyhold ssh certify --key "$2" --principal "$1" --identity "$1" id.pub -o id-cert.pub
            keyhold ssh certify --key "$2" --principal "$1" id.pub --json; ssh-keygen -L -f id-cert.pub > /dev/null
            agent "$2"; ssh-add -L | tee listed; [[ $(wc -l < listed) == 1 ]]
            """#, awkwardName, "Zoë \"日本\" $(id)")
        #expect(run.isPlainText)
    }

    @Test(
        "An SSH certificate that nobody could use is not issued",
        arguments: [
            (["a,b"], []), ([], []), ([""], []), (["a"], ["192.0.2.7/24"]), (["a"], ["192.0.2.0/33"]),
            (["a"], ["host"]),
        ] as [([String], [String])])
    func refusesUnusableCertificates(principals: [String], addresses: [String]) throws {
        let key = try PrivateKey(type: .p256)
        var options = SSHCertificateOptions(principals: principals)
        options.sourceAddresses = addresses
        expectFailure(.invalidInput) { try key.issueSSHCertificate(for: key.publicKey, options: options) }
    }

    @Test("The agent waits for its token, and tries a wrong PIN only once", arguments: ["private", "shared"])
    func agentWaitsForToken(kind: String) throws {
        let output = try Workspace.withTools().run(
            #"""
            export KEYHOLD_HOME=$PWD/home; tokens=home/softhsm/tokens
            if [[ $1 == private ]]; then keyhold init >&2; else
                export SOFTHSM2_CONF=$PWD/softhsm2.conf; tokens=$PWD/tokens; mkdir tokens
                echo "directories.tokendir = $tokens" > softhsm2.conf
                softhsm2-util --init-token --free --label shared --so-pin 87654321 --pin "$KEYHOLD_PIN" >&2
                keyhold init --token 'pkcs11:token=shared?module-path=/usr/lib/softhsm/libsofthsm2.so' >&2
            fi
            keyhold key create id; keyhold key public id --format ssh > id.pub; mkdir away
            mv $tokens/* away; agent id; grep -c waiting agent.log; ssh-add -L || :
            mv away/* $tokens; ssh-add -T id.pub; kill $!; wait $!
            mv $tokens/* away; KEYHOLD_PIN=wrong-pin agent id id@1; mv away/* $tokens
            ssh-add -L >&2 || :; wait $! || echo $?
            """#, kind)
        #expect(output == "1\nThe agent has no identities.\n5\n")
    }

    @Test(
        "verify checks SSH signatures, and minds their namespace",
        arguments: ["ecdsa -b 256", "ecdsa -b 521", "rsa -b 2048", "ed25519"])
    func verifiesSSHSignatures(type: String) throws {
        let run = try Workspace.withTools().transcript(
            #"""
            ssh-keygen -q -t $1 -N '' -f id; ssh-keygen -q -t ed25519 -N '' -f other; echo data > file; keyhold key import id id
            keyhold ssh sign --key id -n file file -o ours; ssh-keygen -q -s other -I id -n ada id.pub
            ssh-keygen -Y sign -f id -n file -O hashalg=sha256 < file > theirs
            ssh-keygen -Y sign -f id-cert.pub -n file < file > certified; ssh-keygen -Y sign -f id -n git < file > commit
            for signature in ours theirs certified; do keyhold verify --public-key id.pub -s $signature file; done
            fails 2 'give --namespace "git"' keyhold verify --key id -s commit file
            fails 1 'not "git"' keyhold verify --key id -s ours -n git file
            fails 1 'does not match' keyhold verify --key id -s ours id.pub
            fails 1 'another key' keyhold verify --public-key other.pub -s ours file
            sed 3d ours > cut; fails 2 truncated keyhold verify --key id -s cut file
            keyhold sign --key id file -o bare; fails 2 'only an SSH signature' keyhold verify --key id -s bare -n git file
            printf -- '-----BEGIN PGP SIGNATURE-----\n' > pgp; fails 9 'gpg --verify' keyhold verify --key id -s pgp file
            keyhold verify --key id -s commit --namespace git file --json
            """#, type)
        #expect(run.text.hasPrefix(#"{"valid":true"#))
    }

    @Test("A FIDO key is certified as ssh-keygen would", arguments: [KeyType.ed25519, .p256])
    func certifiesFIDOKeys(type: KeyType) throws {
        let user = try Workspace.withTools()
        let name = try "sk-\(OpenSSHKey.name(of: type))@openssh.com"
        let blob =
            try Bytes.sshString(name) + OpenSSHKey.fields(of: KeyMaterial.generate(type)) + Bytes.sshString("ssh:work")
        try user.write("\(name) \(Data(blob).base64EncodedString()) ada\n", to: "id.pub")
        let output = try user.run(
            #"""
            ssh-keygen -q -t ed25519 -N '' -f ca; keyhold key import ca ca
            ssh-keygen -q -s ca -I ada -n ada -z 7 id.pub; ssh-keygen -e -f id.pub > id.rfc
            shown() { ssh-keygen -L -f - | sed '1d; /Valid:/d'; }
            for file in id.pub id.rfc id-cert.pub; do
                keyhold ssh certify --key ca --principal ada --serial 7 $file | shown | diff - <(shown < id-cert.pub)
            done
            cat id.pub ca.pub > both; fails 2 '2 different' keyhold ssh certify --key ca --principal ada both
            head -c 90 id.pub > cut; fails 2 truncated keyhold ssh certify --key ca --principal ada cut
            shown < id-cert.pub
            """#)
        #expect(output.contains("-SK-CERT"))
    }

    @Test("Stalled, oversize and malformed requests harm no other client") func agentOutlastsBadClients() throws {
        let user = try Workspace.withTools()
        try user.write(
            #"""
            import base64, random, socket, struct, subprocess
            from concurrent.futures import ThreadPoolExecutor
            string = lambda data: struct.pack(">I", len(data)) + data
            blob = lambda name: base64.b64decode(open(name + ".pub").read().split()[1])
            signing = lambda name, flags=0: b"\x0d" + string(blob(name)) + string(b"data") + struct.pack(">I", flags)
            def connect(sent=b""):
                client = socket.socket(socket.AF_UNIX)
                client.connect("agent.sock")
                client.settimeout(60)
                client.sendall(sent)
                return client
            def ask(client, message):
                client.sendall(string(message))
                stream = client.makefile("rb")
                return stream.read(struct.unpack(">I", stream.read(4))[0])

            patient = connect()
            assert ask(patient, b"\x0b")[:5] == b"\x0c\0\0\0\2"
            stalled = [connect(b"\0\0\1\0\x0d"[: n % 6]) for n in range(600)]
            deaf = connect(string(b"\x0b") * 20000)
            for length in [256 * 1024 + 1, 2**32 - 1]:
                assert connect(struct.pack(">I", length)).recv(1) == b""
            for _ in range(20):
                connect(string(signing("id"))).close()
            noise = random.Random(6)
            refused = [b"", b"\x0b\0", b"\x13", b"\x16" + string(b"lock"), b"\x1b" + string(b"query"), b"\x0d" + b"\xff" * 262143]
            refused += [signing("unserved"), signing("rsa"), signing("id") + b"\0"] + [signing("id")[:n] for n in range(1, 120)]
            for message in refused + [b"\x0d" + noise.randbytes(noise.randrange(40)) for _ in range(200)]:
                assert ask(patient, message) == b"\5", message
            assert b"rsa-sha2-256" in ask(patient, signing("rsa", 2)) and b"rsa-sha2-512" in ask(patient, signing("rsa", 4))
            def work(_):
                client = connect()
                return [ask(client, signing("id"))[0] for _ in range(10)]
            assert list(ThreadPoolExecutor(32).map(work, range(32))) == [[14] * 10] * 32
            subprocess.run(["ssh-add", "-T", "id.pub"], check=True)
            print("served")
            """#, to: "clients.py")
        let run = try user.transcript(
            #"""
            keyhold key create id; keyhold key create unserved; keyhold key create rsa --type rsa2048
            for name in id unserved rsa; do keyhold key public $name --format ssh > $name.pub; done
            agent id; kill -KILL $!; wait $! || :
            agent id rsa; fails 4 'another program' keyhold ssh agent --socket agent.sock id
            fails 4 exists keyhold ssh agent --socket id.pub id; fails 3 'no key' keyhold ssh agent --socket other absent
            /usr/bin/python3 clients.py
            """#)
        #expect(run.text == "served\n")
    }
}
