import Foundation
import KeyholdFormats
import KeyholdTesting
import TestSupport
import Testing

/// A directory and a keychain, where scripts find `keyhold` and none of the user's SSH or git settings.
struct Desk {
    static let keyTypes = ["p256", "p384", "p521", "rsa2048", "ed25519"]
    /// Quotes, a newline, an escape code, a direction mark and letters beyond ASCII.
    static let awkward = "Zoë \"日本\" 'x'\n\u{1B}[31m\u{202E}$(id)"

    private let directory: TemporaryDirectory
    private let test: TestKeychain

    var path: String { directory.path }
    var keychain: Keychain { test.keychain }

    init() throws {
        directory = try TemporaryDirectory()
        test = try TestKeychain()
    }

    /// What every script starts with. Whatever it leaves running is ended with it.
    private static let prelude = #"""
        set -euo pipefail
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

    /// Runs a bash script that must succeed, with `arguments` as `$1` and so on.
    @discardableResult func run(_ script: String, _ arguments: String..., at place: SourceLocation = #_sourceLocation)
        throws -> Program
    {
        let environment = [
            "PATH": "\(FileSystem.parent(of: Program.keyhold)):/usr/bin:/bin:/usr/sbin:/sbin", "HOME": path,
            "XDG_CONFIG_HOME": "\(path)/.config", "LC_ALL": "C.UTF-8",
        ]
        let program = try Program(
            ["timeout", "120", "bash", "-c", Self.prelude + script, "bash"] + arguments,
            environment: test.environment.merging(environment) { $1 }, directory: path)
        try #require(program.status == 0, "\(program.errors)", sourceLocation: place)
        return program
    }

    func write(_ text: String, to name: String) throws {
        try FileSystem.replace("\(path)/\(name)", with: Data(text.utf8))
    }
}

extension Program {
    /// Whether nothing that it printed could steer a terminal.
    var isPlainText: Bool { !(text + errors).unicodeScalars.contains { $0 != "\n" && $0.isUnsafeToShow } }
}

func expectError(
    _ code: KeychainError.Code, saying words: String = "", at place: SourceLocation = #_sourceLocation,
    _ body: () throws -> Any
) {
    let error = #expect(throws: KeychainError.self, sourceLocation: place) { _ = try body() }
    #expect(
        error?.code == code && (words.isEmpty || error?.description.contains(words) == true),
        "\(error?.description ?? "")", sourceLocation: place)
}
