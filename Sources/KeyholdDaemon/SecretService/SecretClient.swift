import Keyhold

/// One program on the bus. Its calls are answered in order on a thread of its own, so it holds up only itself.
final class SecretClient: Sendable {
    struct Prompt {
        /// The paths that it was asked to unlock.
        let objects: [String]
        /// Set once it is showing.
        var control: CallControl?
    }

    struct Possessions {
        var sessions: Set<Int> = []
        var prompts: [Int: Prompt] = [:]
    }

    let name: String
    let peer: Peer
    let possessions: Monitor<Possessions> = Monitor(Possessions())
    /// Cancelled when the program leaves, which closes any prompt that is showing for it.
    let presence: CallControl = CallControl(timeout: nil)
    /// The latest call first.
    private let queue: Monitor<(calls: [Bus.Incoming], hasThread: Bool)> = Monitor(([], false))

    init(name: String, peer: Peer) { (self.name, self.peer) = (name, peer) }

    /// False if there is no thread to be had.
    func enqueue(_ call: Bus.Incoming, for answer: @escaping @Sendable (Bus.Incoming) -> Void) -> Bool {
        defer { queue.wakeOne() }
        return queue.withLock { queue in
            queue.hasThread = queue.hasThread || startThread { [self] in work(answer) }
            if queue.hasThread { queue.calls.insert(call, at: 0) }
            return queue.hasThread
        }
    }

    func leave() {
        presence.cancel()
        queue.wakeOne()
    }

    private func work(_ answer: (Bus.Incoming) -> Void) {
        CallControl.running(under: presence) {
            while let call = next() { answer(call) }
        }
    }

    private func next() -> Bus.Incoming? {
        queue.wait(upTo: .seconds(1)) { $0.calls.isEmpty && presence.interruption == nil ? nil : () }
        return queue.withLock { queue in
            queue.hasThread = !queue.calls.isEmpty
            return queue.calls.popLast()
        }
    }
}
