/// The number of a field. Numbers are part of the format, and are never reused.
package struct Field: Hashable, Sendable {
    package let number: UInt16

    package init(_ number: UInt16) { self.number = number }

    /// Two bytes of number and four of length.
    package static let headSize: Int = 6

    package func encode(_ value: Bytes) -> Bytes {
        let head = UInt64(number) << 32 | UInt64(UInt32(clamping: value.count))
        var encoded = Bytes()
        encoded.reserveCapacity(Self.headSize + value.count)
        for place in (0..<Self.headSize).reversed() { encoded.append(UInt8(truncatingIfNeeded: head >> (8 * place))) }
        encoded += value
        return encoded
    }

    // Every record
    package static let recordClass: Field = Field(1)
    package static let accessGroup: Field = Field(2)
    package static let synchronizable: Field = Field(3)
    package static let accessibility: Field = Field(4)
    package static let constraints: Field = Field(5)
    package static let label: Field = Field(6)
    package static let created: Field = Field(7)
    package static let modified: Field = Field(8)
    package static let nonce: Field = Field(9)
    package static let valueHash: Field = Field(10)
    package static let deviceRoot: Field = Field(11)
    package static let passwordSalt: Field = Field(12)
    package static let contentType: Field = Field(13)

    // Passwords
    package static let account: Field = Field(20)
    package static let service: Field = Field(21)
    package static let generic: Field = Field(22)
    package static let itemDescription: Field = Field(23)
    package static let comment: Field = Field(24)
    package static let creator: Field = Field(25)
    package static let typeCode: Field = Field(26)
    package static let isInvisible: Field = Field(27)
    package static let isNegative: Field = Field(28)
    package static let server: Field = Field(30)
    package static let securityDomain: Field = Field(31)
    package static let scheme: Field = Field(32)
    package static let authenticationType: Field = Field(33)
    package static let port: Field = Field(34)
    package static let path: Field = Field(35)
    package static let lookupAttributes: Field = Field(36)
    package static let mediaType: Field = Field(37)

    // Certificates
    package static let certificateVersion: Field = Field(40)
    package static let subject: Field = Field(41)
    package static let issuer: Field = Field(42)
    package static let serialNumber: Field = Field(43)
    package static let subjectKeyID: Field = Field(44)
    package static let publicKeyHash: Field = Field(45)

    // Keys
    package static let keyFamily: Field = Field(50)
    package static let keyBits: Field = Field(51)
    package static let applicationLabel: Field = Field(52)
    package static let tag: Field = Field(53)
    package static let name: Field = Field(54)
    package static let version: Field = Field(55)
    package static let isRetired: Field = Field(56)
    package static let publicKey: Field = Field(57)
    package static let keyUses: Field = Field(58)
    package static let isOnToken: Field = Field(60)
    package static let objectID: Field = Field(61)
    package static let owner: Field = Field(62)
    package static let tokenPresence: Field = Field(63)
    package static let tokenAbilities: Field = Field(64)
    package static let isImported: Field = Field(65)
    package static let madeAt: Field = Field(66)
    package static let highestVersion: Field = Field(90)
    package static let firstVersionNonce: Field = Field(91)
    package static let isWrapped: Field = Field(190)
    package static let wrappingKeyID: Field = Field(191)
    /// Only in the block that stands for a wrapped key which no store lists.
    package static let wrappedValue: Field = Field(192)

    // Intents, which also hold the fields of their key
    package static let intentKind: Field = Field(100)
    package static let intentValue: Field = Field(101)
    package static let replacedKey: Field = Field(102)
    package static let intentProof: Field = Field(103)

    // Unlock slots
    package static let slotKind: Field = Field(110)
    package static let slotID: Field = Field(111)
    package static let salt: Field = Field(112)
    package static let epoch: Field = Field(113)
    package static let unlockKeyID: Field = Field(114)
    package static let scryptCost: Field = Field(115)
    package static let wrappedRoot: Field = Field(116)
    package static let wrappedDeviceRoot: Field = Field(117)

    // The record digest
    package static let accumulator: Field = Field(120)
    package static let recordCount: Field = Field(121)
    package static let writeCount: Field = Field(122)
    package static let slotsHash: Field = Field(123)
}
