internal import CPKCS11
import KeyholdBase

/// What a token said about itself when it was last asked.
package struct TokenInfo: Sendable {
    package let source: ModuleSource
    let generation: Int
    let slot: UInt
    /// Every attribute that a URI can match.
    private let attributes: TokenURI
    private let flags: UInt
    let sessionLimit: Int?
    let libraryVersion: (major: UInt8, minor: UInt8)
    private let firmwareVersion: (major: UInt8, minor: UInt8)
    package private(set) var profile: DeviceProfile = DeviceProfile()

    init(
        source: ModuleSource, generation: Int, library: CK_INFO, slot: CK_SLOT_ID, slotInfo: CK_SLOT_INFO,
        token: CK_TOKEN_INFO
    ) {
        var attributes = TokenURI()
        attributes.values = [
            .token: unpadded(token.label), .manufacturer: unpadded(token.manufacturerID), .model: unpadded(token.model),
            .serial: unpadded(token.serialNumber), .slotID: Bytes("\(slot)".utf8),
            .slotDescription: unpadded(slotInfo.slotDescription), .slotManufacturer: unpadded(slotInfo.manufacturerID),
            .libraryManufacturer: unpadded(library.manufacturerID),
            .libraryDescription: unpadded(library.libraryDescription),
            .libraryVersion: Bytes("\(library.libraryVersion.major).\(library.libraryVersion.minor)".utf8),
        ]
        self.source = source
        self.generation = generation
        self.slot = slot
        self.attributes = attributes
        flags = token.flags
        sessionLimit = (1...4096).contains(token.ulMaxSessionCount) ? Int(token.ulMaxSessionCount) : nil
        libraryVersion = (library.libraryVersion.major, library.libraryVersion.minor)
        firmwareVersion = (token.firmwareVersion.major, token.firmwareVersion.minor)
        profile = DeviceProfile.matching(self)
    }

    package var label: String { attributes[text: .token] ?? "" }
    package var manufacturer: String { attributes[text: .manufacturer] ?? "" }
    package var model: String { attributes[text: .model] ?? "" }
    package var serial: String { attributes[text: .serial] ?? "" }

    /// A daemon's keychain, which a proxy or a renamed copy of Keyhold's own module may show.
    var isKeyholdsOwn: Bool { manufacturer == "Keyhold" && model == "daemon" }

    package var isInitialized: Bool { flags & CKF_TOKEN_INITIALIZED != 0 }
    package var needsLogin: Bool { flags & CKF_LOGIN_REQUIRED != 0 }
    package var hasPINPad: Bool { flags & CKF_PROTECTED_AUTHENTICATION_PATH != 0 }
    package var isPINLocked: Bool { flags & CKF_USER_PIN_LOCKED != 0 }
    package var isOnFinalTry: Bool { flags & CKF_USER_PIN_FINAL_TRY != 0 }
    package var hasSeenWrongPIN: Bool { flags & CKF_USER_PIN_COUNT_LOW != 0 }
    var isOfficerOnFinalTry: Bool { flags & (CKF_SO_PIN_FINAL_TRY | CKF_SO_PIN_LOCKED) != 0 }

    /// The attributes that stay the same when the token is plugged in again.
    package var identity: TokenURI {
        attributes.filtered {
            [.manufacturer, .model].contains($0) || ($0 == .serial && profile.hasStableSerial)
                || ($0 == .token && profile.hasStableLabel)
        }
    }

    /// A card with a blank serial number looks like every other such card, and can be told only by its keys.
    package var isAnonymous: Bool { profile.isPIVCard && serial.allSatisfy { $0 == "0" } }

    var slotDescription: Bytes { attributes.values[.slotDescription] ?? [] }

    package var firmware: String { Self.text(of: firmwareVersion, isFolded: model.hasPrefix("YubiKey")) }
    package var libraryRelease: String { Self.text(of: libraryVersion, isFolded: isThroughYKCS11) }
    var isThroughYKCS11: Bool { libraryDescription == DeviceProfile.CardModule.ykcs11.rawValue }

    /// Yubico's module folds the patch number into the minor one, so that 5.2.7 comes as 5.27.
    private static func text(of version: (major: UInt8, minor: UInt8), isFolded: Bool) -> String {
        "\(version.major).\(isFolded ? "\(version.minor / 10).\(version.minor % 10)" : "\(version.minor)")"
    }

    /// A URI that leads to this token from any process.
    package var uri: TokenURI {
        var uri = identity
        uri[text: .modulePath] = source.path
        uri[text: .initializationText] = source.initializationText
        return uri
    }

    package var libraryDescription: String { attributes[text: .libraryDescription] ?? "" }
    var libraryManufacturer: String { attributes[text: .libraryManufacturer] ?? "" }

    package func matches(_ uri: TokenURI) -> Bool {
        uri.tokenPart.values.allSatisfy { attribute, value in
            let isMajorVersion = attribute == .libraryVersion && attributes.values[attribute] == value + ".0".utf8
            let isSerialUnknown =
                attribute == .serial && !profile.hasStableSerial
                && [value, Bytes(serial.utf8)].contains(Bytes("unknown".utf8))
            return attributes.values[attribute] == value || isMajorVersion || isSerialUnknown
        }
    }
}

/// The text in one of PKCS#11's fields of fixed width.
func unpadded<Field>(_ field: Field) -> Bytes {
    withUnsafeBytes(of: field) { Bytes($0.prefix { $0 != 0 }.reversed().drop { $0 == 0x20 }.reversed()) }
}
