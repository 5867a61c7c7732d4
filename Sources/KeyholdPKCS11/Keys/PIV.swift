internal import CPKCS11
import KeyholdBase

/// PIV slots, as Yubico's module numbers them.
package enum PIV {
    static let touchPolicyAttribute: UInt = 0xD955_4201
    static let pinPolicyAttribute: UInt = 0xD955_4202
    /// Slot f9 holds the factory's attestation key, and the module would overwrite it without a word.
    static let attestationID: Bytes = [25]

    /// A slot's position here, from 1, is its `CKA_ID`.
    private static let slots: [UInt8] = [0x9A, 0x9C, 0x9D, 0x9E] + (0x82...0x95)

    /// The slot that was asked for if it is free, or else the first free retired slot, which no other software claims.
    static func freeID(wanted slot: UInt8?, reusable: [Bytes], on session: TokenSession) throws -> Bytes {
        guard let slot else {
            // Before 5.3 the module cannot see an imported key that has no certificate.
            guard !session.token.firmware.lexicographicallyPrecedes([5, 3]) else {
                throw KeychainError(
                    .notPermitted, "this YubiKey's firmware cannot show for certain that a slot is empty",
                    nextStep: "name a slot that you know to be empty")
            }
            for id in (5...24).map({ [$0] as Bytes }) where try isFree(id, reusable: reusable, on: session) {
                return id
            }
            throw KeychainError(
                .tokenFailed, "every retired PIV slot holds a key",
                nextStep: "name an empty slot, or delete a key with `ykman`")
        }
        guard let position = slots.firstIndex(of: slot) else {
            throw KeychainError(
                .notPermitted, "\([slot].hex) is not a PIV slot that may be written",
                nextStep: "choose 9a, 9c, 9d, 9e, or 82 to 95")
        }
        guard try isFree([UInt8(position + 1)], reusable: reusable, on: session) else {
            throw KeychainError(
                .duplicateItem, "PIV slot \([slot].hex) holds a key", nextStep: "choose another slot, or adopt that key"
            )
        }
        return [UInt8(position + 1)]
    }

    /// `reusable` lists the public keys of the fillers that Keyhold put in place of deleted keys.
    static func isFree(_ id: Bytes, reusable: [Bytes], on session: TokenSession) throws -> Bool {
        let publicKeys = try session.publicKeys(withID: id)
        if publicKeys.count == 1, reusable.contains(publicKeys[0].publicBytes) { return true }
        return try [CKO_PRIVATE_KEY, CKO_PUBLIC_KEY, CKO_CERTIFICATE].allSatisfy {
            try session.objects($0, withID: id).isEmpty
        }
    }

    /// The module checks a short management key as the user's PIN, which would cost a try.
    static func managementKey(_ supplied: () throws -> Secret) throws -> Secret {
        let key = try supplied()
        let isHex = key.withUnsafeBytes { $0.allSatisfy { Character(Unicode.Scalar($0)).isHexDigit } }
        guard isHex, [32, 48, 64].contains(key.count) else {
            throw KeychainError(
                .incorrectPIN, "a management key is 32, 48 or 64 hex digits",
                nextStep: "supply the YubiKey's management key, not its PIN")
        }
        return key
    }
}
