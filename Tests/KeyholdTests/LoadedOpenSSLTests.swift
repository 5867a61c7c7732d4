import COpenSSL
import KeyholdBase
import Testing

@Suite struct LoadedOpenSSLTests {
    /// `scripts/check/openssl` reads the line that this prints.
    @Test("The libcrypto in use is no older than the headers") func library() throws {
        #expect(OPENSSL_version_major() == UInt32(OPENSSL_VERSION_MAJOR))
        #expect(OPENSSL_version_minor() >= UInt32(OPENSSL_VERSION_MINOR))
        // The text lies in the library's own memory, so its address tells the file, even if a module loads another.
        let version = try #require(OpenSSL_version(OPENSSL_VERSION_STRING))
        let maps = String(decoding: try FileSystem.read("/proc/self/maps", limit: 1 << 26), as: UTF8.self)
        let mapping = try #require(
            maps.split(separator: "\n").first { line in
                let bounds = line.prefix { $0 != " " }.split(separator: "-").compactMap { UInt($0, radix: 16) }
                return (bounds[0]..<bounds[1]).contains(UInt(bitPattern: version))
            })
        print("libcrypto: \(String(cString: version)) \(mapping.drop { $0 != "/" })")
    }
}
