import Foundation
import TestSupport

/// Some servers have fixed paths or listen on every address, and so run only in namespaces of their own.
package enum Namespaces {
    /// False where this user may not make namespaces. Under CI it is always true, so that the tests fail and never skip.
    package static let shouldBeTried: Bool =
        ProcessInfo.processInfo.environment["CI"] == "true"
        || (try? Program.run(["unshare", "--map-root-user", "--mount", "--net", "--ipc", "--pid", "--fork", "true"]))
            != nil
}
