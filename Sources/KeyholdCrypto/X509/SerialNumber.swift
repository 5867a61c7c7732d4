internal import COpenSSL
import KeyholdBase

/// Serial numbers, which are kept as the contents of their DER integers.
package enum SerialNumber {
    /// RFC 5280 allows 20 bytes, which some authorities have overstepped.
    package static let sizeLimit: Int = 64

    /// Reads hex as other programs print it, with or without colons, `0x` or `serial=`.
    package static func parse(_ text: String) -> Bytes? {
        guard text.utf8.count <= 4 * sizeLimit else { return nil }
        let digits = Bytes(text.trimmed.lowercased().trimmingPrefix("serial=").trimmingPrefix("0x").utf8)
            .filter { $0 != UInt8(ascii: ":") }
        let even = Bytes(repeating: UInt8(ascii: "0"), count: digits.count % 2) + digits
        guard !digits.isEmpty, let serial = Bytes(hex: even).map(contents(of:)), isValid(serial) else { return nil }
        return serial
    }

    /// Whether DER allows these contents, which it does only in their shortest form.
    package static func isValid(_ contents: Bytes) -> Bool {
        guard contents.count > 1 else { return !contents.isEmpty }
        return contents.count <= sizeLimit && contents[0] != (contents[1] < 0x80 ? 0 : 0xFF)
    }

    static func contents(of unsigned: Bytes) -> Bytes {
        let significant = Bytes(unsigned.drop { $0 == 0 })
        return (significant.first ?? 0x80) < 0x80 ? significant : [0] + significant
    }

    /// Runs `i2d_ASN1_INTEGER`, and drops the tag and the length.
    static func contents(encodedBy encode: (UnsafeMutablePointer<UnsafeMutablePointer<UInt8>?>) -> Int32) throws
        -> Bytes
    {
        let integer = Bytes(copying: try OpenSSL.encoded(by: encode))
        return Bytes(integer.dropFirst(integer[1] < 0x80 ? 2 : 2 + Int(integer[1] & 0x7F)))
    }
}
