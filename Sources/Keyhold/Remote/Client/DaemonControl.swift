/// Locks and unlocks a daemon itself, for all its clients.
package struct DaemonControl {
    package struct Status: Sendable {
        package let isUnlocked: Bool
        package let isShared: Bool
        package let process: Int
        /// How long it stays unlocked, if that is limited.
        package let secondsLeft: Int?
        package let sshSocket: String?
        /// The address of the bus on which it is the Secret Service.
        package let secretService: String?

        package init(
            isUnlocked: Bool, isShared: Bool, process: Int, secondsLeft: Int?, sshSocket: String?,
            secretService: String?
        ) {
            (self.sshSocket, self.secretService) = (sshSocket, secretService)
            (self.isUnlocked, self.isShared, self.process, self.secondsLeft) = (
                isUnlocked, isShared, process, secondsLeft
            )
        }

        package var message: Message {
            Message(.done) {
                ($0[flag: .isUnlocked], $0[flag: .isShared]) = (isUnlocked, isShared)
                ($0[number: .process], $0[number: .seconds]) = (process, secondsLeft)
                ($0[text: .sshSocket], $0[text: .secretService]) = (sshSocket, secretService)
            }
        }
    }

    private let link: DaemonLink

    /// `options` supply the keychain's passphrase.
    package init(at address: DaemonAddress, options: Keychain.Options = Keychain.Options()) throws {
        link = try DaemonLink(to: address, gate: Gate(options))
    }

    package var socket: String { link.address.path }

    package func status() throws -> Status {
        let end = try link.call(Message(.status), for: Caller())
        return Status(
            isUnlocked: end[flag: .isUnlocked], isShared: end[flag: .isShared], process: end[number: .process] ?? 0,
            secondsLeft: end[number: .seconds], sshSocket: end[text: .sshSocket],
            secretService: end[text: .secretService])
    }

    package func lock(andStop stops: Bool = false) throws {
        try link.call(Message(.lock) { $0[flag: .stops] = stops }, for: Caller())
    }

    /// On a daemon that is unlocked already, this asks for nothing, and `limit` replaces the time that is left.
    /// With the address of a `bus`, the daemon first becomes its Secret Service.
    package func unlock(pin: PINSource, for limit: Duration?, servingSecretsOn bus: String? = nil) throws {
        var request = Message(.unlock) { $0[number: .seconds] = limit.map { Int($0.components.seconds) } }
        request[text: .secretService] = bus
        try link.call(request, for: Caller(), pin: pin)
    }
}
