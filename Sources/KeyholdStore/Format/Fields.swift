import KeyholdBase

/// Numbered values: the encoding of everything in a store. Numbers that this version does not know are kept.
package struct Fields: Hashable, Sendable {
    package private(set) var values: [Field: Bytes]

    package init(_ values: [Field: Bytes] = [:]) { self.values = values }

    /// `nil` unless `encoded` is whole, with its fields in rising order.
    package init?(encoded: Bytes) {
        var reader = ByteReader(encoded)
        var previous: UInt16 = 0
        values = [:]
        while !reader.isAtEnd {
            guard let number = reader.integer(UInt16.self), number > previous, let length = reader.integer(UInt32.self),
                let value = reader.bytes(length)
            else { return nil }
            values[Field(number)] = value
            previous = number
        }
    }

    package var encoded: Bytes {
        var result = Bytes()
        for (field, value) in values.sorted(by: { $0.key.number < $1.key.number }) { result += field.encode(value) }
        return result
    }

    package subscript(field: Field) -> Bytes? {
        get { values[field] }
        set { values[field] = newValue }
    }

    package subscript(text field: Field) -> String? {
        get { values[field].map { String(decoding: $0, as: UTF8.self) } }
        set { values[field] = newValue.map { Bytes($0.utf8) } }
    }

    /// Big-endian with no leading zeros, so that zero is empty and equals an absent field.
    package subscript(number field: Field) -> UInt64? {
        get { values[field].map { $0.reduce(0) { $0 << 8 | UInt64($1) } } }
        set { values[field] = newValue.map { Bytes(Bytes(bigEndian: $0).drop { $0 == 0 }) } }
    }

    package subscript(integer field: Field) -> Int? {
        get { self[number: field].map(Int.init(truncatingIfNeeded:)) }
        set { self[number: field] = newValue.map(UInt64.init(truncatingIfNeeded:)) }
    }

    package subscript(flag field: Field) -> Bool {
        get { values[field]?.isEmpty == false }
        set { self[number: field] = newValue ? 1 : 0 }
    }

    /// Whether every one of `conditions` holds. An absent field counts as empty.
    package func satisfies(_ conditions: Fields) -> Bool {
        conditions.values.allSatisfy { values[$0.key] ?? [] == $0.value }
    }

    package func overlaid(with other: Fields) -> Fields { Fields(values.merging(other.values) { $1 }) }

    package func removing(_ fields: [Field]) -> Fields { Fields(values.filter { !fields.contains($0.key) }) }

    package func keeping(_ fields: [Field]) -> Fields { Fields(values.filter { fields.contains($0.key) }) }
}
