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
        user.prelude = toolsPrelude
        return user
    }

    /// What every script starts with. Whatever it leaves running is ended with it.
    private static let toolsPrelude = #"""
        unset SSH_AUTH_SOCK "${!GIT_@}"
        export GIT_CONFIG_NOSYSTEM=1
        trap 'kill $(jobs -p) 2>/dev/null || :' EXIT
        trap 'echo "failed: $BASH_COMMAND" >&2' ERR
        awaits() { until grep -qs "$1" "$2"; do kill -0 $! || { cat "$2" >&2; return 1; }; sleep 0.02; done; }
        fails() {
            local wanted=$1 words=$2 status=0; shift 2
            "$@" >fails.out 2>fails.err || status=$?
            [[ $status == "$wanted" && ! -s fails.out ]] && grep -qF -- "$words" fails.err && return
            echo "$* gave $status, not $wanted and '$words': $(cat fails.err fails.out)" >&2; return 1
        }
        # Ed25519 keys live in the store.
        create() { keyhold key create "$1" --type "$2" $([[ $2 != ed25519 ]] || echo --exportable); }
        agent() {
            export SSH_AUTH_SOCK=$PWD/agent.sock; rm -f agent.log
            keyhold ssh agent --socket "$SSH_AUTH_SOCK" "$@" 2>agent.log & awaits listening agent.log
        }

        """#
}

extension Program {
    /// Whether nothing that it printed could steer a terminal.
    var isPlainText: Bool { !(text + errors).unicodeScalars.contains { $0 != "\n" && $0.isUnsafeToShow } }
}
