import Glibc
import KeyholdBase
import KeyholdPKCS11
import Synchronization

/// An initialized, empty token on a real module, in a temporary directory. It stops when the last reference goes.
package final class RealToken: Sendable {
    package enum Kind: String, CaseIterable, Sendable {
        case softHSM
        case tpm
        case nss
        /// SoftHSM behind `p11-kit server`, which stands for a network HSM.
        case p11Kit
    }

    package let kind: Kind
    package let uri: String
    package let pin: String = "plum-orchard-41"
    /// What a child process needs in its environment to reach the token.
    package let environment: [String: String]
    package let directory: TemporaryDirectory
    let servers: Mutex<[BackgroundServer]>

    private static let sharedTokens: Mutex<[Kind: RealToken]> = Mutex([:])
    private static let loading: Mutex<Void> = Mutex(())

    /// A token of its own, for child processes.
    package init(_ kind: Kind) throws {
        self.kind = kind
        directory = try TemporaryDirectory()
        let setup =
            switch kind {
            case .softHSM: try TokenSetup.softHSM(in: directory.path, pin: pin)
            case .tpm: try TokenSetup.tpm(in: directory.path, pin: pin)
            case .nss: try TokenSetup.nss(in: directory.path, pin: pin)
            case .p11Kit: try TokenSetup.p11Kit(in: directory.path, pin: pin)
            }
        uri = setup.uri.description
        environment = setup.environment
        servers = Mutex(setup.servers)
    }

    deinit { stop() }

    /// The token of this kind that tests use within this process. A module is configured once in a process, so they
    /// all share it, and none may change its PIN or stop it. Three wrong PINs lock the TPM.
    package static func shared(_ kind: Kind) throws -> RealToken {
        try sharedTokens.withLock { tokens in
            if let token = tokens[kind] { return token }
            let token = try RealToken(kind)
            try token.loadInThisProcess()
            if tokens.isEmpty { atexit { RealToken.stopSharedTokens() } }
            tokens[kind] = token
            return token
        }
    }

    /// A `p11-kit server` for one test within this process to kill and restart.
    package static func restartable() throws -> RealToken {
        let token = try RealToken(.p11Kit)
        try token.loadInThisProcess()
        return token
    }

    /// Kills the servers, as a power cut would.
    package func killServer() { servers.withLock { $0 = [] } }

    /// Starts `p11-kit server` again, killing it first if it runs.
    package func restartServer() throws {
        guard kind == .p11Kit else { throw SetupFailure("only p11-kit's server can be restarted") }
        killServer()
        let server = try TokenSetup.startP11KitServer(in: directory.path)
        servers.withLock { $0 = [server] }
    }

    private func loadInThisProcess() throws {
        try Self.loading.withLock { _ in
            // The remote token's variable is read once, as its own copy of the client module loads.
            ModuleEnvironment.set(environment)
            let address = try TokenURI(uri)
            _ = try TokenSearch.only(address, among: TokenSearch(.uri(address)).tokens)
        }
    }

    private func stop() {
        killServer()
        directory.remove()
    }

    private static func stopSharedTokens() {
        for token in sharedTokens.withLock({ $0 }).values { token.stop() }
    }
}
