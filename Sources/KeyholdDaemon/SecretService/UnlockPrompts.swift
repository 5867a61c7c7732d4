import Keyhold

/// A client's prompts. One ends with a signal, so unlike a call it can wait for the user as long as they need.
struct UnlockPrompts: Sendable {
    let service: SecretService
    let client: SecretClient

    func add(for objects: [String]) -> SecretObject {
        let number = service.newNumber()
        client.possessions.withLock { $0.prompts[number] = SecretClient.Prompt(objects: objects) }
        return .prompt(number)
    }

    func require(_ number: Int) throws {
        guard client.possessions.withLock({ $0.prompts[number] != nil }) else { throw BusError.noSuchObject }
    }

    func show(_ number: Int) {
        let control = CallControl(timeout: nil) { client.presence.interruption != nil }
        let isFirst = client.possessions.withLock { possessions in
            guard possessions.prompts[number]?.control == nil else { return false }
            possessions.prompts[number]?.control = control
            return true
        }
        guard isFirst else { return }
        if !startThread({ complete(number, isDismissed: !unlock(under: control)) }) { dismiss(number) }
    }

    func dismiss(_ number: Int) { complete(number, isDismissed: true) }

    private func unlock(under control: CallControl) -> Bool {
        do {
            try CallControl.running(under: control) {
                try service.withKeyring(for: client.peer, mayUnlock: true) { _ in }
            }
            return true
        } catch {
            // The signal has no place for a reason.
            if control.interruption == nil {
                service.keeper.configuration.report(
                    "the Secret Service stays locked for \(client.peer.summary): \(error)")
            }
            return false
        }
    }

    private func complete(_ number: Int, isDismissed: Bool) {
        guard let prompt = client.possessions.withLock({ $0.prompts.removeValue(forKey: number) }) else { return }
        prompt.control?.cancel()
        let object = SecretObject.prompt(number)
        service.bus.signal(
            object.path, object.interface, "Completed",
            [.bool(isDismissed), .variant(.paths(isDismissed ? [] : prompt.objects))], to: client.name)
    }
}
