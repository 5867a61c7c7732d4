/// Numbered values: the encoding of everything in a store. Numbers that this version does not know are kept.
///
/// They stay encoded. A record has few, so walking them costs less than taking them apart.
package struct Fields: Hashable, Sendable {
    /// Where one field lies in the encoding.
    private struct Entry {
        let field: Field
        let value: Range<Int>

        var whole: Range<Int> { value.lowerBound - Field.headSize..<value.upperBound }
    }

    package private(set) var encoded: Bytes = []

    package init() {}

    package init(_ values: KeyValuePairs<Field, Bytes>) {
        for (field, value) in values { self[field] = value }
    }

    /// `nil` unless `encoded` is whole, with its fields in rising order.
    package init?(encoded: Bytes) {
        self.encoded = encoded
        var (previous, end): (UInt16, Int) = (0, 0)
        while end < encoded.count {
            guard let entry = entry(at: end), entry.field.number > previous else { return nil }
            (previous, end) = (entry.field.number, entry.value.upperBound)
        }
    }

    package var isEmpty: Bool { encoded.isEmpty }

    /// The fields that are present, in rising order.
    package var all: [(field: Field, value: Bytes)] { entries.map { ($0.field, Bytes(encoded[$0.value])) } }

    package subscript(field: Field) -> Bytes? {
        get { slice(field).map { Bytes($0) } }
        set {
            let next = firstEntry(from: field)
            let start = next?.whole.lowerBound ?? encoded.count
            let end = next?.field == field ? next?.whole.upperBound ?? start : start
            encoded.replaceSubrange(start..<end, with: newValue.map(field.encode) ?? [])
        }
    }

    package subscript(text field: Field) -> String? {
        get { slice(field).map { String(decoding: $0, as: UTF8.self) } }
        set { self[field] = newValue.map { Bytes($0.utf8) } }
    }

    /// Big-endian with no leading zeros, so that zero is empty and equals an absent field.
    package subscript(number field: Field) -> UInt64? {
        get { slice(field)?.reduce(0) { $0 << 8 | UInt64($1) } }
        set { self[field] = newValue.map { Bytes(Bytes(bigEndian: $0).drop { $0 == 0 }) } }
    }

    package subscript(integer field: Field) -> Int? {
        get { self[number: field].map(Int.init(truncatingIfNeeded:)) }
        set { self[number: field] = newValue.map(UInt64.init(truncatingIfNeeded:)) }
    }

    package subscript(flag field: Field) -> Bool {
        get { slice(field)?.isEmpty == false }
        set { self[number: field] = newValue ? 1 : 0 }
    }

    /// Whether every one of `conditions` holds. An absent field counts as empty.
    package func satisfies(_ conditions: Fields) -> Bool {
        conditions.entries.allSatisfy { slice($0.field) ?? [] == conditions.encoded[$0.value] }
    }

    package func overlaid(with other: Fields) -> Fields {
        other.entries.reduce(into: self) { $0[$1.field] = Bytes(other.encoded[$1.value]) }
    }

    package func removing(_ fields: [Field]) -> Fields { filter { !fields.contains($0.field) } }

    package func keeping(_ fields: [Field]) -> Fields { filter { fields.contains($0.field) } }

    package var removingEmptyValues: Fields { filter { !$0.value.isEmpty } }

    private func filter(_ isKept: (Entry) -> Bool) -> Fields {
        entries.reduce(into: Fields()) { if isKept($1) { $0.encoded += encoded[$1.whole] } }
    }

    private var entries: [Entry] {
        var entries: [Entry] = []
        while let next = entry(at: entries.last?.value.upperBound ?? 0) { entries.append(next) }
        return entries
    }

    private func slice(_ field: Field) -> ArraySlice<UInt8>? {
        firstEntry(from: field).flatMap { $0.field == field ? encoded[$0.value] : nil }
    }

    /// The entry of `field`, or else the one before which it belongs.
    private func firstEntry(from field: Field) -> Entry? {
        var next = entry(at: 0)
        while let passed = next, passed.field.number < field.number { next = entry(at: passed.value.upperBound) }
        return next
    }

    private func entry(at offset: Int) -> Entry? {
        let start = offset + Field.headSize
        guard start <= encoded.count else { return nil }
        let head = (offset..<start).reduce(0) { $0 << 8 | UInt64(encoded[$1]) }
        guard let length = Int(exactly: head & 0xFFFF_FFFF), length <= encoded.count - start else { return nil }
        return Entry(field: Field(UInt16(truncatingIfNeeded: head >> 32)), value: start..<start + length)
    }
}
