import FoundationEssentials
import Glibc
import KeyholdPKCS11
import KeyholdStore

/// A keychain's `settings.json`: which token and which store to trust. It holds no secret.
package struct Settings: Codable, Sendable {
    /// Bytes, written as hex.
    struct Hex: Codable, Equatable {
        let bytes: Bytes

        init(_ bytes: Bytes) { self.bytes = bytes }

        init(from decoder: any Decoder) throws {
            let container = try decoder.singleValueContainer()
            guard let bytes = Bytes(hex: try container.decode(String.self).utf8) else {
                throw DecodingError.dataCorruptedError(in: container, debugDescription: "not hex")
            }
            self.bytes = bytes
        }

        func encode(to encoder: any Encoder) throws { try bytes.hex.encode(to: encoder) }
    }

    struct Unlock: Codable {
        enum Kind: String, Codable {
            case hmac, rsa, passphrase
        }

        let kind: Kind
        var keyID: Hex?
        var publicKey: Hex?
        /// Whether the token shows `publicKey` before login.
        var isVisible: Bool?
        /// Tells a wrong HMAC key from a damaged slot.
        var checkValue: Hex?
    }

    private struct Version: Decodable {
        let format: Int
    }

    private static let currentFormat: Int = 1

    private var format: Int = currentFormat
    /// The token's URI, unless it is a private SoftHSM token.
    let token: String?
    /// The private token's directory within the home.
    let privateToken: String?
    /// Where the store is, unless it is the SQLite file in the home.
    var database: PostgreSQLAddress?
    /// The mark that the move which wrote these settings leaves on the old store.
    var move: Int64?
    let unlock: Unlock
    private var storeID: Hex
    private var slotID: Hex
    private var epoch: UInt64
    private var proofHash: Hex

    init(token: String?, privateToken: String?, database: PostgreSQLAddress?, unlock: Unlock, pin: StorePin) {
        self.database = database
        self.token = token
        self.privateToken = privateToken
        self.unlock = unlock
        (storeID, slotID, epoch, proofHash) = (Hex(pin.storeID), Hex(pin.slotID), pin.epoch, Hex(pin.proofHash))
    }

    package init(in home: Home) throws {
        guard home.holdsKeychain else {
            if FileSystem.exists(home.path), access(home.path, X_OK) != 0 {
                throw KeychainError.system("open \(home.path.quoted)", errno: EACCES)
            }
            throw KeychainError(
                .keychainNotFound, "there is no keychain in \(home.path.quoted)",
                nextStep: "run `keyhold init`, or name the right home")
        }
        try home.requireTrustworthy()
        let text = Data(SavedText.utf8(from: try FileSystem.read(home.settingsPath, limit: 1 << 20)))
        let settings = try? JSONDecoder().decode(Settings.self, from: text)
        if let format = settings?.format ?? (try? JSONDecoder().decode(Version.self, from: text))?.format,
            format > Self.currentFormat
        {
            throw KeychainError(
                .newerFormat, "the settings have format \(format), and this Keyhold reads format \(Self.currentFormat)",
                nextStep: "upgrade Keyhold")
        }
        guard let settings else {
            throw KeychainError(
                .storeDamaged, "the settings in \(home.settingsPath.quoted) are damaged",
                nextStep: "undo the last edit, or run `keyhold recover`")
        }
        self = settings
    }

    package var usesPassphrase: Bool { unlock.kind == .passphrase }

    var pin: StorePin {
        StorePin(storeID: storeID.bytes, slotID: slotID.bytes, epoch: epoch, proofHash: proofHash.bytes)
    }

    package func tokenAddress(in home: Home) throws -> TokenAddress {
        try token.map { .uri(try TokenURI($0)) }
            ?? .privateSoftHSM(home.privateToken(named: privateToken ?? Home.firstTokenName))
    }

    func write(to path: String) throws {
        let encoder = JSONEncoder()
        encoder.outputFormatting = [.prettyPrinted, .sortedKeys, .withoutEscapingSlashes]
        try FileSystem.replace(path, with: encoder.encode(self) + [0x0A])
    }

    /// Moves the pin forward after a rekey, never back.
    static func advance(to pin: StorePin, in home: Home) throws {
        try FileLock.holding(home.path, .exclusive) {
            let current = try Settings(in: home)
            guard current.pin.slotID == pin.slotID, current.epoch < pin.epoch else { return }
            try Settings(
                token: current.token, privateToken: current.privateToken, database: current.database,
                unlock: current.unlock, pin: pin
            )
            .write(to: home.settingsPath)
        }
    }
}
