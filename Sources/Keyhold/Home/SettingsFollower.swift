import KeyholdPKCS11
import KeyholdStore

/// Records each rekey in the home's settings, and finds the unlock key that one has brought in.
struct SettingsFollower: RekeyFollower {
    let home: Home
    let token: Token

    /// The store is not trusted to name a key, so the settings must have it, as they are by now.
    func secret(ofUnlockKey id: Bytes) throws -> SlotSecret {
        var settings = try Settings(in: home)
        settings.settle(onUnlockKey: id)
        guard settings.unlock.keyID == id else {
            throw KeychainError(
                .wrongToken, "a rekey from another copy of this home has replaced the unlock key",
                nextStep: "if that copy uses this very token, take over its settings.json; "
                    + "if it has its own, \(KeychainError.adviceToRenewSlot)")
        }
        return try settings.unlock.key(on: token).slotSecret
    }

    /// Moves the settings forward, never back. Where they cannot be written, the older ones still lead to the new root.
    func didFollow(to identity: StoreIdentity, unlockKeyID: Bytes?) {
        try? home.takingTurn {
            var settings = try Settings(in: home)
            guard settings.identity.slotID == identity.slotID, settings.identity.epoch < identity.epoch else { return }
            settings.identity = identity
            settings.settle(onUnlockKey: unlockKeyID)
            try settings.write(to: home.settingsPath)
        }
    }
}
