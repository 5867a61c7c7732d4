/// What a record is. The numbers are part of the store's format.
package enum RecordClass: UInt8, CaseIterable, Sendable {
    case genericPassword = 1
    case internetPassword = 2
    case certificate = 3
    case privateKey = 4
    case publicKey = 5
    case secretKey = 6
    /// The token key whose signature proves that a person is there.
    case presenceKey = 7
    /// The key that was generated over a deleted one in a PIV slot, which marks that slot as free.
    case pivFiller = 8
    /// One file of a private SoftHSM token, in a backup that carries the token.
    case tokenFile = 9
    /// A note that the store has held keys under this wrapping key. It makes the doctor of version 1.0.0 refuse the
    /// store, where it would call those keys lost and advise deleting them.
    case wrappingNote = 10
}

extension Fields {
    package var recordClass: RecordClass? {
        get { self[.recordClass].flatMap { $0.count == 1 ? RecordClass(rawValue: $0[0]) : nil } }
        set { self[.recordClass] = newValue.map { [$0.rawValue] } }
    }
}
