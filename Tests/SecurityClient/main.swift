// A program as it comes from iOS, which needs no set-up code. Tests run it to play a later launch of the app.
import Keyhold
import KeyholdSecurity

func find(_ query: [CFString: Any]) -> CFTypeRef? {
    var result: CFTypeRef?
    let status = SecItemCopyMatching(query as CFDictionary, &result)
    if status != errSecSuccess { print(status) }
    return result
}

let operands = CommandLine.arguments.dropFirst().map(\.self)
if operands.contains("--name-group") { AppleKeychain.install(accessGroups: ["default"]) }
if operands.contains("--install") { try AppleKeychain.install(Keychain.open().confined(to: ["default"])) }

switch (operands.first, operands.last) {
case ("password", let account?):
    let data = find([kSecClass: kSecClassGenericPassword, kSecAttrAccount: account, kSecReturnData: true]) as? Data
    if let data { print(String(decoding: data, as: UTF8.self)) }
case ("public-key", let tag?):
    let key = find([kSecClass: kSecClassKey, kSecAttrApplicationTag: tag, kSecReturnRef: true]) as? SecKey
    if let data = key.flatMap(SecKeyCopyPublicKey).flatMap({ SecKeyCopyExternalRepresentation($0, nil) }) {
        print((data as Data).base64EncodedString())
    }
case ("round-trip", let text?):
    let keys = ["public", "private"].compactMap { tag in
        find([
            kSecClass: kSecClassKey, kSecAttrKeyType: kSecAttrKeyTypeRSA, kSecAttrApplicationTag: tag,
            kSecReturnRef: true,
        ]) as? SecKey
    }
    if keys.count == 2,
        let sealed = SecKeyCreateEncryptedData(keys[0], .rsaEncryptionOAEPSHA256, Data(text.utf8) as CFData, nil),
        let opened = SecKeyCreateDecryptedData(keys[1], .rsaEncryptionOAEPSHA256, sealed, nil)
    {
        print(String(decoding: opened as Data, as: UTF8.self))
    }
case ("trust", _):
    // An anchor, and then a chain.
    let given = operands.dropFirst().compactMap { Data(base64Encoded: $0) }
        .compactMap { SecCertificateCreateWithData(nil, $0 as CFData) }
    var trust: SecTrust?
    SecTrustCreateWithCertificates(Array(given.dropFirst()) as CFArray, nil, &trust)
    guard let trust else { exit(1) }
    var verdicts = [SecTrustEvaluateWithError(trust, nil)]
    SecTrustSetAnchorCertificates(trust, [given[0]] as CFArray)
    verdicts.append(SecTrustEvaluateWithError(trust, nil))
    SecTrustSetAnchorCertificatesOnly(trust, false)
    verdicts.append(SecTrustEvaluateWithError(trust, nil))
    SecTrustSetAnchorCertificates(trust, NSArray())
    verdicts.append(SecTrustEvaluateWithError(trust, nil))
    SecTrustSetAnchorCertificates(trust, nil)
    print(verdicts + [SecTrustEvaluateWithError(trust, nil)])
default:
    exit(2)
}
