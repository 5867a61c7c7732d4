internal import CPKCS11
import KeyholdBase
import KeyholdCrypto
import Synchronization

/// Turns the PIN that a person types into the one that a private token has, so that each guess costs a run of scrypt.
///
/// A token with no salt takes the PIN as it is typed, and so does any token that is not private.
final class PINStretcher: Sendable {
    private struct Derivation {
        let salt: Bytes
        let typed: Secret
        let stretched: Secret
    }

    /// 128 MiB.
    private static let cost: UInt8 = 17

    private let file: PINSaltFile?
    /// The last few, newest last, so that reconnecting and proving presence cost nothing, even after a slip.
    private let derivations: Mutex<[Derivation]> = Mutex([])
    private let tookStretchedPIN: Atomic<Bool> = Atomic(false)

    init(for token: TokenInfo) { file = PINSaltFile(of: token) }

    /// Whether the PIN that the token last took was a stretched one, or `nil` if the token is not private.
    var isStretched: Bool? { file == nil ? nil : tookStretchedPIN.load(ordering: .relaxed) }

    /// Has `send` give the token the PIN that `typed` stands for. It returns whether the token checked it.
    ///
    /// A salt is written before the PIN that depends on it, and a SoftHSM that is running goes on checking against the
    /// PIN that it started with. So the typed PIN is tried second, which costs nothing on a token that never locks.
    func present(_ typed: Secret?, send: (Secret?) throws -> Bool) throws -> Bool {
        if let typed, let stretched = try stretchedForm(of: typed) {
            do {
                guard try send(stretched) else { return false }
                tookStretchedPIN.store(true, ordering: .relaxed)
                return true
            } catch let error as KeychainError where error.hasStatus(CKR_PIN_INCORRECT) {}
        }
        guard try send(typed) else { return false }
        tookStretchedPIN.store(false, ordering: .relaxed)
        return true
    }

    /// Gives the token a salt unless it has one. Nothing is written if `newPIN` cannot be stretched.
    func addSalt(for newPIN: Secret) throws {
        guard let file else { throw KeychainError.cannotStretchPIN }
        try Self.requireUsualLength(of: newPIN)
        let salt = try file.read() ?? Randomness.bytes(count: PINSaltFile.saltSize)
        _ = try derive(from: newPIN, salt: salt)
        try file.writeIfLost(salt)
    }

    /// Has `set` give the token a new PIN, which is stretched if the token has a salt.
    func install(_ newPIN: Secret, set: (Secret) throws -> Void) throws {
        let stretched = try stretchedForm(of: newPIN)
        if stretched != nil {
            try Self.requireUsualLength(of: newPIN)
            try file?.sync()
        }
        try set(stretched ?? newPIN)
        tookStretchedPIN.store(stretched != nil, ordering: .relaxed)
    }

    func forgetPINs() { derivations.withLock { $0 = [] } }

    /// SoftHSM sees only the stretched PIN, and so cannot apply its own limits to the typed one.
    static func requireUsualLength(of pin: Secret) throws {
        guard !(4...255).contains(pin.count) else { return }
        throw KeychainError(
            .incorrectPIN, "SoftHSM takes a PIN of 4 to 255 bytes", nextStep: "choose another, and make it long")
    }

    /// The salt is read each time, since another process may have added it.
    private func stretchedForm(of typed: Secret) throws -> Secret? {
        do {
            return try file?.read().map { try derive(from: typed, salt: $0) }
        } catch let error as KeychainError {
            throw error.marked(.pinNotTried)
        }
    }

    private func derive(from typed: Secret, salt: Bytes) throws -> Secret {
        let known = derivations.withLock { all in
            all.firstIndex { $0.salt == salt && $0.typed == typed }.map { all.remove(at: $0) }
        }
        let derivation = try known ?? Derivation(salt: salt, typed: typed, stretched: Self.scrypt(typed, salt: salt))
        derivations.withLock { $0 = $0.suffix(3) + [derivation] }
        return derivation.stretched
    }

    /// The result is in hex, because PKCS#11 has PINs be text.
    private static func scrypt(_ typed: Secret, salt: Bytes) throws -> Secret {
        let key: Secret
        do {
            key = try KeyDerivation.scrypt(typed, salt: salt, cost: cost)
        } catch let error as KeychainError {
            throw error.concerning("stretching the PIN takes 128 MiB of memory, and failed").recoded(
                as: error.code,
                nextStep: "free some memory or raise the limit (`ulimit -v`, `ulimit -d`), then give the same PIN again"
            )
        }
        let digits = Bytes("0123456789abcdef".utf8)
        return Secret(capacity: 2 * key.count) { text in
            key.withUnsafeBytes { bytes in
                for (index, byte) in bytes.enumerated() {
                    (text[2 * index], text[2 * index + 1]) = (digits[Int(byte >> 4)], digits[Int(byte & 15)])
                }
            }
            return 2 * key.count
        }
    }
}

extension KeychainError {
    package static var cannotStretchPIN: KeychainError {
        KeychainError(
            .unsupported,
            "only the PIN of a keychain's private SoftHSM token can be stretched, and this is another token",
            nextStep: "do without stretching; if the token is software, give it a long random PIN")
    }
}
