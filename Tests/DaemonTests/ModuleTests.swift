import Foundation
import Harness
import TestSupport
import Testing

/// Other programs use the PKCS#11 module, with the commands of its page and with no PIN.
@Suite(.blocking) struct ModuleTests {
    /// It is built beside the program, where `keyhold env` finds it.
    static let module: Result<String, any Error> = Result {
        try Program.run(["\(repositoryRoot)/scripts/build-module", Program.buildDirectory, "-Werror"])
        return "\(Program.buildDirectory)/libkeyhold-pkcs11.so"
    }

    private func recipe(_ section: String) throws -> [String] {
        try DocsPage("programs.md", section: section).blocks("sh")
    }

    /// A user whose daemon runs in the background, and is unlocked.
    private func user() throws -> Workspace {
        var user = try Workspace.ofSSHUser()
        user.environment["MODULE"] = try Self.module.get()
        user.environment["REPOSITORY"] = repositoryRoot
        user.prelude += """
            trap 'keyhold lock --stop 2> /dev/null; kill $(jobs -p) 2> /dev/null || :' EXIT
            keyhold init --pin-file pin >&2; unlock

            """
        return user
    }

    @Test("Each program's recipe works as it is written") func recipesWork() throws {
        let login = try recipe("ssh -I")
        let script: [String] = try [
            // Keys that a program does not know must not keep it from the others.
            "create edwards ed25519; keyhold key create montgomery --type x25519 --exportable",
            recipe("The PKCS#11 module").joined(),
            "keyhold key public release -o public.pem; echo contents > app.tar",
            recipe("OpenSSL").joined(),
            """
            openssl dgst -sha256 -verify public.pem -signature app.sig app.tar
            openssl dgst -sha256 -verify public.pem -signature app.pss -sigopt rsa_padding_mode:pss app.tar
            openssl cms -verify -binary -purpose any -CAfile root.pem -in app.cms | cmp - app.tar
            is_request() { openssl req -verify -in renewal.csr -noout -pubkey | cmp - public.pem; rm renewal.csr; }
            is_request
            """,
            login[0],
            """
            cp login.pub authorized; chmod 600 login.pub; unset SSH_AUTH_SOCK
            ssh-keygen -q -t ed25519 -N '' -f host; echo "server.test $(< host.pub)" > known
            """,
            ShellTools.sshServer,
            #"sed -i /^Identit/d ssh_config; ssh() { command ssh -F ssh_config "$@"; }"#,
            "{ \(login[1]) } > said; grep -x hello said",
            "{ \(recipe("p11tool and pkcs11-tool").joined()) } > said 2>&1 || { cat said >&2; false; }",
            """
            for words in 'Label: edwards' 'in the token... ok' 'RSA-PKCS: OK' 'testing signature' 'No errors'; do
                grep -F "$words" said
            done
            # A renewed certificate takes the place of the first.
            keyhold cert issue --key root --issuer root.pem --purpose code release.csr | keyhold cert import
            /usr/bin/python3 -m zipfile -c app.jar app.tar
            """,
            recipe("jarsigner").joined(),
            """
            keytool -printcert -rfc -jarfile app.jar > chain.pem; [[ $(grep -c BEGIN chain.pem) == 2 ]]
            jarsigner -verify app.jar | grep 'jar verified'
            cp /usr/lib/systemd/boot/efi/systemd-boot*.efi boot.efi; cp boot.efi app.exe
            """,
            recipe("osslsigncode and sbsign").joined(),
            "osslsigncode verify -CAfile root.pem -in signed.exe; sbverify --cert root.pem signed.efi",
            "{ \(recipe("NSS").joined()) } > said",
            "grep -E '^keychain:release +u,u,u' said; is_request; [[ ! -s prompts ]]",
        ]
        try user().run(script.joined(separator: "\n"))
    }

    @Test("A wrapped key signs through the module, which shows no wrapping key") func wrappedKey() throws {
        let objects = try user().run(
            """
            keyhold key create slim --wrapped; keyhold key public slim -o public.pem
            openssl dgst -sha256 -binary -out digest public.pem
            pkcs11-tool --module "$MODULE" --sign -m ECDSA -f openssl --label slim -i digest -o signature >&2
            openssl dgst -sha256 -verify public.pem -signature signature public.pem
            pkcs11-tool --module "$MODULE" --list-objects
            """)
        #expect(objects.contains("slim") && !objects.contains("wrapping") && !objects.contains("Secret Key"))
    }

    @Test(
        "The sanitizers find nothing through threads, forks, a restart, a rotation and a daemon that lies",
        arguments: ["address,undefined", "thread"])
    func sanitizersFindNothing(_ sanitizers: String) throws {
        try user().run(
            #"""
            flags=(-g -O1 -Werror "-fsanitize=$1" -fno-sanitize-recover=all) tests=$REPOSITORY/Tests/DaemonTests/Module
            CC=gcc "$REPOSITORY/scripts/build-module" . "${flags[@]}" -U_FORTIFY_SOURCE
            gcc -Wall "${flags[@]}" "$tests/driver.c" -o driver -lcrypto
            for type in p256 p521 rsa2048 ed25519 x25519; do
                keyhold key create $type --type $type $([[ $type == p256 ]] || echo --exportable)
                keyhold key public $type -o $type.pem
            done
            keyhold cert self-sign --key p256 --subject CN=a | keyhold cert import
            cat > restart << 'END'; chmod +x restart
            process=$(keyhold status | sed -n 's/^pid: *//p')
            kill -KILL "$process"
            until KEYHOLD_PIN_FILE=pin keyhold unlock; do sleep 0.05; done
            END
            ./driver ./libkeyhold-pkcs11.so use
            ./driver ./libkeyhold-pkcs11.so endure
            [[ $1 == thread ]] ||
                /usr/bin/python3 "$tests/liar.py" 1 "$(keyhold env --json | field socket)" \
                    ./driver ./libkeyhold-pkcs11.so distrust
            """#, sanitizers)
    }

    @Test("Keys of one name in two access groups have two labels, and with no daemon there is no token")
    func labelsAreDistinct() throws {
        let output = try user().run(
            #"""
            keyhold key create tls; keyhold key create tls --group shop; keyhold key rotate tls
            pkcs11-tool --module "$MODULE" -O --type privkey | sed -n 's/^ *label: *//p' | sort
            export KEYHOLD_PKCS11_DEBUG=1
            KEYHOLD_DAEMON=none fails 1 'no daemon is there' pkcs11-tool --module "$MODULE" -O
            keyhold lock --stop
            fails 1 'keyhold unlock' pkcs11-tool --module "$MODULE" -O
            """#)
        #expect(output == "shop:tls\ntls\ntls@1\n")
    }

    @Test("It links only libc, and exports only PKCS#11's functions") func standsAlone() throws {
        let output = try Workspace.ofSSHUser().run(
            #"""
            readelf --dynamic "$1" | sed -n 's/.*NEEDED.*\[\(lib.*\)\]/\1/p'
            nm --dynamic --defined-only "$1" | awk '{ print substr($3, 1, 2) }' | uniq -c | xargs
            """#, Self.module.get())
        #expect(output == "libc.so.6\n68 C_\n")
    }

    @Test("Keyhold never takes its own module for a token") func isNoTokenOfKeyholds() throws {
        try user().run(
            #"""
            fails 7 'cannot hold one' keyhold token list "pkcs11:?module-path=$MODULE"
            cp "$MODULE" renamed.so
            [[ $(keyhold token list "pkcs11:?module-path=$PWD/renamed.so" --json) == '[]' ]]
            """#)
    }

    @Test("`keyhold env` takes the place of another SSH agent only when told to") func otherAgentStays() throws {
        let user = try Workspace.ofSSHUser()
        let show = #"export SSH_AUTH_SOCK=$1; eval "$(keyhold env $2)"; echo "$SSH_AUTH_SOCK""#
        let ours = try user.run("keyhold env --json | jq -r .sshSocket")
        #expect(try user.run(show, "/forwarded", "") == "/forwarded\n")
        #expect(try user.run(show, "/forwarded", "--ssh") == ours)
        #expect(try user.run(show, "", "") == ours)
    }

    @Test("A shell reads any path in what `keyhold env` prints", arguments: ["sh", "fish"])
    func variablesAreQuoted(_ shell: String) throws {
        var user = try Workspace.ofSSHUser()
        let socket = user.path("it's \\' $(a) `b`\n\\\\")
        user.environment["SOCKET"] = socket
        let output = try user.run(
            #"KEYHOLD_DAEMON=$SOCKET keyhold env > said; "$1" -c '. ./said; printenv KEYHOLD_DAEMON'"#, shell)
        #expect(output == socket + "\n")
    }
}
