internal import CPKCS11
import KeyholdBase

/// A token's objects by their IDs, kept for one job that goes through many keys.
///
/// Where each search reads every object, such a job would otherwise take time in the square of their number.
package final class ObjectDirectory {
    private static let inUse: ThreadLocal<ObjectDirectory> = ThreadLocal()
    /// A listing costs several searches, so a job on a few keys makes none.
    private static let searchesBeforeListing: Int = 12

    private var searches: Int = 0
    private var lists: [(kind: Template, objects: [Bytes?: [CK_OBJECT_HANDLE]])] = []
    private var destroyed: Set<CK_OBJECT_HANDLE> = []
    /// The start of the module that those handles are from. The next one numbers its objects from the beginning.
    private var generation: Int?

    static var current: ObjectDirectory? { inUse.value }

    /// Lets the searches that `job` makes on this thread share one directory.
    package static func kept<Result>(during job: () throws -> Result) rethrows -> Result {
        try inUse.holding(current ?? ObjectDirectory(), job)
    }

    func noteDestruction(of object: CK_OBJECT_HANDLE) { destroyed.insert(object) }

    /// `nil` if the token itself must be searched.
    func objects(matching template: Template, on session: TokenSession) throws -> [CK_OBJECT_HANDLE]? {
        searches += 1
        if exchange(&generation, with: session.token.generation) != session.token.generation {
            (lists, destroyed) = ([], [])
        }
        guard session.token.profile.searchReadsEveryObject, searches > Self.searchesBeforeListing,
            try session.isLoggedIn()
        else { return nil }
        let list = try list(of: template.removing(CKA_ID), on: session)
        guard let id = template[CKA_ID] else { return list.isEmpty ? [] : nil }
        guard let listed = list[id] else { return nil }
        // A handle lapses with a logout, and may then come to mean another object.
        let present = listed.filter { object in
            [CKA_ID, CKA_CLASS].allSatisfy { (try? session.bytes($0, of: object)) == template[$0] }
        }
        return listed.allSatisfy { present.contains($0) || destroyed.contains($0) } ? present : nil
    }

    private func list(of kind: Template, on session: TokenSession) throws -> [Bytes?: [CK_OBJECT_HANDLE]] {
        if let known = lists.first(where: { $0.kind == kind }) { return known.objects }
        // An object that another process has just destroyed has no ID.
        let objects = Dictionary(grouping: try session.search(kind)) { try? session.bytes(CKA_ID, of: $0) }
        lists.append((kind, objects))
        return objects
    }
}
