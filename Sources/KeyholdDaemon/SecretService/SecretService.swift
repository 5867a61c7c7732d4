import Glibc
import Keyhold
import Synchronization

/// The daemon as the freedesktop Secret Service: one collection, which is one access group.
package final class SecretService: Sendable {
    package static let accessGroup: String = "secret-service"

    let address: BusAddress
    let bus: Bus
    let keeper: KeychainKeeper
    private let index: KeyringIndex = KeyringIndex()
    private let creationTurn: InterruptibleLock = InterruptibleLock()
    private let lastNumber: Atomic<Int> = Atomic(0)
    private let wasLocked: Mutex<Bool?> = Mutex(nil)
    private let isOver: Atomic<Bool> = Atomic(false)

    var isServing: Bool { !isOver.load(ordering: .acquiring) }

    /// Takes the bus name if it is free, and serves until ``stop()`` is called or the bus ends.
    init(at address: BusAddress, keeper: KeychainKeeper) throws {
        (self.address, self.keeper, bus) = (address, keeper, try Bus(at: address))
        do {
            try takeName()
        } catch let error as BusError {
            throw KeychainError(
                .daemonUnavailable, "the session bus refuses the Secret Service: \(error.message.printable)",
                nextStep: "check that the bus of DBUS_SESSION_BUS_ADDRESS runs, and is your own")
        }
        guard startThread({ [self] in serve() }) else { throw KeychainError.system("start a thread", errno: EAGAIN) }
    }

    func stop() {
        isOver.store(true, ordering: .releasing)
        bus.hangUp()
    }

    /// A number that no session or prompt has had.
    func newNumber() -> Int { lastNumber.add(1, ordering: .relaxed).newValue }

    /// Whether the keychain is locked. Clients keep a copy of that, so they are told when it has changed.
    @discardableResult func noticeLock() -> Bool {
        let isLocked = !keeper.status.isUnlocked
        if isLocked { index.forget() }
        wasLocked.withLock { wasLocked in
            guard exchange(&wasLocked, with: isLocked) == !isLocked else { return }
            let change: [BusValue] = [
                .text(SecretObject.collection.interface), .properties([("Locked", .bool(isLocked))]),
                .array(of: "s", []),
            ]
            for path in SecretObject.collectionPaths { bus.signal(path, Bus.properties, "PropertiesChanged", change) }
            bus.signal(
                SecretObject.root, SecretObject.service.interface, "CollectionChanged",
                [.path(SecretObject.collection.path)])
        }
        return isLocked
    }

    /// Throws if the keychain is locked, unless the request `mayUnlock` it and the user does.
    func withKeyring<Result>(
        for peer: Peer, mayUnlock: Bool = false, isChange: Bool = false, _ body: (Keyring) throws -> Result
    ) throws -> Result {
        guard mayUnlock || !noticeLock() else { throw KeychainError.daemonLocked }
        let keychain = try keeper.keychain(for: peer, asking: keeper.configuration.person)
        if mayUnlock { noticeLock() }
        let keyring = Keyring(
            keychain: try keychain.confined(to: [Self.accessGroup]), index: index, creationTurn: creationTurn)
        let requests = keeper.requests
        do {
            return try requests.run(isChange: isChange) { try body(keyring) }
        } catch let error as KeychainError {
            throw requests.explanation(of: error.code.name, isChange: isChange) ?? error
        }
    }

    private func takeName() throws {
        try bus.askDriver("AddMatch", .text("type='signal',sender='\(Bus.driver)',member='NameOwnerChanged',arg2=''"))
        // It neither replaces an owner nor waits behind one, since programs would find their secrets gone.
        let (doNotQueue, isPrimaryOwner): (UInt32, UInt64) = (4, 1)
        let outcome = try bus.askDriver("RequestName", .text(SecretObject.busName), .uint32(doNotQueue))
        guard outcome?.number != isPrimaryOwner else { return }
        let owner = (try? bus.peer(named: SecretObject.busName).summary) ?? "another program"
        throw KeychainError(
            .keychainExists, "\(owner) is the Secret Service of this session, and Keyhold does not take that from it",
            nextStep:
                "stop it, and try again; if you have not moved from it yet, first run `keyhold secret import --keyring`, whose secrets win over those that are here"
        )
    }

    private func serve() {
        var clients: [String: SecretClient] = [:]
        do {
            while let message = try bus.receive() {
                if message.isCall {
                    accept(message, among: &clients)
                } else if message.sender == Bus.driver, message.member == "NameOwnerChanged" {
                    clients.removeValue(forKey: message.arguments?.first?.string ?? "")?.leave()
                }
            }
        } catch {
            if isServing { keeper.configuration.report("the Secret Service has ended with its session bus") }
        }
        stop()
        index.forget()
        for client in clients.values { client.leave() }
    }

    private func accept(_ call: Bus.Incoming, among clients: inout [String: SecretClient]) {
        do {
            let client = try clients[call.sender] ?? SecretClient(name: call.sender, peer: bus.peer(named: call.sender))
            clients[call.sender] = client
            guard client.peer.isThisUser else {
                throw BusError.standard("AccessDenied", "keyhold: the Secret Service is for the daemon's own user")
            }
            guard client.enqueue(call, for: { [self] in answer($0, of: client) }) else {
                throw KeychainError.system("start a thread", errno: EAGAIN)
            }
        } catch {
            bus.reply(to: call, with: BusError(error))
        }
    }

    private func answer(_ call: Bus.Incoming, of client: SecretClient) {
        do {
            try SecretRequestHandler(service: self, client: client, call: call).answer()
        } catch {
            bus.reply(to: call, with: BusError(error))
        }
    }
}
