internal import CPKCS11
import KeyholdBase
import KeyholdCrypto
import Synchronization

/// A private key as its token has wrapped it.
package struct WrappedForm: Sendable {
    let wrappingKeyID: Bytes
    let bytes: Secret

    package init(wrappingKeyID: Bytes, bytes: Secret) {
        self.wrappingKeyID = wrappingKeyID
        self.bytes = bytes
    }
}

/// The keys that one session has unwrapped and used last.
///
/// Such an object goes when its session does, and so does this list. So no handle outlives its key, and since a
/// session serves one caller at a time, no key is destroyed while it is in use.
final class UnwrappedKeys {
    static let limit: Int = 32

    private unowned let session: TokenSession
    /// The one that was used last is last.
    private var keys: [(publicKey: KeyMaterial, handle: CK_OBJECT_HANDLE)] = []
    /// Kept, since a search reads every object on some tokens.
    private var wrappingKeys: [Bytes: CK_OBJECT_HANDLE] = [:]
    private var loginNumber: Int = 0

    init(of session: TokenSession) { self.session = session }

    /// Runs `work` with the key's handle, or gives `nil` if the token lacks its wrapping key.
    func using<Result>(_ key: TokenKey, from form: WrappedForm, _ work: (CK_OBJECT_HANDLE) throws -> Result?) throws
        -> Result?
    {
        // A logout destroys the objects, and their handles may then be given to others.
        let currentLogin = key.token.repeatedLogins.load(ordering: .sequentiallyConsistent)
        if exchange(&loginNumber, with: currentLogin) != currentLogin { (keys, wrappingKeys) = ([], [:]) }
        if let index = keys.lastIndex(where: { $0.publicKey == key.publicKey }) {
            let handle = keys[index].handle
            if index != keys.count - 1 { keys.append(keys.remove(at: index)) }
            do {
                return try work(handle)
            } catch let error as KeychainError where error.isAboutHandle {
                keys.removeLast()
            }
        }
        if keys.count >= Self.limit { session.discard(keys.removeFirst().handle) }
        guard let handle = try unwrap(form, as: key) else { return nil }
        keys.append((key.publicKey, handle))
        return try work(handle)
    }

    private func unwrap(_ form: WrappedForm, as key: TokenKey) throws -> CK_OBJECT_HANDLE? {
        let template = try Template.unwrapped(key.publicKey.type)
            .adding(.unwrappingTerms(demandingPIN: key.presence.needsPIN))
        if let known = wrappingKeys[form.wrappingKeyID] {
            do {
                return try session.unwrap(form.bytes, under: known, as: template)
            } catch let error as KeychainError where error.isRefusal {
                // The handle may have lapsed, which tokens report in many ways.
            }
        }
        wrappingKeys[form.wrappingKeyID] = try session.wrappingKey(withID: form.wrappingKeyID)
        return try wrappingKeys[form.wrappingKeyID].map { try session.unwrap(form.bytes, under: $0, as: template) }
    }
}
