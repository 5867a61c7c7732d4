import Glibc
import Keyhold

/// A connection to a message bus. Any thread may send. Only one may call and receive, since a call reads ahead.
final class Bus: @unchecked Sendable {
    /// A call or a signal that has arrived.
    final class Incoming: @unchecked Sendable {
        let sender, path, interface, member: String
        let isCall: Bool
        /// `nil` if they cannot be read.
        let arguments: [BusValue]?
        fileprivate let handle: LibSystemd.Handle
        private let bus: Bus

        fileprivate init(_ handle: LibSystemd.Handle, on bus: Bus) {
            func text(_ pointer: LibSystemd.Text) -> String { pointer.map { String(cString: $0) } ?? "" }
            let library = bus.library
            (self.handle, self.bus) = (handle, bus)
            (sender, path) = (text(library.sender(handle)), text(library.path(handle)))
            (interface, member) = (text(library.interface(handle)), text(library.member(handle)))
            isCall = library.isCall(handle, nil, nil) > 0
            arguments = try? BusBody(of: handle, in: library).read()
        }

        deinit { bus.turn.withLock { _ in _ = bus.library.releaseMessage(handle) } }
    }

    /// The name and the interface of the bus itself.
    static let driver: String = "org.freedesktop.DBus"
    static let properties: String = "org.freedesktop.DBus.Properties"

    private let library: LibSystemd
    private let handle: LibSystemd.Handle
    /// sd-bus has no locks of its own, not even for its reference counts.
    private let turn: Monitor<Void> = Monitor(())

    init(at address: BusAddress) throws {
        let action = "connect to the session bus at \(address.text.quoted)"
        library = try LibSystemd()
        var made: LibSystemd.Handle = nil
        try LibSystemd.check(library.newBus(&made), action)
        handle = made
        try LibSystemd.check(library.setAddress(handle, address.text), action)
        try LibSystemd.check(library.setBusClient(handle, 1), action)
        try LibSystemd.check(library.start(handle), action)
    }

    deinit { _ = library.releaseBus(handle) }

    /// Gives up the connection's names, and makes ``receive(until:)`` throw.
    func hangUp() { turn.withLock { _ in _ = shutdown(library.descriptor(handle), Int32(SHUT_RDWR)) } }

    /// Waits up to 25 seconds for the answer, and throws a ``BusError`` if that is one.
    func call(_ destination: String, _ path: String, _ interface: String, _ member: String, _ arguments: [BusValue])
        throws -> [BusValue]
    {
        try composing(arguments, with: { library.newCall(handle, $0, destination, path, interface, member) }) { call in
            // An sd_bus_error: a name, a message and a flag.
            var error: [LibSystemd.Text] = [nil, nil, nil]
            var answer: LibSystemd.Handle = nil
            defer {
                library.freeError(&error)
                _ = library.releaseMessage(answer)
            }
            let status = library.call(handle, call, 0, &error, &answer)
            if status < 0, let name = error[0] {
                throw BusError(name: String(cString: name), message: error[1].map { String(cString: $0) } ?? "")
            }
            try LibSystemd.check(status, "call \(member) on the session bus")
            return try BusBody(of: answer, in: library).read()
        }
    }

    @discardableResult func askDriver(_ member: String, _ arguments: BusValue...) throws -> BusValue? {
        try call(Self.driver, "/org/freedesktop/DBus", Self.driver, member, arguments).first
    }

    /// The process behind a name, as the kernel told the bus.
    func peer(named name: String) throws -> Peer {
        let credentials = try askDriver("GetConnectionCredentials", .text(name))
        guard let user = credentials?["UnixUserID"]?.number else {
            throw BusError.standard("AccessDenied", "the bus does not say which user \(name) is")
        }
        return Peer(
            user: uid_t(clamping: user), groups: [], process: pid_t(clamping: credentials?["ProcessID"]?.number ?? 0))
    }

    /// `nil` once the deadline, which counts from boot, has passed.
    func receive(until deadline: Duration? = nil) throws -> Incoming? {
        while deadline.map({ .sinceBoot < $0 }) ?? true {
            var waiting = pollfd(fd: -1, events: Int16(POLLIN), revents: 0)
            let incoming = try turn.withLock { _ -> Incoming? in
                var message: LibSystemd.Handle = nil
                while try LibSystemd.check(library.process(handle, &message), "read from the session bus") > 0 {
                    if message != nil { return Incoming(message, on: self) }
                }
                // sd-bus answers a ping by itself.
                _ = library.flush(handle)
                waiting.fd = library.descriptor(handle)
                return nil
            }
            if let incoming { return incoming }
            poll(&waiting, 1, deadline == nil && waiting.fd >= 0 ? -1 : 200)
        }
        return nil
    }

    func reply(to call: Incoming, with values: [BusValue]) throws {
        guard library.expectsReply(call.handle) > 0 else { return }
        try composing(values, with: { library.newReturn(call.handle, $0) }, send)
    }

    /// If even this cannot be sent, the bus is gone, which the receiving thread reports.
    func reply(to call: Incoming, with error: BusError) {
        guard library.expectsReply(call.handle) > 0 else { return }
        error.name.withCString { name in
            BusBody.sendable(error.message).withCString { message in
                let error: [LibSystemd.Text] = [name, message, nil]
                try? composing([], with: { library.newError(call.handle, $0, error) }, send)
            }
        }
    }

    func signal(_ path: String, _ interface: String, _ member: String, _ values: [BusValue], to name: String? = nil) {
        try? composing(values, with: { library.newSignal(handle, $0, path, interface, member) }) { message in
            if let name { _ = library.setDestination(message, name) }
            try send(message)
        }
    }

    private func composing<Result>(
        _ values: [BusValue], with make: (LibSystemd.Out<LibSystemd.Handle>) -> Int32,
        _ body: (LibSystemd.Handle) throws -> Result
    ) throws -> Result {
        try turn.withLock { _ in
            var message: LibSystemd.Handle = nil
            try LibSystemd.check(make(&message), "write to the session bus")
            defer { _ = library.releaseMessage(message) }
            try values.forEach(BusBody(of: message, in: library).append)
            return try body(message)
        }
    }

    /// Flushing waits only for the bus, which reads whatever its clients do.
    private func send(_ message: LibSystemd.Handle) throws {
        try LibSystemd.check(library.send(handle, message, nil), "write to the session bus")
        try LibSystemd.check(library.flush(handle), "write to the session bus")
    }
}
