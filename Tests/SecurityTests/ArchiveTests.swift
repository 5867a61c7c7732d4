import Foundation
import KeyholdSecurity
import TestSupport
import Testing

@Suite struct ArchiveTests {
    @Test("SecPKCS12Import gives every identity, and drops no secret key") func severalEntries() throws {
        func keystore(_ last: String) throws -> CFData {
            let script = """
                add() { keytool "$@" -keystore store -storepass quince; }
                add -genkeypair -alias a -dname CN=a -keyalg EC; add \(last) -alias b; cat store
                """
            return try Program.run(["sh", "-ec", script]).output as CFData
        }
        let options = [kSecImportExportPassphrase: "quince"] as CFDictionary
        var items: CFArray?
        try check(SecPKCS12Import(keystore("-genkeypair -dname CN=b -keyalg Ed25519"), options, &items))
        let entries = try #require(items as? [[String: Any]])
        #expect(entries.map { $0[kSecImportItemLabel as String] as? String } == ["a", "b"])
        #expect(entries.map { ($0[kSecImportItemCertChain as String] as? [SecCertificate])?.count } == [1, 1])
        #expect(try SecPKCS12Import(keystore("-genseckey -keyalg AES -keysize 128"), options, &items) == errSecDecode)
    }
}
