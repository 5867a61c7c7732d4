import FoundationEssentials
import Glibc
import KeyholdBase

/// Encodes the few structures that OpenSSL cannot prepare for a key that is not its own.
enum DERWriter {
    static func element(_ tag: UInt8, _ contents: Bytes) -> Bytes {
        guard contents.count >= 0x80 else { return [tag, UInt8(contents.count)] + contents }
        let length = Bytes(Bytes(bigEndian: contents.count).drop { $0 == 0 })
        return [tag, 0x80 | UInt8(length.count)] + length + contents
    }

    static func sequence(_ members: [Bytes]) -> Bytes { element(0x30, members.flatMap { $0 }) }

    static func integer(_ number: Int) -> Bytes { element(0x02, SerialNumber.contents(of: Bytes(bigEndian: number))) }

    /// RFC 5280 §4.1.2.5: the year has two digits from 1950 to 2049, and otherwise four.
    static func time(_ date: Date) -> Bytes {
        var seconds = Int(min(max(date.timeIntervalSince1970, -62_135_596_800), 253_402_300_799))
        var parts = tm()
        gmtime_r(&seconds, &parts)
        let year = parts.tm_year + 1900
        let isShort = (1950...2049).contains(year)
        let pairs = [
            year / 100, year % 100, parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
        ]
        let digits = pairs.dropFirst(isShort ? 1 : 0).map { "\($0 / 10)\($0 % 10)" }.joined()
        return element(isShort ? 0x17 : 0x18, Bytes("\(digits)Z".utf8))
    }

    /// An extension that is not critical, whose identifier is 2.5.29 and then `arc`.
    static func standardExtension(_ arc: UInt8, _ value: Bytes) -> Bytes {
        sequence([element(0x06, [0x55, 0x1D, arc]), element(0x04, value)])
    }
}
