import Foundation
import Keyhold
import KeyholdTesting
import TestSupport

// The token as another program sees it.
extension TestKeychain {
    @discardableResult func pkcs11Tool(_ arguments: String) throws -> String {
        let module = ProcessInfo.processInfo.environment["KEYHOLD_SOFTHSM_MODULE"] ?? "/usr/lib/softhsm/libsofthsm2.so"
        let login = ["pkcs11-tool", "--module", module, "--login", "--pin", "env:KEYHOLD_PIN"]
        return try Program.run(login + arguments.split(separator: " ").map(String.init), environment: environment).text
    }

    func privateKeyCountOnToken() throws -> Int {
        try pkcs11Tool("--list-objects --type privkey").ranges(of: "Private Key Object").count
    }

    /// Closes the keychain and opens it as a later run of the program would.
    func restart() throws -> Keychain {
        keychain.close()
        return try reopen()
    }
}
