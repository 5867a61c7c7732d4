import Foundation
import KeyholdBase
import TestSupport
import Testing

@Suite struct MainJobTests {
    @Test("From nothing but a PIN to a signature that OpenSSL accepts") func signsFromNothing() throws {
        let directory = try TemporaryDirectory()
        defer { directory.remove() }
        let script = """
            set -e; echo release > file
            "$0" init; "$0" key create release; "$0" sign --key release file -o file.sig
            "$0" key public release > key.pem
            openssl dgst -sha256 -verify key.pem -signature file.sig file
            """
        let environment = ["KEYHOLD_HOME": "\(directory.path)/home", "KEYHOLD_PIN": "123456"]
        let run = try Program.run(
            ["sh", "-c", script, Program.keyhold], environment: environment, directory: directory.path)
        #expect(run.text == "Verified OK\n")
    }
}
