import Harness
import Testing

/// A shell stands in for cosign here. `scripts/check/release` has cosign itself.
@Suite(.blocking) struct CosignPlugInTests {
    var user: Workspace

    init() throws {
        user = try Workspace.withPinentry()
        user.environment["XDG_RUNTIME_DIR"] = user.path
        user.prelude += #"""
            ln -sf "$(command -v keyhold)" sigstore-kms-keyhold
            call() { ./sigstore-kms-keyhold v1 "{\"initOptions\":{\"keyResourceID\":\"$1\",\"hashFunc\":5},\"methodName\":\"$2\"${3:-}}" > answer; }
            signs() {
                call "$1" publicKey; call "$1" publicKey; call "$1" signMessage < file
                jq -r .signMessage.signature answer | base64 -d > signature
                call "$1" publicKey; jq -r .publicKey.publicKeyPEM answer | base64 -d > given.pem
                openssl dgst -sha256 -verify given.pem -signature signature file
            }

            """#
    }

    @Test("Four processes ask for the PIN once, and the login ends with their parent") func onePrompt() throws {
        let uri = try user.run("keyhold key show release --json --pin-file pin | jq -j .uri")
        for name in ["release", uri] {
            try user.willAnswer(Workspace.pin, Workspace.pin)
            try user.run(#"signs "$1"; cmp given.pem public.pem; test -S keyhold/*.kms"#, name)
            #expect(try user.shown.components(separatedBy: "GETPIN").count == 2)
            try user.run("timeout 20 sh -c 'while test -S keyhold/*.kms; do sleep 0.02; done'")
        }
    }

    @Test("A key that demands presence asks once for each signature, and the prompt names it") func presence() throws {
        for signatures in 1...2 {
            try user.willAnswer(Workspace.pin, Workspace.pin, Workspace.pin)
            try user.run("for _ in $(seq $1); do signs guarded; done", "\(signatures)")
            #expect(try user.shown.components(separatedBy: "GETPIN").count == 1 + signatures)
            #expect(try user.shown.contains(#"wants to use the key "guarded""#))
        }
    }

    @Test("The login ends at a lock, and does not outlive its key") func lockAndDeletion() throws {
        try user.willAnswer(Workspace.pin, "cancel", Workspace.pin)
        try user.run(
            #"""
            call release publicKey; keyhold lock 2>&1 | grep -q 'kept for cosign'
            call release signMessage < file && exit 1; grep -q prompt-cancelled answer
            keyhold key create stored --exportable --pin-file pin; call stored publicKey
            keyhold key delete stored --yes --pin-file pin
            call stored signMessage < file && exit 1; grep -q 'has been deleted' answer
            """#)
    }

    @Test("The login serves no other program") func otherParent() throws {
        try user.willAnswer(Workspace.pin)
        try user.run(
            #"""
            call release publicKey
            (call release signMessage < file || :); grep -q prompt-cancelled answer
            /usr/bin/python3 - keyhold/*.kms <<'END' | cat
            import os, socket, struct, sys
            if os.fork(): sys.exit(os.wait()[1] != 0)
            request = b'{"initOptions":{"keyResourceID":"release"},"methodName":"publicKey"}'
            client = socket.socket(socket.AF_UNIX)
            client.connect(sys.argv[1])
            try:
                client.sendall(struct.pack(">I", len(request)) + request)
                assert client.recv(1) == b""
            except ConnectionError: pass
            END
            """#)
    }

    @Test("A cancelled prompt is not remembered, and a rotation is seen by the next run") func secondTry() throws {
        try user.willAnswer("cancel", Workspace.pin, Workspace.pin)
        try user.run("call release publicKey && exit 1; grep -q prompt-cancelled answer; signs release")
        try user.run(
            "keyhold key rotate release --pin-file pin; signs release; keyhold key public release --pin-file pin | cmp - given.pem"
        )
    }

    @Test("A request that cannot be met gets a reason, and nobody is prompted") func refusals() throws {
        try user.run(
            #"""
            refuses() { if "${@:2}" < /dev/null; then return 1; fi; jq -r .errorMessage answer | grep -qF -- "$1" || { cat answer >&2; false; }; }
            raw() { ./sigstore-kms-keyhold "$@" > answer; }
            options() { echo ",\"signMessage\":{\"signOptions\":{\"messageOptions\":{$1}}}"; }
            refuses 'protocol "v2"' raw v2 '{}'
            refuses 'not a JSON object' raw v1 '{'
            refuses '64 KiB' call "$(printf %070000d 0)" publicKey
            refuses 'no key is named' call '' publicKey
            refuses 'is unknown' call release decrypt
            refuses 'keyhold key create' call release createKey
            refuses 'not base64' call release signMessage "$(options '"digest":"!"')"
            refuses 'digest of 3 bytes' call release signMessage "$(options '"digest":"AAAA"')"
            refuses 'another hash' call release signMessage "$(options '"hashFunc":3')"
            export KEYHOLD_PIN_FILE=pin
            refuses 'no key named "release@2"' call release publicKey ',"publicKey":{"publicKeyOptions":{"rpcOptions":{"keyVersion":"2"}}}'
            keyhold key create edwards --type ed25519 --exportable
            refuses 'only a digest' call edwards signMessage "$(options "\"digest\":\"$(openssl dgst -sha256 -binary file | base64)\"")"
            """#)
        #expect(try user.shown == "")
    }
}
