import Foundation
import Harness
import KeyholdFormats
import Testing

@Suite(.blocking) struct LargeInputTests {
    @Test("An input that does not fit in memory is an error, and one that fits once is enough")
    func underAMemoryLimit() throws {
        let output = try Workspace.withTools().run(
            #"""
            keyhold key create box; create ed ed25519; truncate -s 1G huge; truncate -s 300M large
            keyhold sign --key ed /dev/null -o sig
            limited() (ulimit -v 600000; keyhold "$@")
            for command in 'encrypt --key box' 'decrypt --key box' 'sign --key ed' 'verify --key ed -s sig'; do
                fails 10 'not enough memory' limited $command huge
            done
            fails 10 'not enough memory' limited encrypt --key box < <(cat huge)
            limited encrypt --key box large > sealed; limited decrypt --key box sealed | cmp - large; echo same
            """#)
        #expect(output == "same\n")
    }

    @Test("JSON carries data whole, wherever its pieces are cut") func carriesDataInPieces() throws {
        let user = try Workspace.withTools()
        let key = try user.keychain.createKey(named: "box")
        let text = Data(String(repeating: "a\0\"\\é日😀\u{202E}\u{85}\n", count: 30_000).utf8)
        for (data, isText) in [
            (text, true), (text + [0xE6], false), (Data(repeating: 0x80, count: 200_000), false), (Data(), true),
        ] {
            try user.write(key.publicKey.encrypt(data), to: "sealed")
            let run = try user.transcript("keyhold decrypt --key box sealed --json")
            let report = try #require(JSONSerialization.jsonObject(with: run.output) as? [String: Any])
            #expect(run.isPlainText)
            #expect((report["base64"] as? String).flatMap { Data(base64Encoded: $0) } == data)
            #expect((report["value"] as? String).map { Data($0.utf8) } == (isText ? data : nil))
        }
    }
}
