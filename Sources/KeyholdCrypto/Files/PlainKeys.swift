internal import COpenSSL
import KeyholdBase

/// Private keys as DER with no passphrase: PKCS#8 of either version, PKCS#1 and SEC1.
enum PlainKeys {
    /// `nil` for anything else. It throws for a key, private or public, whose algorithm Keyhold does not have.
    static func privateKey(in der: Secret) throws -> KeyMaterial? {
        let members = DER.members(of: der)
        let tags = members.map(DER.tag)
        let isPKCS8 = tags.starts(with: [0x02, 0x30, 0x04])
        if isPKCS8, let last = members.last, [0x81, 0xA1].contains(DER.tag(of: last)) {
            return try secondVersion(algorithm: members[1], privateKey: members[2], publicKey: last)
        }
        if let key = try KeyMaterial.decoded(der, by: { d2i_AutoPrivateKey(nil, $0, $1) }) { return key }
        if isPKCS8 || tags == [0x30, 0x03] { try requireKnown(algorithm: members[isPKCS8 ? 1 : 0]) }
        return nil
    }

    /// RFC 5958 puts the public key after the private one, where OpenSSL 3.0 expects nothing.
    private static func secondVersion(algorithm: Secret, privateKey: Secret, publicKey: Secret) throws -> KeyMaterial? {
        let length = Bytes(bigEndian: UInt32(clamping: 3 + algorithm.count + privateKey.count))
        let firstVersion = Secret(joining: [Secret([0x30, 0x84] + length + [0x02, 1, 0]), algorithm, privateKey])
        guard let key = try Self.privateKey(in: firstVersion) else { return nil }
        // Some writers wrap the BIT STRING in the tag, which should replace its own.
        var bits = publicKey
        for _ in 0..<(DER.tag(of: publicKey) == 0xA1 ? 2 : 1) { bits = bits.slice(DER.contents(of: bits) ?? 0..<0) }
        guard (try? key.family.publicKey(Bytes(Bytes(copying: bits).dropFirst()))) == key else {
            throw KeyMaterial.damaged("the private key does not match its public key")
        }
        return key
    }

    private static func requireKnown(algorithm: Secret) throws {
        guard let first = DER.members(of: algorithm).first,
            let identifier = OpenSSL.decoded(first, free: ASN1_OBJECT_free, by: { d2i_ASN1_OBJECT(nil, $0, $1) })
        else { return }
        defer { ASN1_OBJECT_free(identifier) }
        let known = [NID_rsaEncryption, NID_X9_62_id_ecPublicKey, NID_ED25519, NID_X25519]
        guard !known.contains(OBJ_obj2nid(identifier)) else { return }
        var name = [CChar](repeating: 0, count: 80)
        OBJ_obj2txt(&name, 80, identifier, 0)
        throw KeyMaterial.unsupported(String(decoding: name.prefix { $0 != 0 }.map(UInt8.init), as: UTF8.self))
    }
}
