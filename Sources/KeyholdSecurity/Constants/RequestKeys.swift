// NSString is not Sendable because it has a mutable subclass. These never change.

// MARK: Classes

/// The key whose value says which class of item is meant.
nonisolated(unsafe) public let kSecClass: CFString = "class"
/// Secrets known by service and account.
nonisolated(unsafe) public let kSecClassGenericPassword: CFString = "genp"
/// Passwords for servers.
nonisolated(unsafe) public let kSecClassInternetPassword: CFString = "inet"
/// X.509 certificates.
nonisolated(unsafe) public let kSecClassCertificate: CFString = "cert"
/// Private, public and symmetric keys.
nonisolated(unsafe) public let kSecClassKey: CFString = "keys"
/// Certificates whose private key is in the keychain too.
nonisolated(unsafe) public let kSecClassIdentity: CFString = "idnt"

// MARK: Values

/// The item's secret or encoding, as data.
nonisolated(unsafe) public let kSecValueData: CFString = "v_Data"
/// The item as a `SecKey`, `SecCertificate` or `SecIdentity`.
nonisolated(unsafe) public let kSecValueRef: CFString = "v_Ref"
/// Opaque data that names one stored item in any process.
nonisolated(unsafe) public let kSecValuePersistentRef: CFString = "v_PersistentRef"

// MARK: Results

/// Asks for the item's data.
nonisolated(unsafe) public let kSecReturnData: CFString = "r_Data"
/// Asks for the item's attributes.
nonisolated(unsafe) public let kSecReturnAttributes: CFString = "r_Attributes"
/// Asks for the item as an object.
nonisolated(unsafe) public let kSecReturnRef: CFString = "r_Ref"
/// Asks for the item's persistent reference.
nonisolated(unsafe) public let kSecReturnPersistentRef: CFString = "r_PersistentRef"

// MARK: Searching

/// How many items a search returns: a number, or one of the two constants.
nonisolated(unsafe) public let kSecMatchLimit: CFString = "m_Limit"
/// The oldest match, by itself.
nonisolated(unsafe) public let kSecMatchLimitOne: CFString = "m_LimitOne"
/// Every match, in an array.
nonisolated(unsafe) public let kSecMatchLimitAll: CFString = "m_LimitAll"
/// Accepted without effect, as in Apple's data-protection keychain.
nonisolated(unsafe) public let kSecMatchCaseInsensitive: CFString = "m_CaseInsensitive"
/// Keeps the certificates whose issuer is in this array of DER names.
nonisolated(unsafe) public let kSecMatchIssuers: CFString = "m_Issuers"
/// Keeps the certificates that are valid on this date, or now for `kCFNull`.
nonisolated(unsafe) public let kSecMatchValidOnDate: CFString = "m_ValidOnDate"
/// Keeps the certificates with this text in their subject.
nonisolated(unsafe) public let kSecMatchSubjectContains: CFString = "m_SubjectContains"
/// Keeps the internet passwords for this host and those below it.
nonisolated(unsafe) public let kSecMatchHostOrSubdomainOfHost: CFString = "m_HostOrSubdomainOfHost"
/// A trust policy. Refused with `errSecUnimplemented`.
nonisolated(unsafe) public let kSecMatchPolicy: CFString = "m_Policy"
/// Asks for trusted certificates only. True is refused with `errSecUnimplemented`.
nonisolated(unsafe) public let kSecMatchTrustedOnly: CFString = "m_TrustedOnly"
/// An address to filter by. Refused with `errSecUnimplemented`.
nonisolated(unsafe) public let kSecMatchEmailAddressIfPresent: CFString = "m_EmailAddressIfPresent"
/// Items to search among. Refused with `errSecUnimplemented`.
nonisolated(unsafe) public let kSecMatchItemList: CFString = "m_ItemList"
/// Keychain files to search. Refused with `errSecUnimplemented`.
nonisolated(unsafe) public let kSecMatchSearchList: CFString = "m_SearchList"

// MARK: Options

/// Accepted without effect, since there is only one kind of keychain.
nonisolated(unsafe) public let kSecUseDataProtectionKeychain: CFString = "nleg"
/// The text that tells the user why they are asked.
nonisolated(unsafe) public let kSecUseOperationPrompt: CFString = "u_OpPrompt"
/// An `LAContext` with a reason or an application password.
nonisolated(unsafe) public let kSecUseAuthenticationContext: CFString = "u_AuthCtx"
/// What happens when an item needs the user.
nonisolated(unsafe) public let kSecUseAuthenticationUI: CFString = "u_AuthUI"
/// Ask the user.
nonisolated(unsafe) public let kSecUseAuthenticationUIAllow: CFString = "u_AuthUIA"
/// Return `errSecInteractionNotAllowed`.
nonisolated(unsafe) public let kSecUseAuthenticationUIFail: CFString = "u_AuthUIF"
/// Leave the item out of a search.
nonisolated(unsafe) public let kSecUseAuthenticationUISkip: CFString = "u_AuthUIS"
/// The older way to say `kSecUseAuthenticationUIFail`.
nonisolated(unsafe) public let kSecUseNoAuthenticationUI: CFString = "u_NoAuthUI"

// MARK: Making keys

/// A dictionary of attributes for a new pair's private half.
nonisolated(unsafe) public let kSecPrivateKeyAttrs: CFString = "private"
/// A dictionary of attributes for a new pair's public half.
nonisolated(unsafe) public let kSecPublicKeyAttrs: CFString = "public"

// MARK: PKCS#12

/// The passphrase of the file.
nonisolated(unsafe) public let kSecImportExportPassphrase: CFString = "passphrase"
/// The `SecIdentity` that was read.
nonisolated(unsafe) public let kSecImportItemIdentity: CFString = "identity"
/// The file's certificates, the identity's own first.
nonisolated(unsafe) public let kSecImportItemCertChain: CFString = "chain"
/// A `SecTrust` of the file's certificates, with the basic policy. It has not been evaluated.
nonisolated(unsafe) public let kSecImportItemTrust: CFString = "trust"
/// The SHA-1 of the identity's public key.
nonisolated(unsafe) public let kSecImportItemKeyID: CFString = "keyid"
/// The summary of the identity's subject.
nonisolated(unsafe) public let kSecImportItemLabel: CFString = "label"
