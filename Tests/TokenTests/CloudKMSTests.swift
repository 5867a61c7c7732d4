import Harness
import KeyholdTesting
import TestSupport
import Testing

struct CloudKMSTests {
    /// A key that the service has fixed to one algorithm.
    struct FixedKey {
        let type: String
        let numberInTheService: Int
        let algorithm: String
        let openSSL: [String]
    }

    static let pss = ["-sigopt", "rsa_padding_mode:pss", "-sigopt", "rsa_pss_saltlen:digest"]
    static let keys = [
        FixedKey(
            type: "EC:prime256v1", numberInTheService: 12, algorithm: "ecdsaSignatureMessageX962SHA256",
            openSSL: ["-sha256"]),
        FixedKey(
            type: "EC:secp384r1", numberInTheService: 13, algorithm: "ecdsaSignatureMessageX962SHA384",
            openSSL: ["-sha384"]),
        FixedKey(
            type: "rsa:2048", numberInTheService: 2, algorithm: "rsaSignatureMessagePSSSHA256",
            openSSL: ["-sha256"] + pss),
        FixedKey(
            type: "rsa:4096", numberInTheService: 15, algorithm: "rsaSignatureMessagePSSSHA512",
            openSSL: ["-sha512"] + pss),
        FixedKey(
            type: "rsa:4096", numberInTheService: 16, algorithm: "rsaSignatureMessagePKCS1v15SHA512",
            openSSL: ["-sha512"]),
    ]

    let hsm: ImitatedHSM
    var user: Workspace { hsm.user }

    init() throws { hsm = try ImitatedHSM(.cloudKMS) }

    @Test("On Cloud KMS, init suggests the one thing that works") func initSuggestsTheOneThingThatWorks() throws {
        let program = try user.attempt(keyhold: ["init", "--token", hsm.library.uri])
        #expect(program.status != 0)
        #expect(program.errors.contains("--use-passphrase"))
        #expect(!program.errors.contains("--unlock-key") && !program.errors.contains("RSA"), "\(program.errors)")
    }

    @Test("A key with one algorithm is adopted and signs", arguments: keys) func aKeyWithOneAlgorithmIsAdoptedAndSigns(
        key: FixedKey
    ) throws {
        let name = "projects/p/locations/l/keyRings/r/cryptoKeys/release/cryptoKeyVersions/\(key.numberInTheService)"
        try hsm.makeKey(key.type, label: "release", id: name)
        let passphrase = try user.write("plum orchard in the rain", to: "passphrase")
        try user.run(keyhold: "init", "--token", hsm.library.uri, "--use-passphrase", "--passphrase-file", passphrase)
        try user.run(keyhold: "key", "adopt", "release", "pkcs11:object=release", "--passphrase-file", passphrase)

        let message = try user.write("ship it\n", to: "message")
        try user.run(
            keyhold: "sign", "--key", "release", "--algorithm", key.algorithm, message, "-o", "signature",
            "--passphrase-file",
            passphrase)
        let publicKey = try user.write(
            user.run(keyhold: "key", "public", "release", "--passphrase-file", passphrase), to: "pem")
        let check = try Program(
            ["openssl", "dgst"] + key.openSSL + ["-verify", publicKey, "-signature", "signature", message],
            directory: user.directory.path)
        #expect(check.status == 0, "\(check.errors)")
    }
}
