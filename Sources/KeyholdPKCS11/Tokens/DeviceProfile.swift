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

    static func matching(_ token: TokenInfo) -> DeviceProfile {
        if token.model.hasPrefix("SoftHSM") {
            return DeviceProfile(name: "softhsm", isSoftware: true, canLockPIN: false)
        } else if token.model == "NSS 3" {
            return DeviceProfile(name: "nss", isSoftware: true, canLockPIN: false)
        } else if token.model.hasPrefix("YubiKey") {
            return DeviceProfile(name: "yubikey", sessionLimit: 1, usesPIVSlots: true, handlesCanChangeKey: true)
        } else if token.libraryDescription.hasPrefix("TPM2.0") {
            return DeviceProfile(name: "tpm", sessionLimit: 1, needsFreshLoginAfterGeneration: true)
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
