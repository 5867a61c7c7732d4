extension TokenFaults {
    /// Everything that the module can imitate. Zero is off, and a status is a PKCS#11 return value.
    package enum Setting: String, CaseIterable, Sendable {
        case yubiKey
        /// An HSM's module, as its source has it. A process that has loaded the shared library sees no change to these.
        case yubiHSM, netHSM, cloudKMS
        /// The NetHSM module's configuration holds the administrator's password, so the serial number is known.
        case configuredAdministrator
        case pinLimit, hidesPINFlags, wrongPINStatus, acceptsAnyPIN, loginPerSession
        case unlistedECDH, absentECDH, unreadableECDH
        case latencyMicroseconds, hangs
        /// What every use of a key returns, after any latency or hang.
        case keyUseStatus
        /// After `keyUsesBeforeFailure` more uses of a key, `failingKeyUses` fail. Both count down.
        case keyUsesBeforeFailure, failingKeyUses
        /// So many logins fail before the PIN is looked at. It counts down.
        case failingLogins
        /// What those uses and logins return, in place of `CKR_FUNCTION_FAILED`.
        case passingStatus
        /// The token is out of its slot, and calls return this.
        case absentStatus
        /// At the call that brings it to zero, the token is removed and inserted, and `removalStatus` is returned.
        case removalCountdown, removalStatus
        /// Each new value voids every object handle.
        case handleChanges
        /// Another token is in the slot: with another serial number, or with the same one and no objects.
        case otherSerial, otherContents
        /// A second slot shows the same token.
        case twin
        /// The next key is made, and a device error is reported.
        case losesGenerationReply
        case refusesReadOnlySessions, writeProtected, sessionLimit
        case strictTemplates, extractableByDefault, rewritesIDs, full
        /// The type of an attribute that no template may hold.
        case refusedAttribute
        case barePoints, shortSignatures, zeroPadding, missingAttributes
        case alreadyInitialized, finalizedByAnother
    }

    package enum Counter: String, CaseIterable, Sendable {
        case logins, wrongPINs, openSessions, generatedKeys, derivedObjects, keyUses, hungCalls, finalizations, touches
    }

    package func set(_ setting: Setting, to value: Int = 1) { module[setting.rawValue] = value }

    package func value(of setting: Setting) -> Int { module[setting.rawValue] }

    package func count(of counter: Counter) -> Int { module[counter.rawValue] }
}
