/// How a family of tokens departs from what a portable client assumes. All such differences live in this table.
package struct DeviceProfile: Sendable {
    package var name: String = "generic"
    /// The keys are files on a computer, however well the module guards them.
    package var isSoftware: Bool = false
    package var canLockPIN: Bool = true
    var hasStableLabel: Bool = true
    var sessionLimit: Int = 8
    var canGenerateKeys: Bool = true
    /// Keys live in PIV slots: the security officer makes them, an ID picks the slot, and they cannot be deleted.
    package var usesPIVSlots: Bool = false
    /// Another program can replace a key without voiding its handle, so every signature is checked.
    var handlesCanChangeKey: Bool = false
    /// The module keeps memory in the chip for each key pair made in a login, until it logs out.
    var needsFreshLoginAfterGeneration: Bool = false
    /// Destroying a key leaves the module giving out handles twice, and a failed operation leaves its key "in use".
    var needsRestartToDestroy: Bool = false
    /// Without it the module answers `CKA_DESTROYABLE` with a general error, which no other template may follow.
    var takesDestroyable: Bool = true
    /// Without it, `CKA_DECRYPT` false also clears `CKA_VERIFY`, and the module rejects its own key.
    var canForbidDecryption: Bool = true

    static func matching(_ token: TokenInfo) -> DeviceProfile {
        var profile = device(token)
        // p11-kit's client has one socket, and calls that share it can wait for ever when the server dies.
        if token.source.fileName.hasPrefix("p11-kit-client") { profile.sessionLimit = 1 }
        return profile
    }

    private static func device(_ token: TokenInfo) -> DeviceProfile {
        if token.model.hasPrefix("SoftHSM") {
            return DeviceProfile(name: "softhsm", isSoftware: true, canLockPIN: false)
        } else if token.model == "NSS 3" {
            // Sessions that write at once stall each other in NSS's database.
            return DeviceProfile(
                name: "nss", isSoftware: true, canLockPIN: false, sessionLimit: 1, takesDestroyable: false)
        } else if token.model.hasPrefix("YubiKey") {
            return DeviceProfile(name: "yubikey", sessionLimit: 1, usesPIVSlots: true, handlesCanChangeKey: true)
        } else if token.libraryDescription.hasPrefix("TPM2.0") {
            return DeviceProfile(
                name: "tpm", sessionLimit: 1, needsFreshLoginAfterGeneration: true, needsRestartToDestroy: true,
                canForbidDecryption: false)
        } else if token.manufacturer == "piv_II" {
            return DeviceProfile(
                name: "opensc-piv", hasStableLabel: false, sessionLimit: 1, canGenerateKeys: false,
                handlesCanChangeKey: true)
        } else if token.model.hasPrefix("PKCS#15") {
            return DeviceProfile(name: "opensc", sessionLimit: 1, handlesCanChangeKey: true)
        }
        return DeviceProfile()
    }
}
