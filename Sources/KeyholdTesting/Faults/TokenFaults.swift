import Keyhold
import KeyholdPKCS11
import Synchronization

/// Makes a test's token misbehave as real devices do, and counts what reaches it.
///
/// Hand it to one ``TestKeychain``. Every method may be called from any thread while the token is in use, and affects only this token.
public final class TokenFaults: Sendable {
    /// Everything that the module can imitate. Zero is off, and a status is a PKCS#11 return value.
    package enum Setting: String, CaseIterable, Sendable {
        case yubiKey
        /// An HSM's module, as its source has it. A process that has loaded the shared library sees no change to these.
        case yubiHSM, netHSM, cloudKMS
        /// The NetHSM module's configuration holds the administrator's password, so the serial number is known.
        case configuredAdministrator
        case pinLimit, hidesPINFlags, wrongPINStatus, acceptsAnyPIN, loginPerSession
        case unlistedECDH, absentECDH, unreadableECDH
        case latencyMicroseconds, hangs
        /// What every use of a key returns, after any latency or hang.
        case keyUseStatus
        /// After `keyUsesBeforeFailure` more uses of a key, `failingKeyUses` fail. Both count down.
        case keyUsesBeforeFailure, failingKeyUses
        /// So many logins fail before the PIN is looked at. It counts down.
        case failingLogins
        /// What those uses and logins return, in place of `CKR_FUNCTION_FAILED`.
        case passingStatus
        /// The token is out of its slot, and calls return this.
        case absentStatus
        /// At the call that brings it to zero, the token is removed and inserted, and `removalStatus` is returned.
        case removalCountdown, removalStatus
        /// Each new value voids every object handle.
        case handleChanges
        /// Another token is in the slot: with another serial number, or with the same one and no objects.
        case otherSerial, otherContents
        /// A second slot shows the same token.
        case twin
        /// The next key is made, and a device error is reported.
        case losesGenerationReply
        case refusesReadOnlySessions, writeProtected, sessionLimit
        case strictTemplates, extractableByDefault, rewritesIDs, full
        /// The type of an attribute that no template may hold.
        case refusedAttribute
        case barePoints, shortSignatures, zeroPadding, missingAttributes
        case alreadyInitialized, finalizedByAnother
    }

    package enum Counter: String, CaseIterable, Sendable {
        case logins, wrongPINs, openSessions, generatedKeys, derivedObjects, keyUses, hungCalls, finalizations, touches
    }

    let module: FaultyModule
    private let token: Mutex<PrivateSoftHSM?> = Mutex(nil)

    /// A token of no known make, which behaves well until it is told otherwise.
    public init() throws { module = try FaultyModule(stateFile: nil) }

    /// A YubiKey with PIV slots, touch and PIN policies, a management key and three PIN tries.
    public static func yubiKey() throws -> TokenFaults {
        let faults = try TokenFaults()
        faults.imitateYubiKey()
        return faults
    }

    /// Wraps the private SoftHSM token in `directory`, which must not be open in this process.
    package convenience init(directory: String) throws {
        try self.init()
        try wrap(PrivateSoftHSM(directory: directory))
    }

    /// Steers the processes that load the module as a shared library with this file in `FAULTY_TOKEN_STATE`.
    package init(stateFile: String) throws {
        module = try FaultyModule(stateFile: stateFile)
    }

    deinit {
        token.withLock { $0?.wrap(in: nil) }
        resume()
    }

    /// Stands in front of a private token, which must not be open in this process.
    package func wrap(_ wrapped: PrivateSoftHSM) throws {
        try token.withLock { token in
            guard token == nil else {
                throw KeychainError(
                    .invalidInput, "these faults belong to another token",
                    nextStep: "make a TokenFaults for each test keychain")
            }
            token = wrapped
            wrapped.wrap(in: module)
        }
    }

    package func set(_ setting: Setting, to value: Int = 1) { module[setting.rawValue] = value }

    package func value(of setting: Setting) -> Int { module[setting.rawValue] }

    package func count(of counter: Counter) -> Int { module[counter.rawValue] }

    /// Unplugs the token, which ends its sessions and its login.
    public func unplug() {
        set(.absentStatus, to: Self.deviceRemoved)
        module["insertions"] += 1
    }

    /// Plugs the token in again. It comes back in another slot, with other handles.
    public func plugIn() { set(.absentStatus, to: 0) }

    /// Adds `latency` to each signature, decryption and key agreement. Sessions wait side by side.
    public func setLatency(_ latency: Duration) {
        set(.latencyMicroseconds, to: Int(min(max(latency, .zero), .seconds(86_400)) / .microseconds(1)))
    }

    /// Blocks each signature, decryption and key agreement until ``resume()``.
    public func hang() { set(.hangs) }

    /// Lets the calls that ``hang()`` blocked go on.
    public func resume() { set(.hangs, to: 0) }

    /// Locks the PIN after `tries` wrong ones in a row, or never for `nil`, and forgets earlier wrong ones.
    ///
    /// Smart cards warn of the last try. A TPM does not, which `warns: false` imitates.
    public func limitPINTries(to tries: Int?, warns: Bool = true) {
        module[Counter.wrongPINs.rawValue] = 0
        set(.hidesPINFlags, to: warns ? 0 : 1)
        set(.pinLimit, to: tries.map { max($0, 1) } ?? 0)
    }

    /// Refuses new sessions while `count` are open, or never for `nil`.
    public func limitSessions(to count: Int?) { set(.sessionLimit, to: count.map { max($0, 1) } ?? 0) }

    /// How many times a PIN has been sent to the token, right or wrong.
    public var loginCount: Int { count(of: .logins) }

    /// How many wrong PINs the token has seen since the last right one.
    public var wrongPINCount: Int { count(of: .wrongPINs) }

    /// How many sessions are open.
    public var openSessionCount: Int { count(of: .openSessions) }

    /// How many keys and key pairs the token has made.
    public var generatedKeyCount: Int { count(of: .generatedKeys) }

    /// How many signatures, decryptions and key agreements the token has been asked for.
    public var keyUseCount: Int { count(of: .keyUses) }

    /// How many calls are blocked by ``hang()``.
    public var hungCallCount: Int { count(of: .hungCalls) }

    /// How many touches an imitated YubiKey has asked for. Each is given at once.
    public var touchCount: Int { count(of: .touches) }

    /// The management key of an imitated YubiKey, which is the one that real ones leave the factory with.
    public static let yubiKeyManagementKey: Secret = "010203040506070801020304050607080102030405060708"

    /// Turns the token into a YubiKey, whose PIN has 6 to 8 bytes and three tries. That changes its identity, so it
    /// belongs before a keychain is made on it.
    package func imitateYubiKey() {
        set(.yubiKey)
        limitPINTries(to: 3)
    }

    var isYubiKey: Bool { value(of: .yubiKey) != 0 }

    private static let deviceRemoved: Int = 0x32
}
