import Foundation
import Harness
import Testing

@Suite(.blocking) struct FailureTests {
    @Test(
        "Each failure has its own message and exit code, and leaves the output file as it was",
        arguments: [
            (
                "keyhold verify -k release -s <(keyhold sign -k release file) out", 1,
                "does not match (verification-failed)"
            ),
            ("keyhold verify -k release -s /dev/null file", 1, "the signature is empty"),
            ("keyhold decrypt -k release file -o out", 1, "(decryption-failed)"),
            ("keyhold sign -k release absent -o out", 2, "No such file"),
            ("keyhold sign -k release home -o out", 2, "Is a directory"),
            ("keyhold sign -k release out -o ./out", 2, "own inputs"),
            ("keyhold sign -k release file -o home/store.db", 2, "part of the keychain"),
            ("keyhold sign -k release file -o out --algorithm sha256", 2, "not an algorithm"),
            ("keyhold sign -k release file -o out --algorithm ecdsaSignatureDigestX962SHA256", 2, "has 10 bytes"),
            ("keyhold sign -k relase file -o out", 3, #"no key named "relase""#),
            ("keyhold secret get absent -o out", 3, #"no secret "absent""#),
            ("keyhold sign -k release file -o out --home nowhere", 3, "keyhold init"),
            ("keyhold key create release --exportable", 4, "exists already"),
            ("KEYHOLD_PIN=000000 keyhold sign -k release file -o out", 5, "CKR_PIN_INCORRECT; incorrect-pin)\n"),
            ("echo 000000 > p; KEYHOLD_PIN= KEYHOLD_PIN_FILE=p keyhold key list", 5, "KEYHOLD_PIN_FILE is set"),
            ("KEYHOLD_PIN= keyhold sign -k release file -o out", 5, "no terminal"),
            ("keyhold sign -k release file -o out --pin-file absent", 5, "cannot get the PIN"),
            ("keyhold sign -k release file -o out --pin-command 'exit 3'", 5, "status 3"),
            (#"keyhold sign -k "pkcs11:?module-path=$PWD/absent.so" file -o out"#, 7, "(module-unavailable)"),
            (#"keyhold sign -k "pkcs11:token=absent?module-path=$MODULE" file -o out"#, 7, "(token-absent)"),
            ("mv home/softhsm away; keyhold sign -k release file -o out", 7, "token is missing"),
            ("mv home/softhsm away; keyhold token show", 7, "back from a copy"),
            ("yes | head -c 9000 > home/store.db || keyhold sign -k release file -o out", 8, "(store-damaged)"),
            ("keyhold sign -k release file -o out --algorithm ed25519", 9, "cannot sign with"),
            ("chmod 777 home; keyhold sign -k release file -o out", 9, "other users"),
            ("keyhold sign -k release file > /dev/full", 10, "(disk-full)"),
            ("truncate -s 8M big; ulimit -f 4096; keyhold encrypt -k release big -o out", 10, "(disk-full)"),
            ("(ulimit -f 0; keyhold sign -k release file -o out) 2>&1 | cat >&2", 10, "(disk-full)"),
            ("truncate -s 8M big; ulimit -f 4096; keyhold secret set big < big", 10, "(disk-full)"),
        ] as [(String, Int32, String)])
    func failure(script: String, status: Int32, words: String) throws {
        let user = try Workspace.withKey()
        try user.write("as it was", to: "out")
        try user.expectFailure(script, status: status, saying: words)
        #expect(try user.run("cat out; find . -name '*.tmp'") == "as it was")
    }
}
