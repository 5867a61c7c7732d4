import Glibc
import KeyholdFormats

/// The daemon as an SSH agent, for the keys that have been chosen, as far as each client is granted them.
final class DaemonAgent: Sendable {
    let listener: UnixListener
    private let agent: SSHAgent

    init(on listener: UnixListener, keeper: KeychainKeeper) throws {
        let keys = ChosenKeys(keeper)
        self.listener = listener
        agent = try SSHAgent(on: listener, keys: { try keys.current(for: $0) }, onFailure: { keys.report($0, for: $1) })
    }

    /// Serves on a thread of its own, and calls `onFailure` if it cannot go on.
    func start(onFailure: @escaping @Sendable (any Error) -> Void) throws {
        let hasThread = startThread { [agent] in
            do { try agent.run() } catch { onFailure(error) }
        }
        guard hasThread else { throw KeychainError.system("start a thread", errno: EAGAIN) }
    }

    /// The socket is gone on return, since the process may end before the agent's thread does.
    func stop() {
        agent.stop()
        listener.close()
    }
}

private struct ChosenKeys: Sendable {
    private let keeper: KeychainKeeper
    private let choices: WatchedFile<[SSHChoice]>

    init(_ keeper: KeychainKeeper) {
        let configuration = keeper.configuration
        self.keeper = keeper
        choices = WatchedFile(configuration.home.sshKeysPath) {
            do {
                return try SSHChoicesFile(in: configuration.home).read()
            } catch {
                configuration.report("\(error)")
                return []
            }
        }
    }

    /// A keychain that cannot be had serves no keys. That is no failure, so that `ssh` quietly goes on to its other keys.
    func current(for client: Peer) throws -> [AgentKey] {
        // With nothing chosen, nobody is asked to unlock.
        guard !choices.value.isEmpty,
            let keychain = reporting(
                for: client, { try keeper.keychain(for: client, asking: keeper.configuration.person) })
        else { return [] }
        // Read again, since a prompt may have taken minutes.
        let choices = choices.value
        return choices.compactMap { choice in
            // One damaged key must not hide the others.
            guard let key = reporting(for: client, { try choice.namesake(in: keychain) }), choice.covers(key) else {
                return nil
            }
            return AgentKey(key, certificates: choices.certificates(for: key).filter { !$0.hasExpired })
        }
    }

    /// Other users' failures are left out, or they could fill the disk that the reports go to.
    func report(_ failure: any Error, for client: Peer) {
        guard client.isThisUser, let failure = failure as? KeychainError, failure.code != .cancelled else { return }
        keeper.configuration.report("the SSH agent cannot serve \(client.summary): \(failure)")
    }

    private func reporting<Value>(for client: Peer, _ body: () throws -> Value?) -> Value? {
        do {
            return try body()
        } catch {
            report(error, for: client)
            return nil
        }
    }
}
