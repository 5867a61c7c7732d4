/// How a family of tokens departs from what a portable client assumes. All such differences live in this table.
package struct DeviceProfile: Sendable {
    /// When a module learns of keys that other processes have made or destroyed.
    enum ListRefresh {
        case atEachSearch
        case atLogin
        case atStart
    }

    /// How a module reports a wrong PIN.
    enum WrongPINReport {
        /// With one of the codes that PKCS#11 has for it, so that no other failure has cost a try.
        case plain
        /// With any code at all, for all that is known.
        case unknown
        /// With the code that a broken network gives too.
        case likeOutage
    }

    package var name: String = "generic"
    /// The keys are files on a computer, however well the module guards them.
    package var isSoftware: Bool = false
    package var canLockPIN: Bool = true
    var wrongPINReport: WrongPINReport = .unknown
    var hasStableLabel: Bool = true
    var hasStableSerial: Bool = true
    var sessionLimit: Int = 8
    var listRefresh: ListRefresh = .atLogin
    /// The module has no index, so a search by ID takes as long as a listing.
    var searchReadsEveryObject: Bool = false
    /// Without it a search before login finds nothing, whatever the public keys' attributes say.
    var showsKeysBeforeLogin: Bool = true
    var canGenerateKeys: Bool = true
    /// Keys live in PIV slots, and ``PIVProvisioner`` looks after them.
    var usesPIVSlots: Bool = false
    /// It is a real PIV card, which can be asked directly. An imitation has the slots only.
    package var isPIVCard: Bool = false
    var takesPIVPolicies: Bool = false
    var takesAESManagementKey: Bool = false
    /// Another program can replace a key without voiding its handle, so every signature is checked.
    var handlesCanChangeKey: Bool = false
    /// The module keeps memory in the chip for each key pair made in a login, until it logs out.
    var needsFreshLoginAfterGeneration: Bool = false
    /// Destroying a key leaves the module giving out handles twice, and a failed operation leaves its key "in use".
    var needsRestartToDestroy: Bool = false
    /// A process keeps its own copy of each key, which goes on working after another process has destroyed the key.
    package var keepsDestroyedKeys: Bool = false
    /// Without it the module answers `CKA_DESTROYABLE` with a general error, which no other template may follow.
    var takesDestroyable: Bool = true
    /// Without it, `CKA_DECRYPT` false also clears `CKA_VERIFY`, and the module rejects its own key.
    var canForbidDecryption: Bool = true

    /// A destroyed key's place is taken by a filler, since the module has no other way to delete.
    package var leavesFillers: Bool { usesPIVSlots && canGenerateKeys }

    /// Without it, not even a trial of wrapped keys is made.
    var mayWrapKeys: Bool { canGenerateKeys && !usesPIVSlots }

    /// The modules that reach smart cards through pcscd, by the way in which they describe themselves.
    enum CardModule: String {
        /// Stopping it resets its cards.
        case ykcs11 = "PKCS#11 PIV Library (SP-800-73)"
        case openSC = "OpenSC smartcard framework"
    }

    static func matching(_ token: TokenInfo) -> DeviceProfile {
        var profile = device(token)
        // p11-kit's client has one socket, and calls that share it can wait for ever when the server dies.
        if token.source.isRemote { profile.sessionLimit = 1 }
        // A SoftHSM can lose sight of other processes' keys, and a remote one's `SoftHSMChangeCounter` is out of reach.
        if token.source.isRemote, token.model.hasPrefix("SoftHSM") { profile.listRefresh = .atStart }
        return profile
    }

    private static func device(_ token: TokenInfo) -> DeviceProfile {
        if token.model.hasPrefix("SoftHSM") {
            return DeviceProfile(
                name: "softhsm", isSoftware: true, canLockPIN: false, wrongPINReport: .plain,
                listRefresh: .atEachSearch, searchReadsEveryObject: true)
        } else if token.model == "NSS 3" {
            // Sessions that write at once stall each other in NSS's database.
            return DeviceProfile(
                name: "nss", isSoftware: true, canLockPIN: false, wrongPINReport: .plain, sessionLimit: 1,
                listRefresh: .atEachSearch, takesDestroyable: false)
        } else if token.manufacturer.hasPrefix("IBM"), ["IBM SoftTok", "Soft"].contains(token.model) {
            return DeviceProfile(name: "opencryptoki-software", isSoftware: true, wrongPINReport: .plain)
        } else if token.model.hasPrefix("YubiKey") {
            // The module folds its patch number into the minor one, so 2.2.0 reads as 2.20. Both abilities came with 2.3.0.
            let isRecent = !token.isThroughYKCS11 || token.libraryVersion >= (2, 30)
            return DeviceProfile(
                name: "yubikey", wrongPINReport: .plain, sessionLimit: 1, usesPIVSlots: true,
                isPIVCard: !token.libraryManufacturer.hasPrefix("SoftHSM"), takesPIVPolicies: isRecent,
                takesAESManagementKey: isRecent, handlesCanChangeKey: true)
        } else if token.model == "YubiHSM" {
            return DeviceProfile(
                name: "yubihsm", wrongPINReport: .plain, listRefresh: .atStart, showsKeysBeforeLogin: false)
        } else if token.libraryDescription.lowercased().hasPrefix("nitrokey nethsm") {
            // It shows its serial number only while the module has an administrator's password.
            return DeviceProfile(
                name: "nethsm", canLockPIN: false, wrongPINReport: .likeOutage, hasStableSerial: false,
                listRefresh: .atEachSearch, showsKeysBeforeLogin: false)
        } else if token.model == "Cloud KMS Token" {
            return DeviceProfile(name: "cloud-kms", canLockPIN: false, listRefresh: .atStart, canGenerateKeys: false)
        } else if token.libraryDescription.hasPrefix("TPM2.0") {
            return DeviceProfile(
                name: "tpm", sessionLimit: 1, listRefresh: .atStart, needsFreshLoginAfterGeneration: true,
                needsRestartToDestroy: true, keepsDestroyedKeys: true, canForbidDecryption: false)
        } else if token.manufacturer == "piv_II" {
            return DeviceProfile(
                name: "opensc-piv", hasStableLabel: false, sessionLimit: 1, canGenerateKeys: false, usesPIVSlots: true,
                isPIVCard: true, handlesCanChangeKey: true)
        } else if token.model.hasPrefix("PKCS#15") {
            return DeviceProfile(name: "opensc", sessionLimit: 1, handlesCanChangeKey: true)
        }
        return DeviceProfile()
    }
}
