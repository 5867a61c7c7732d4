import Foundation
import Harness
import KeyholdFormats
import KeyholdTesting
import TestSupport
import Testing

let keyTypes = ["p256", "p384", "p521", "rsa2048", "ed25519"]
/// Quotes, a newline, an escape code, a direction mark and letters beyond ASCII.
let awkwardName = "Zoë \"日本\" 'x'\n\u{1B}[31m\u{202E}$(id)"

extension Workspace {
    /// A keychain for scripts that run other tools, which find none of the user's SSH or git settings.
    static func withTools() throws -> Workspace {
        var user = try Workspace(sharing: TestKeychain())
        let settings = ["HOME": user.path, "XDG_CONFIG_HOME": user.path(".config"), "LC_ALL": "C.UTF-8"]
        user.environment.merge(settings) { $1 }
        user.launcher = ["timeout", "120"]
        user.prelude = ShellTools.prelude
        return user
    }
}

extension Program {
    /// Whether nothing that it printed could steer a terminal.
    var isPlainText: Bool { !(text + errors).unicodeScalars.contains { $0 != "\n" && $0.isUnsafeToShow } }
}
