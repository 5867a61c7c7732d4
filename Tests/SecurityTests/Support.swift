import Foundation
import Keyhold
import KeyholdSecurity
import KeyholdTesting
import TestSupport
import Testing

typealias Entries = [CFString: Any]

let message = Data("meet at the north gate".utf8)

func + (first: Entries, second: Entries) -> Entries { first.merging(second) { $1 } }

func utf8(_ text: String) -> Data { Data(text.utf8) }

func add(_ entries: Entries) -> OSStatus { SecItemAdd(entries as CFDictionary, nil) }

func probe(_ query: Entries) -> OSStatus { SecItemCopyMatching(query as CFDictionary, nil) }

func update(_ query: Entries, _ changes: Entries) -> OSStatus {
    SecItemUpdate(query as CFDictionary, changes as CFDictionary)
}

func delete(_ query: Entries) -> OSStatus { SecItemDelete(query as CFDictionary) }

func store(_ entries: Entries) throws { try check(add(entries)) }

func check(_ status: OSStatus) throws {
    if status != errSecSuccess { throw try #require(KeyholdCopyLastError()) }
}

func find<Value>(_ query: Entries, as type: Value.Type = Value.self) throws -> Value {
    var result: CFTypeRef?
    try check(SecItemCopyMatching(query as CFDictionary, &result))
    return try #require(result as? Value)
}

func data(of query: Entries) throws -> Data { try find(query + [kSecReturnData: true]) }

func attributes(of query: Entries) throws -> Entries { try find(query + [kSecReturnAttributes: true]) }

func key(_ query: Entries) throws -> SecKey { try find(query + [kSecClass: kSecClassKey, kSecReturnRef: true]) }

func count(_ query: Entries) throws -> Int {
    if probe(query) == errSecItemNotFound { return 0 }
    return try find(query + [kSecMatchLimit: kSecMatchLimitAll, kSecReturnAttributes: true], as: [[String: Any]].self)
        .count
}

func password(_ account: String) -> Entries { [kSecClass: kSecClassGenericPassword, kSecAttrAccount: account] }

/// Turns the nil and error of a `SecKey` call into a thrown error.
func throwing<Value>(_ call: (UnsafeMutablePointer<Unmanaged<CFError>?>) -> Value?) throws -> Value {
    var error: Unmanaged<CFError>?
    guard let value = call(&error) else { throw try #require(error).takeRetainedValue() as Error }
    return value
}

/// The status in the error that `body` throws.
func osStatus<Value>(_ body: () throws -> Value) -> OSStatus {
    do {
        _ = try body()
        return errSecSuccess
    } catch {
        #expect((error as NSError).domain == NSOSStatusErrorDomain)
        return OSStatus((error as NSError).code)
    }
}

func control(
    _ flags: SecAccessControlCreateFlags, _ protection: CFString = kSecAttrAccessibleWhenUnlockedThisDeviceOnly
)
    throws -> SecAccessControl
{
    try throwing { SecAccessControlCreateWithFlags(kCFAllocatorDefault, protection, flags, $0) }
}

func context(password: String) -> LAContext {
    let context = LAContext()
    context.setCredential(utf8(password), type: .applicationPassword)
    return context
}

func generate(_ parameters: Entries) throws -> SecKey {
    try throwing { SecKeyCreateRandomKey(parameters as CFDictionary, $0) }
}

func curve(_ bits: Int = 256) -> Entries {
    [kSecAttrKeyType: kSecAttrKeyTypeECSECPrimeRandom, kSecAttrKeySizeInBits: bits]
}

func rsa(_ bits: Any = 2048) -> Entries { [kSecAttrKeyType: kSecAttrKeyTypeRSA, kSecAttrKeySizeInBits: bits] }

func enclaveKey(tag: String, flags: SecAccessControlCreateFlags = [], _ more: Entries = [:]) throws -> SecKey {
    let half: Entries = [
        kSecAttrIsPermanent: true, kSecAttrApplicationTag: utf8(tag),
        kSecAttrAccessControl: try control(flags.union(.privateKeyUsage)),
    ]
    return try generate([
        kSecAttrKeyType: kSecAttrKeyTypeEC, kSecAttrKeySizeInBits: 256, kSecAttrTokenID: kSecAttrTokenIDSecureEnclave,
        kSecPrivateKeyAttrs: half + more,
    ])
}

func importKey(_ data: Data, type: CFString, keyClass: CFString = kSecAttrKeyClassPrivate) throws -> SecKey {
    try throwing {
        SecKeyCreateWithData(data as CFData, [kSecAttrKeyType: type, kSecAttrKeyClass: keyClass] as CFDictionary, $0)
    }
}

extension SecKey {
    var half: SecKey { get throws { try #require(SecKeyCopyPublicKey(self)) } }

    var exported: Data { get throws { try throwing { SecKeyCopyExternalRepresentation(self, $0) } as Data } }

    func signed(_ data: Data = message, _ algorithm: SecKeyAlgorithm = .ecdsaSignatureMessageX962SHA256) throws -> Data
    {
        try throwing { SecKeyCreateSignature(self, algorithm, data as CFData, $0) } as Data
    }

    func accepts(
        _ signature: Data, _ data: Data = message, _ algorithm: SecKeyAlgorithm = .ecdsaSignatureMessageX962SHA256
    )
        -> Bool
    {
        SecKeyVerifySignature(self, algorithm, data as CFData, signature as CFData, nil)
    }

    func sealed(_ data: Data, _ algorithm: SecKeyAlgorithm) throws -> Data {
        try throwing { SecKeyCreateEncryptedData(self, algorithm, data as CFData, $0) } as Data
    }

    func opened(_ data: Data, _ algorithm: SecKeyAlgorithm) throws -> Data {
        try throwing { SecKeyCreateDecryptedData(self, algorithm, data as CFData, $0) } as Data
    }
}

extension TestKeychain {
    /// What a later launch of the app prints. It finds this keychain as its default one.
    func launch(_ arguments: String...) throws -> String {
        let client = URL(fileURLWithPath: Program.keyhold).deletingLastPathComponent().path + "/SecurityClient"
        return try Program.run([client] + arguments, environment: environment).text.trimmingCharacters(in: .newlines)
    }
}

func sha256(_ data: Data) throws -> Data {
    try Program.run(["openssl", "dgst", "-sha256", "-binary"], input: data).output
}

/// A self-signed certificate and its key, as OpenSSL makes them.
struct Credentials {
    let certificate: SecCertificate
    let key: SecKey
    let pkcs12: Data

    init(subject: String = "/O=Orchard/CN=gate.example") throws {
        let script = """
            openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout k -out c -days 2 -subj "$1"
            openssl pkcs12 -export -inkey k -in c -passout pass:quince
            """
        pkcs12 = try Program.run(["sh", "-ec", script, "sh", subject]).output
        let identity = try Identity(importing: pkcs12, passphrase: .value("quince"))
        certificate = try #require(SecCertificateCreateWithData(nil, identity.certificate.derRepresentation as CFData))
        key = try importKey(identity.privateKey.export(as: .x963).revealData(), type: kSecAttrKeyTypeEC)
    }
}
