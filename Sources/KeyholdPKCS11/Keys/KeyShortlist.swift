internal import CPKCS11
import KeyholdBase
import Synchronization

/// What one search of a token found, so that the unlock key and the key that is used next need not have one each.
///
/// Which key that will be is known only once the store is unlocked. So the search is for every private object, and
/// their IDs are read only as far as the one that is wanted. It only suggests: whoever finds nothing here searches.
final class KeyShortlist: Sendable {
    private struct Name: Hashable {
        let objectClass: CK_OBJECT_CLASS
        let id: Bytes
    }

    private struct Progress {
        /// `nil` before the search.
        var unread: [CK_OBJECT_HANDLE]?
        var read: [Name: CK_OBJECT_HANDLE] = [:]
    }

    /// Keyhold's own IDs are much shorter.
    private static let longestID: Int = 64

    private let progress: Mutex<Progress> = Mutex(Progress())

    /// An object that has this class and ID now, if the search met one.
    func object(_ objectClass: CK_OBJECT_CLASS, withID id: Bytes, on session: TokenSession) throws -> CK_OBJECT_HANDLE?
    {
        let wanted = Name(objectClass: objectClass, id: id)
        if progress.withLock({ $0.unread == nil }) {
            let found = try session.search(Template().with(CKA_PRIVATE, true))
            progress.withLock { $0.unread = found }
        }
        // A handle lapses with a logout, and may then come to mean another object.
        if let object = progress.withLock({ $0.read[wanted] }) {
            return Self.name(of: object, on: session) == wanted ? object : nil
        }
        while let object = progress.withLock({ $0.unread?.popLast() }) {
            guard let name = Self.name(of: object, on: session) else { continue }
            progress.withLock { $0.read[name] = object }
            if name == wanted { return object }
        }
        return nil
    }

    /// In one call, since the token reads the object's file for each.
    private static func name(of object: CK_OBJECT_HANDLE, on session: TokenSession) -> Name? {
        var objectClass = CK_OBJECT_CLASS()
        var id = Bytes(repeating: 0, count: longestID)
        let length = try? withUnsafeMutableBytes(of: &objectClass) { objectClass in
            try id.withUnsafeMutableBytes { id in
                var attributes = [(CKA_CLASS, objectClass), (CKA_ID, id)].map {
                    CK_ATTRIBUTE(type: $0, pValue: $1.baseAddress, ulValueLen: CK_ULONG($1.count))
                }
                try session.call("C_GetAttributeValue") {
                    $0.pointee.C_GetAttributeValue?(session.handle, object, &attributes, 2)
                }
                return Int(clamping: attributes[1].ulValueLen)
            }
        }
        return length.map { Name(objectClass: objectClass, id: Bytes(id.prefix($0))) }
    }
}
