import Foundation
import KeyholdBase
import KeyholdTesting

@testable import Keyhold

extension FuzzTarget {
    static let recoveryCode: FuzzTarget = FuzzTarget(name: "recovery-code", seeds: codeSeeds) { input in
        guard let code = try accepted({ try RecoveryCode(Secret(input)) }) else { return false }
        try check(RecoveryCode(code.text) == code, "a printed code reads back")
        return true
    }

    static let settings: FuzzTarget = FuzzTarget(name: "settings", seeds: settingsSeeds) { input in
        let home = try Home(scratchHome.get().path)
        func read(_ text: some ContiguousBytes) throws -> Settings {
            try OpenFile(path: home.settingsPath, flags: O_WRONLY | O_CREAT | O_TRUNC).write(text)
            return try Settings(in: home)
        }
        guard let settings = try accepted({ try read(input) }) else { return false }
        _ = try accepted { try settings.tokenAddress(in: home) }
        let again = try read(SettingsFile.text(of: settings))
        try check(again.identity == settings.identity && again.token == settings.token, "written settings read back")
        return true
    }

    /// Persistent references, those of token keys, and the blocks of wrapped keys.
    static let references: FuzzTarget = FuzzTarget(name: "references", seeds: referenceSeeds) { input in
        let keychain = try sample.get().test.keychain
        if let reference = try accepted({ try PersistentReference(dataRepresentation: input) }) {
            try check(Bytes(reference.dataRepresentation) == input, "a persistent reference has one encoding")
            let found = try keychain.first(.privateKeys.persistentReference(reference))
            try check(found.map { $0.attributes.persistentReference == reference } ?? true, "it finds only its item")
            return true
        }
        guard let key = try accepted({ try keychain.key(dataRepresentation: input) }) else { return false }
        try check(key.dataRepresentation == Data(input), "a key's reference finds only that key")
        return true
    }

    private static let scratchHome: Result<TemporaryDirectory, any Error> = Result { try TemporaryDirectory() }

    private static let sample: Result<(test: TestKeychain, key: PrivateKey), any Error> = Result {
        let test = try TestKeychain()
        return (test, try test.keychain.createKey())
    }

    private static func referenceSeeds() throws -> [Bytes] {
        let key = try sample.get().key
        let unstored = try sample.get().test.keychain.createUnstoredKey(options: KeyOptions())
        return [
            key.dataRepresentation, unstored.dataRepresentation, key.attributes.persistentReference?.dataRepresentation,
        ].map {
            Bytes($0 ?? Data())
        }
    }

    private static func codeSeeds() throws -> [Bytes] {
        let text = Bytes(copying: try RecoveryCode.generate().text).text
        return [text.bytes, text.wideBytes, "\u{FEFF}\(text.lowercased().replacing("-", with: " – "))\r\n".bytes]
    }

    private static func settingsSeeds() -> [Bytes] {
        let texts = [
            #""privateToken":"softhsm","unlock":{"kind":"hmac","keyID":"01","checkValue":"02"}"#,
            #""token":"pkcs11:token=a?module-name=b","unlock":{"kind":"rsa","publicKey":"30","isVisible":true}"#,
            #""unlock":{"kind":"passphrase"},"later":[1.5e3,null,"\u00e9"]"#,
        ].map { #"{"format":1,"epoch":2,"storeID":"0a","slotID":"0b","proofHash":"0c",\#($0)}"# }
        return texts.map(\.bytes) + [texts[0].wideBytes]
    }
}
