internal import COpenSSL
import KeyholdBase

/// The outline of DER, for the structures that OpenSSL refuses without saying why.
enum DER {
    /// Where the first element claims that its contents lie, which may be past the end. It has less than 4 GiB.
    static func contents(of der: Secret) -> Range<Int>? {
        der.withPointer { start in
            var (cursor, length, tag, tagClass) = (Optional(start), 0, Int32(0), Int32(0))
            // OpenSSL wants a byte after the header, and a secret always ends in a spare zero.
            ASN1_get_object(&cursor, &length, &tag, &tagClass, der.count + 1)
            ERR_clear_error()
            let header = (cursor ?? start) - start
            return (2...6).contains(header) && header <= der.count ? header..<header + length : nil
        }
    }

    static func tag(of der: Secret) -> UInt8 { der.withPointer(\.pointee) }

    /// The elements of a whole sequence of up to five, and otherwise none. A line end may follow it.
    static func members(of der: Secret) -> [Secret] {
        guard tag(of: der) == 0x30, let range = contents(of: der), (0...2).contains(der.count - range.upperBound) else {
            return []
        }
        var (rest, members) = (der.slice(range), [Secret]())
        while members.count < 5, let end = contents(of: rest)?.upperBound, end <= rest.count {
            members.append(rest.slice(0..<end))
            rest = rest.slice(end..<rest.count)
        }
        return rest.isEmpty ? members : []
    }
}
