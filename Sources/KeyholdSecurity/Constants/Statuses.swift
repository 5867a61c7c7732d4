// swift-format-ignore-file: AlwaysUseLowerCamelCase

/// The result of a call: zero, or one of the `errSec` numbers.
public typealias OSStatus = Int32

/// The same as `errSecSuccess`.
public let noErr: OSStatus = 0
/// The call succeeded.
public let errSecSuccess: OSStatus = 0
/// The operation or the protection is not available.
public let errSecUnimplemented: OSStatus = -4
/// The disk is full.
public let errSecDiskFull: OSStatus = -34
/// Reading or writing failed.
public let errSecIO: OSStatus = -36
/// The file is open for writing already.
public let errSecOpWr: OSStatus = -49
/// A parameter is missing or wrong.
public let errSecParam: OSStatus = -50
/// Writing is not permitted.
public let errSecWrPerm: OSStatus = -61
/// Memory ran out.
public let errSecAllocate: OSStatus = -108
/// The user dismissed the prompt.
public let errSecUserCanceled: OSStatus = -128
/// The request does not suit the present state.
public let errSecBadReq: OSStatus = -909
/// A component failed.
public let errSecInternalComponent: OSStatus = -2070
/// The keychain or its token cannot be reached.
public let errSecNotAvailable: OSStatus = -25291
/// The keychain cannot be written.
public let errSecReadOnly: OSStatus = -25292
/// The PIN or the password is wrong.
public let errSecAuthFailed: OSStatus = -25293
/// The keychain does not exist.
public let errSecNoSuchKeychain: OSStatus = -25294
/// The keychain is not valid.
public let errSecInvalidKeychain: OSStatus = -25295
/// The keychain exists already.
public let errSecDuplicateKeychain: OSStatus = -25296
/// The item exists already.
public let errSecDuplicateItem: OSStatus = -25299
/// No item matches.
public let errSecItemNotFound: OSStatus = -25300
/// The buffer is too small.
public let errSecBufferTooSmall: OSStatus = -25301
/// The data is too large.
public let errSecDataTooLarge: OSStatus = -25302
/// The class has no such attribute.
public let errSecNoSuchAttr: OSStatus = -25303
/// The item reference is not valid.
public let errSecInvalidItemRef: OSStatus = -25304
/// There is no such class of item.
public let errSecNoSuchClass: OSStatus = -25306
/// There is no default keychain.
public let errSecNoDefaultKeychain: OSStatus = -25307
/// The keychain is locked, or the user is needed and cannot be asked.
public let errSecInteractionNotAllowed: OSStatus = -25308
/// The attribute cannot be changed.
public let errSecReadOnlyAttr: OSStatus = -25309
/// The key size is not allowed.
public let errSecKeySizeNotAllowed: OSStatus = -25311
/// The user is needed.
public let errSecInteractionRequired: OSStatus = -25315
/// The item's data cannot be read.
public let errSecDataNotAvailable: OSStatus = -25316
/// The item's data cannot be changed.
public let errSecDataNotModifiable: OSStatus = -25317
/// The item has no access control.
public let errSecNoAccessForItem: OSStatus = -25243
/// The format is not supported.
public let errSecUnsupportedFormat: OSStatus = -25256
/// The format is not known.
public let errSecUnknownFormat: OSStatus = -25257
/// A passphrase is needed.
public let errSecPassphraseRequired: OSStatus = -25260
/// The PKCS#12 data fails its integrity check.
public let errSecPkcs12VerifyFailure: OSStatus = -25264
/// The data is damaged or cannot be decoded.
public let errSecDecode: OSStatus = -26275
/// The access group is not one of the program's.
public let errSecMissingEntitlement: OSStatus = -34018
/// A value cannot be converted.
public let errSecConversionError: OSStatus = -67594
/// The signature is wrong.
public let errSecVerifyFailed: OSStatus = -67808
/// The encoding is not valid.
public let errSecInvalidEncoding: OSStatus = -67853
/// The certificate is for another host.
public let errSecHostNameMismatch: OSStatus = -67602
/// The certificate is for another purpose.
public let errSecInvalidExtendedKeyUsage: OSStatus = -67609
/// A certificate has expired, or is not valid yet.
public let errSecCertificateExpired: OSStatus = -67818
/// The certificate is not trusted.
public let errSecNotTrusted: OSStatus = -67843

/// A sentence in English that explains `status`.
public func SecCopyErrorMessageString(_ status: OSStatus, _ reserved: UnsafeMutableRawPointer?) -> CFString? {
    NSString(string: statusMessages[status] ?? "OSStatus \(status)")
}

private let statusMessages: [OSStatus: String] = [
    errSecSuccess: "The call succeeded.",
    errSecUnimplemented: "The operation or the protection is not available.",
    errSecDiskFull: "The disk is full.",
    errSecIO: "Reading or writing failed.",
    errSecOpWr: "The file is open for writing already.",
    errSecParam: "A parameter is missing or wrong.",
    errSecWrPerm: "Writing is not permitted.",
    errSecAllocate: "Memory ran out.",
    errSecUserCanceled: "The user dismissed the prompt.",
    errSecBadReq: "The request does not suit the present state.",
    errSecInternalComponent: "A component failed.",
    errSecNotAvailable: "The keychain or its token cannot be reached.",
    errSecReadOnly: "The keychain cannot be written.",
    errSecAuthFailed: "The PIN or the password is wrong.",
    errSecNoSuchKeychain: "The keychain does not exist.",
    errSecInvalidKeychain: "The keychain is not valid.",
    errSecDuplicateKeychain: "The keychain exists already.",
    errSecDuplicateItem: "The item exists already.",
    errSecItemNotFound: "No item matches.",
    errSecBufferTooSmall: "The buffer is too small.",
    errSecDataTooLarge: "The data is too large.",
    errSecNoSuchAttr: "The class has no such attribute.",
    errSecInvalidItemRef: "The item reference is not valid.",
    errSecNoSuchClass: "There is no such class of item.",
    errSecNoDefaultKeychain: "There is no default keychain.",
    errSecInteractionNotAllowed: "The keychain is locked, or the user is needed and cannot be asked.",
    errSecReadOnlyAttr: "The attribute cannot be changed.",
    errSecKeySizeNotAllowed: "The key size is not allowed.",
    errSecInteractionRequired: "The user is needed.",
    errSecDataNotAvailable: "The item's data cannot be read.",
    errSecDataNotModifiable: "The item's data cannot be changed.",
    errSecNoAccessForItem: "The item has no access control.",
    errSecUnsupportedFormat: "The format is not supported.",
    errSecUnknownFormat: "The format is not known.",
    errSecPassphraseRequired: "A passphrase is needed.",
    errSecPkcs12VerifyFailure: "The PKCS#12 data fails its integrity check.",
    errSecDecode: "The data is damaged or cannot be decoded.",
    errSecMissingEntitlement: "The access group is not one of the program's.",
    errSecConversionError: "A value cannot be converted.",
    errSecVerifyFailed: "The signature is wrong.",
    errSecInvalidEncoding: "The encoding is not valid.",
    errSecHostNameMismatch: "The certificate is for another host.",
    errSecInvalidExtendedKeyUsage: "The certificate is for another purpose.",
    errSecCertificateExpired: "A certificate has expired, or is not valid yet.",
    errSecNotTrusted: "The certificate is not trusted.",
]
