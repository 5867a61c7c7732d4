import KeyholdPKCS11
import KeyholdStore

extension Keychain {
    /// Has the token do real work, and reads the store. It throws what a real call would, so it suits a readiness probe.
    public func checkHealth() throws {
        try core.perform(.healthCheck) {
            // Modules answer questions about a token from their caches, so only using a key proves anything.
            if core.settings.usesPassphrase {
                try core.token.checkLogin()
            } else {
                try core.settings.unlock.requirePinnedKey(on: core.token)
            }
            _ = try core.store.read(core.presenceKeyRecord)
        }
    }

    /// Changes the token's PIN. Other processes need the new one the next time that they log in or reconnect.
    public func changePIN(to newPIN: PINSource) throws {
        try core.perform(.changePIN) {
            try core.requireWritable()
            try core.token.changePIN(to: newPIN.secret(for: .replacementPIN))
        }
    }
}
