import Keyhold

/// Apple's five classes, by the values of their constants.
enum SecurityClass: String {
    case genericPassword = "genp"
    case internetPassword = "inet"
    case certificate = "cert"
    case key = "keys"
    case identity = "idnt"

    /// The class that `kSecClass` names, which must be `implied` if a reference implies one.
    init?(taking arguments: inout Arguments, implied: SecurityClass? = nil) throws {
        guard let argument = arguments.take(kSecClass) else {
            guard let implied else { return nil }
            self = implied
            return
        }
        guard let named = SecurityClass(rawValue: try argument.text()) else {
            throw Failure(errSecNoSuchClass, "the class is not known", nextStep: "use one of the kSecClass constants")
        }
        guard named == implied ?? named else { throw argument.mismatch("the class of the reference") }
        self = named
    }

    static var missing: Failure { .parameter("the dictionary names no class", nextStep: "add kSecClass") }

    /// The typed API's items that make up the class.
    var itemTypes: [any SecurityItem.Type] {
        switch self {
        case .genericPassword: [GenericPassword.self]
        case .internetPassword: [InternetPassword.self]
        case .certificate: [X509Certificate.self]
        case .key: [KeyClass.private, .public, .symmetric].map(\.itemType)
        case .identity: [Identity.self]
        }
    }

    var isPassword: Bool { self == .genericPassword || self == .internetPassword }

    var hasCertificate: Bool { self == .certificate || self == .identity }

    var hasKey: Bool { self == .key || self == .identity }
}

/// The values of `kSecAttrKeyClass`.
enum KeyClass: Int {
    case `public` = 0
    case `private` = 1
    case symmetric = 2

    var itemType: any SecurityItem.Type {
        switch self {
        case .public: PublicKey.self
        case .private: PrivateKey.self
        case .symmetric: SecretKey.self
        }
    }
}
