// NSString is not Sendable because it has a mutable subclass. These never change.

// MARK: Every class

/// The namespace that the item is in.
nonisolated(unsafe) public let kSecAttrAccessGroup: CFString = "agrp"
/// When the item can be read.
nonisolated(unsafe) public let kSecAttrAccessible: CFString = "pdmn"
/// A `SecAccessControl` that guards the item.
nonisolated(unsafe) public let kSecAttrAccessControl: CFString = "accc"
/// A mark that sets the item apart. Nothing is copied anywhere.
nonisolated(unsafe) public let kSecAttrSynchronizable: CFString = "sync"
/// Matches items with and without that mark.
nonisolated(unsafe) public let kSecAttrSynchronizableAny: CFString = "syna"
/// A name for people to read.
nonisolated(unsafe) public let kSecAttrLabel: CFString = "labl"
/// When the item was added.
nonisolated(unsafe) public let kSecAttrCreationDate: CFString = "cdat"
/// When the item was last written.
nonisolated(unsafe) public let kSecAttrModificationDate: CFString = "mdat"

// MARK: Accessibility

/// Refused while the keychain is locked.
nonisolated(unsafe) public let kSecAttrAccessibleWhenUnlocked: CFString = "ak"
/// Readable for as long as the keychain is open.
nonisolated(unsafe) public let kSecAttrAccessibleAfterFirstUnlock: CFString = "ck"
/// The same here as `kSecAttrAccessibleAfterFirstUnlock`.
nonisolated(unsafe) public let kSecAttrAccessibleAlways: CFString = "dk"
/// Refused while the keychain is locked, and tied to this token.
nonisolated(unsafe) public let kSecAttrAccessibleWhenUnlockedThisDeviceOnly: CFString = "aku"
/// Readable while the keychain is open, and tied to this token.
nonisolated(unsafe) public let kSecAttrAccessibleAfterFirstUnlockThisDeviceOnly: CFString = "cku"
/// The same here as `kSecAttrAccessibleAfterFirstUnlockThisDeviceOnly`.
nonisolated(unsafe) public let kSecAttrAccessibleAlwaysThisDeviceOnly: CFString = "dku"
/// The same here as `kSecAttrAccessibleWhenUnlockedThisDeviceOnly`.
nonisolated(unsafe) public let kSecAttrAccessibleWhenPasscodeSetThisDeviceOnly: CFString = "akpu"

// MARK: Passwords

/// The user that the password is for.
nonisolated(unsafe) public let kSecAttrAccount: CFString = "acct"
/// What kind of password it is.
nonisolated(unsafe) public let kSecAttrDescription: CFString = "desc"
/// A note for people to read.
nonisolated(unsafe) public let kSecAttrComment: CFString = "icmt"
/// The four-character code of the program that made the item.
nonisolated(unsafe) public let kSecAttrCreator: CFString = "crtr"
/// The four-character code of the item's type.
nonisolated(unsafe) public let kSecAttrType: CFString = "type"
/// A hint not to show the item.
nonisolated(unsafe) public let kSecAttrIsInvisible: CFString = "invi"
/// A hint that the user chose to save no password.
nonisolated(unsafe) public let kSecAttrIsNegative: CFString = "nega"
/// What a generic password is for.
nonisolated(unsafe) public let kSecAttrService: CFString = "svce"
/// The program's own data on a generic password.
nonisolated(unsafe) public let kSecAttrGeneric: CFString = "gena"
/// The host of an internet password.
nonisolated(unsafe) public let kSecAttrServer: CFString = "srvr"
/// The realm of an internet password.
nonisolated(unsafe) public let kSecAttrSecurityDomain: CFString = "sdmn"
/// The protocol of an internet password.
nonisolated(unsafe) public let kSecAttrProtocol: CFString = "ptcl"
/// How an internet password is presented.
nonisolated(unsafe) public let kSecAttrAuthenticationType: CFString = "atyp"
/// The port of an internet password.
nonisolated(unsafe) public let kSecAttrPort: CFString = "port"
/// The path of an internet password.
nonisolated(unsafe) public let kSecAttrPath: CFString = "path"

// MARK: Certificates

/// The X.509 version.
nonisolated(unsafe) public let kSecAttrCertificateType: CFString = "ctyp"
/// Always 3, for DER.
nonisolated(unsafe) public let kSecAttrCertificateEncoding: CFString = "cenc"
/// The DER of the subject's name.
nonisolated(unsafe) public let kSecAttrSubject: CFString = "subj"
/// The DER of the issuer's name.
nonisolated(unsafe) public let kSecAttrIssuer: CFString = "issr"
/// The bytes of the serial number.
nonisolated(unsafe) public let kSecAttrSerialNumber: CFString = "slnr"
/// The subject key identifier.
nonisolated(unsafe) public let kSecAttrSubjectKeyID: CFString = "skid"
/// The SHA-1 of the certified key.
nonisolated(unsafe) public let kSecAttrPublicKeyHash: CFString = "pkhh"

// MARK: Keys

/// Whether the key is public, private or symmetric.
nonisolated(unsafe) public let kSecAttrKeyClass: CFString = "kcls"
/// The public half of a pair.
nonisolated(unsafe) public let kSecAttrKeyClassPublic: CFString = "0"
/// The private half of a pair.
nonisolated(unsafe) public let kSecAttrKeyClassPrivate: CFString = "1"
/// A symmetric key.
nonisolated(unsafe) public let kSecAttrKeyClassSymmetric: CFString = "2"
/// The key's family.
nonisolated(unsafe) public let kSecAttrKeyType: CFString = "type"
/// RSA.
nonisolated(unsafe) public let kSecAttrKeyTypeRSA: CFString = "42"
/// The NIST curves.
nonisolated(unsafe) public let kSecAttrKeyTypeECSECPrimeRandom: CFString = "73"
/// The older name for the NIST curves.
nonisolated(unsafe) public let kSecAttrKeyTypeEC: CFString = "73"
/// The type of every symmetric key.
nonisolated(unsafe) public let kSecAttrKeyTypeAES: CFString = "2147483649"
/// The size of the curve, the modulus or the secret.
nonisolated(unsafe) public let kSecAttrKeySizeInBits: CFString = "bsiz"
/// The same number as `kSecAttrKeySizeInBits`.
nonisolated(unsafe) public let kSecAttrEffectiveKeySize: CFString = "esiz"
/// An identifier for programs, by default the SHA-1 of the public key.
nonisolated(unsafe) public let kSecAttrApplicationLabel: CFString = "klbl"
/// The program's own mark, which several keys may share.
nonisolated(unsafe) public let kSecAttrApplicationTag: CFString = "atag"
/// Where the private key lives, if not in the store.
nonisolated(unsafe) public let kSecAttrTokenID: CFString = "tkid"
/// The keychain's PKCS#11 token.
nonisolated(unsafe) public let kSecAttrTokenIDSecureEnclave: CFString = "com.apple.setoken"
/// Whether a new key is stored.
nonisolated(unsafe) public let kSecAttrIsPermanent: CFString = "perm"
/// Whether the key can be exported, which all but token keys can.
nonisolated(unsafe) public let kSecAttrIsExtractable: CFString = "extr"
/// Whether the key never shows in the clear, which holds only for token keys.
nonisolated(unsafe) public let kSecAttrIsSensitive: CFString = "sens"
/// Whether the key signs.
nonisolated(unsafe) public let kSecAttrCanSign: CFString = "sign"
/// Whether the key verifies.
nonisolated(unsafe) public let kSecAttrCanVerify: CFString = "vrfy"
/// Whether the key encrypts.
nonisolated(unsafe) public let kSecAttrCanEncrypt: CFString = "encr"
/// Whether the key decrypts.
nonisolated(unsafe) public let kSecAttrCanDecrypt: CFString = "decr"
/// Whether the key agrees on secrets.
nonisolated(unsafe) public let kSecAttrCanDerive: CFString = "drve"
/// Whether the key is meant to wrap others.
nonisolated(unsafe) public let kSecAttrCanWrap: CFString = "wrap"
/// Whether the key is meant to unwrap others.
nonisolated(unsafe) public let kSecAttrCanUnwrap: CFString = "unwp"
