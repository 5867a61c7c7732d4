import Keyhold

/// The names and values by which the Secret Service finds an item. They are bytes, since Swift's strings are equal
/// where Unicode says so.
struct LookupAttributes: Hashable, Sendable {
    struct Pair: Hashable, Sendable {
        let name: Bytes
        let value: Bytes

        init(name: Bytes, value: Bytes) { (self.name, self.value) = (name, value) }

        init(_ name: String, _ value: String) { self.init(name: Bytes(name.utf8), value: Bytes(value.utf8)) }
    }

    /// In the order of their names, each of which is there once.
    let pairs: [Pair]

    init(_ pairs: [Pair]) {
        self.pairs = Dictionary(pairs.map { ($0.name, $0) }) { $1 }.values
            .sorted { $0.name.lexicographicallyPrecedes($1.name) }
    }

    /// `nil` unless it is a dictionary of strings.
    init?(_ value: BusValue) {
        guard value.unwrapped.signature == "a{ss}" else { return nil }
        self.init(value.parts.map { Pair($0.parts.first?.string ?? "", $0.parts.last?.string ?? "") })
    }

    init?(encoded: Bytes) {
        var (reader, pairs): (ByteReader, [Pair]) = (ByteReader(encoded), [])
        func next() -> Bytes? { reader.integer(UInt32.self).flatMap { reader.bytes($0) } }
        while !reader.isAtEnd {
            guard let name = next(), let value = next() else { return nil }
            pairs.append(Pair(name: name, value: value))
        }
        self.init(pairs)
    }

    var encoded: Bytes {
        pairs.flatMap { [$0.name, $0.value] }.flatMap { Bytes(bigEndian: UInt32(clamping: $0.count)) + $0 }
    }

    var busValue: BusValue {
        func text(_ bytes: Bytes) -> BusValue { .text(String(decoding: bytes, as: UTF8.self)) }
        return .array(of: "{ss}", pairs.map { .entry(text($0.name), text($0.value)) })
    }

    /// What two items share if one replaces the other. GNOME Keyring adds this schema to an item that was given none,
    /// and Python's keyring adds its own name to all that it stores, but never searches by it.
    var identity: LookupAttributes {
        let added = [
            Pair("xdg:schema", "org.freedesktop.Secret.Generic"), Pair("application", "Python keyring library"),
        ]
        return LookupAttributes(pairs.filter { !added.contains($0) })
    }

    /// The value of the first of these names that has one.
    func first(of names: [String]) -> String? {
        names.lazy.compactMap { name in pairs.first { $0.name.elementsEqual(name.utf8) && !$0.value.isEmpty } }.first
            .map { String(decoding: $0.value, as: UTF8.self) }
    }
}
