// The generator of the fixture of a store format. A committed fixture is never made again; a new format gets its own:
//
//     KEYHOLD_NEW_FIXTURE=$PWD/Tests/FormatTests/Fixtures/format-N scripts/test --filter aNewSample
import Foundation
import Keyhold
import KeyholdStore
import TestSupport

extension Sample {
    /// Made once by the code under test. Tests work on copies of it.
    static let fresh: Result<Sample, any Error> = Result {
        let sample = try Sample()
        try sample.generate()
        return sample
    }

    static func copyOfFresh() throws -> Sample { try Sample(copying: fresh.get().directory.path) }

    private func generate() throws {
        try save("fixture-pin-for-tests-only", as: "pin")
        try save("a passphrase, déjà vu", as: "passphrase")
        try save("an application password", as: "application-password")
        var setup = Keychain.Setup()
        setup.deliverRecoveryCode = { try save($0.text, as: "recovery-code") }
        let keychain = try authenticated(Keychain.create(home: home, setup: setup, pin: pin, options: options))
        try keychain.addPassphrase(.value(secret("passphrase")))
        try addPasswords(to: keychain)
        try addKeys(to: keychain)
        try addIdentity(to: keychain)
        try addBookkeeping(to: keychain)

        // The list is taken before the rekey, so that it does not rest on what a rekey keeps.
        try saveExpected(keychain.entries())
        try keychain.backup(to: path("epoch-1.backup"))
        try rekey(keychain)
        keychain.close()
        try removeLocalFiles()
    }

    private func addPasswords(to keychain: Keychain) throws {
        let constraints: [AccessControl.Constraints] = [
            .userPresence, .devicePasscode, .biometry, .applicationPassword,
        ]
        let controls =
            Accessibility.allCases.map { AccessControl($0) } + constraints.map { AccessControl(requiring: $0) }
            + [AccessControl(.whenUnlockedThisDeviceOnly, requiring: [.userPresence, .applicationPassword])]
        for (number, control) in controls.enumerated() {
            try keychain.add(
                GenericPassword(
                    service: "guarded", account: "\(number)", value: Secret("value \(number)"), accessControl: control))
        }
        var full = GenericPassword(service: "base de données", account: "app", value: "before", label: "🔑")
        full.attributes.accessGroup = "team"
        full.attributes.isSynchronizable = true
        full.attributes.generic = Data([0, 255])
        full.attributes.itemDescription = "database password"
        full.attributes.comment = "two\nlines"
        (full.attributes.creator, full.attributes.typeCode) = (0x6B68_6C64, 0x6E6F_7465)
        (full.attributes.isInvisible, full.attributes.isNegative) = (true, true)
        try keychain.add(full)
        full.value = Secret(Bytes(0...255))
        try keychain.upsert(full)
        try keychain.add(GenericPassword(account: "deleted", value: "gone"))
        try keychain.delete(.genericPasswords.account("deleted"))
        try keychain.add(GenericPassword(value: ""))

        var site = InternetPassword(server: "example.com", account: "ada", value: "plum orchard", label: "site")
        (site.attributes.scheme, site.attributes.port, site.attributes.path) = ("https", 8443, "/login")
        (site.attributes.securityDomain, site.attributes.authenticationType) = ("staff", "basic")
        try keychain.add(site)
    }

    private func addKeys(to keychain: Keychain) throws {
        for type in KeyType.generable { try keychain.createKey(named: "stored-\(type)", type: type, in: .store) }
        for type in KeyType.curves + [.rsa2048] { try keychain.createKey(named: "token-\(type)", type: type) }
        let controls = [
            AccessControl(requiring: .userPresence), AccessControl(requiring: .applicationPassword),
            AccessControl(.afterFirstUnlockThisDeviceOnly),
        ]
        for location in [KeyLocation.token, .store] {
            try keychain.rotateKey(named: location == .token ? "token-p256" : "stored-p256")
            for control in controls {
                try keychain.createKey(
                    in: location, options: KeyOptions(tag: "com.example", label: "guarded", accessControl: control))
            }
        }
        try makeForeignKey(type: "EC:prime256v1", id: "ad")
        try keychain.adoptKey(at: "pkcs11:id=%ad", named: "adopted", options: KeyOptions(uses: .sign))
        try keychain.add(PrivateKey(type: .p384).publicKey)
        try keychain.add(SecretKey(rawRepresentation: Bytes(1...32)))
    }

    private func addIdentity(to keychain: Keychain) throws {
        let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout - -subj /CN=sample"
        try keychain.add(Identity(importing: Program.run(request.split(separator: " ").map(String.init)).output))
    }

    /// What only a PIV card or a crash on another token leaves behind, so it is written directly.
    private func addBookkeeping(to keychain: Keychain) throws {
        let publicKey = try KeyMaterial.generate(.p256).publicBytes
        var key = Fields([
            .objectID: [5], .owner: Bytes(1...8), .nonce: Bytes(1...8), .publicKey: publicKey,
            .publicKeyHash: try HashAlgorithm.sha1.digest(of: publicKey),
        ])
        (key[text: .keyFamily], key[integer: .keyBits]) = ("ec", 256)
        let store = try keychain.core.store
        let intent = try store.makeIntent(.destroy, fields: key.overlaid(with: Fields([.recordClass: [4]])))
        key.recordClass = .pivFiller
        try store.write { writer in
            _ = try writer.insert(key, value: "")
            try writer.begin(intent)
        }
    }
}
