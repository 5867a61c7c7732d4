internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

extension TokenKey {
    /// Destroys the key, once it has been matched to its public key. A key that is gone already is no error.
    ///
    /// - Returns: On a PIV card, the public key of the filler that took its place.
    @discardableResult package func destroy(managementKey: () throws -> Secret) throws -> KeyMaterial? {
        if token.info.profile.usesPIVSlots { return try overwrite(managementKey: PIV.managementKey(managementKey)) }
        var hasRestarted = false
        try token.withSession { session, connection in
            connection.forgetHandle(of: publicKey)
            let candidates = try session.objects(CKO_PRIVATE_KEY, withID: id)
            let privateHalves = try candidates.filter { try isThisKey($0, among: candidates.count, on: session) }
            let publicHalves = try session.objects(CKO_PUBLIC_KEY, withID: id).filter {
                try session.publicKey(of: $0)?.publicBytes == publicKey.publicBytes
            }
            guard !privateHalves.isEmpty || candidates.isEmpty || publicHalves.isEmpty else {
                throw KeychainError(
                    .ambiguous, "the token holds a private key under this key's ID that cannot be matched to it",
                    nextStep: "remove the right one with the vendor's tool")
            }
            let needsRestart = connection.profile.needsRestartToDestroy
            // The restart comes while the session is held, so that no other call meets the module in between.
            defer { if needsRestart { try? session.module.restart(after: session.token.generation) } }
            // The private half goes first, so that an interruption leaves the public half to match it by.
            do {
                try session.module.lock.whileChangingObjects {
                    for object in privateHalves + publicHalves { try session.destroy(object) }
                }
            } catch let error as KeychainError
                where error.hasStatus(CKR_FUNCTION_FAILED) && needsRestart && !hasRestarted
            {
                hasRestarted = true
                throw error.recoded(as: .tokenAbsent)
            }
        }
        return nil
    }

    /// Fails now for whatever would make ``destroy(managementKey:)`` fail, while nothing has been changed yet.
    package func checkDestructible(managementKey: () throws -> Secret) throws {
        if token.info.profile.usesPIVSlots {
            return try token.asSecurityOfficer(pin: PIV.managementKey(managementKey)) { _ in }
        }
        let isKept = try token.withSession { session, _ in
            try session.objects(CKO_PRIVATE_KEY, withID: id).contains {
                try session.flag(CKA_DESTROYABLE, of: $0) == false
            }
        }
        guard isKept || !token.info.profile.canGenerateKeys else { return }
        throw KeychainError(
            .notPermitted, "the token does not let this key be destroyed", nextStep: "remove it with the vendor's tool")
    }

    private func isThisKey(_ handle: CK_OBJECT_HANDLE, among count: Int, on session: TokenSession) throws -> Bool {
        if let own = try session.publicKey(of: handle) { return own.publicBytes == publicKey.publicBytes }
        if presence == .none, try session.flag(CKA_SIGN, of: handle) == true {
            let primitive: SignaturePrimitive = publicKey.type.family == .rsa ? .rsaPKCS1 : .ecdsa
            let input = try challenge(for: primitive)
            do {
                return try publicKey.isValid(
                    sign(input, with: primitive, handle: handle, on: session), for: input, with: primitive)
            } catch let error as KeychainError where error.isRefusal {
                // A key that cannot sign is matched as one that may not.
            }
        }
        return try count == 1 && matchesByAttributes(handle, on: session)
    }

    /// Yubico's module deletes only a slot's certificate, and the key comes back. Generating over it is what kills it.
    private func overwrite(managementKey: Secret) throws -> KeyMaterial? {
        guard id != PIV.attestationID else { throw KeychainError.reservedKey }
        return try token.asSecurityOfficer(pin: managementKey) { session in
            func occupant() throws -> KeyMaterial? { try session.publicKeys(withID: id).first }
            guard try occupant()?.publicBytes == publicKey.publicBytes else { return nil }
            let uses = TokenKeyUses(signs: true, decrypts: false, agrees: false)
            try session.generate(KeyPairRequest(type: .p256, label: "", uses: uses) { managementKey }, id: id)
            guard let filler = try occupant(), filler.publicBytes != publicKey.publicBytes else {
                throw KeychainError(
                    .tokenFailed, "the key is still in its PIV slot", nextStep: "delete it with `ykman piv keys delete`"
                )
            }
            return filler
        }
    }
}
