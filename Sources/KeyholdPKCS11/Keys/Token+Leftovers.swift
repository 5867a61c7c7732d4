internal import CPKCS11
import KeyholdBase

extension Token {
    /// How many public keys have no private key under their ID.
    package func lonePublicKeyCount() throws -> Int {
        try withSession { session, _ in
            func ids(of objectClass: CK_OBJECT_CLASS) throws -> [Bytes?] {
                try session.findPrivate(Template().with(CKA_CLASS, number: objectClass)).map {
                    try session.bytes(CKA_ID, of: $0)
                }
            }
            let paired = Set(try ids(of: CKO_PRIVATE_KEY))
            return try ids(of: CKO_PUBLIC_KEY).count { !paired.contains($0) }
        }
    }
}
