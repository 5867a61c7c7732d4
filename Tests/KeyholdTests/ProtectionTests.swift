import Foundation
import Harness
import Keyhold
import KeyholdStore
import KeyholdTesting
import Testing

@Suite(.alsoThroughDaemon) struct ProtectionTests {
    let test: TestKeychain
    let keychain: Keychain
    /// The same keychain, bringing the right application password.
    let knowing: Keychain
    let item = Query.genericPasswords.account("ann")
    let named = Query.privateKeys.named("key")

    init() throws {
        test = try TestKeychain()
        keychain = test.keychain
        knowing = keychain.authenticated(with: Authentication(applicationPassword: "sesame"))
    }

    func password(_ control: AccessControl?, value: Secret = "kept") -> GenericPassword {
        GenericPassword(account: "ann", value: value, accessControl: control)
    }

    func makeKey(in location: KeyLocation, _ control: AccessControl) throws -> PrivateKey {
        try knowing.createKey(named: "key", in: location, options: KeyOptions(accessControl: control))
    }

    @Test("A lock that comes during a prompt still refuses the item", arguments: [nil, KeyLocation.token, .store])
    func lockingDuringPrompt(location: KeyLocation?) async throws {
        let user = SlowUser()
        let (keychain, item) = (try user.open(test), item)
        let control = AccessControl(.whenUnlocked, requiring: .userPresence)
        try await keychain.add(password(control))
        var key: PrivateKey?
        if let location {
            key = try await keychain.createKey(in: location, options: KeyOptions(accessControl: control))
        }
        let use = Task { [key] in
            if let key { _ = try await key.sign(message) } else { _ = try await keychain.first(item) }
        }
        await user.waitForPrompts()
        keychain.lock()
        user.answer()
        await expectAsyncFailure(.keychainLocked) { try await use.value }
    }

    @Test(
        "A lock refuses just the items that need an unlock, and they never look absent",
        arguments: Accessibility.allCases)
    func locking(accessibility: Accessibility) throws {
        try keychain.add(password(AccessControl(accessibility)))
        let keys = try [KeyLocation.token, .store].map {
            try keychain.createKey(in: $0, options: KeyOptions(accessControl: AccessControl(accessibility)))
        }
        keychain.lock()
        if accessibility.name.hasPrefix("when") {
            expectFailure(.keychainLocked) { try keychain.first(item) }
            expectFailure(.keychainLocked) { try keychain.count(item) }
            expectFailure(.keychainLocked) { try keychain.delete(item) }
            expectFailure(.keychainLocked) { try keychain.upsert(password(AccessControl(.always), value: "lost")) }
            expectFailure(.keychainLocked) { try keys[1].export() }
            for key in keys {
                expectFailure(.keychainLocked) { try key.sign(message) }
                expectFailure(.keychainLocked) {
                    try keychain.upsert(key.with { $0.accessControl = AccessControl(.always) })
                }
            }
            expectFailure(.incorrectPIN) { try keychain.unlock(pin: .value("wrong")) }
            #expect(keychain.isLocked)
            try keychain.unlock(pin: .value(test.pin))
        }
        #expect(try keychain.first(item)?.value == "kept")
        for key in keys { try key.proveBySigning() }
        keychain.close()
        expectFailure(.keychainClosed) { try keychain.first(item) }
        for key in keys { expectFailure(.keychainClosed) { try key.sign(message) } }
    }

    @Test("A device-only value hangs from the token's own root, and is refused without one") func deviceOnly() throws {
        let control = AccessControl(.whenUnlockedThisDeviceOnly)
        #expect(try keychain.add(password(control)).attributes.fields[flag: .deviceRoot])
        expectFailure(.invalidInput, "synchronizable") { try keychain.update(item) { $0.isSynchronizable = true } }
        try keychain.update(item) { $0.accessControl = AccessControl() }
        #expect(try test.restart().all(item).map { $0.attributes.fields[flag: .deviceRoot] } == [false])

        var (setup, options) = (Keychain.Setup(), Keychain.Options())
        (setup.usesPassphrase, options.passphrase) = (true, .value("a long passphrase"))
        let portable = try Keychain.create(
            home: "\(test.home)/other", setup: setup, pin: .value(test.pin), options: options)
        expectFailure(.unsupported, "this device") { try portable.add(password(control)) }
    }

    @Test(
        "Each use of a guarded key asks once", arguments: [KeyLocation.token, .store],
        [AccessControl.Constraints.userPresence, .devicePasscode])
    func presenceOnKeys(location: KeyLocation, constraint: AccessControl.Constraints) throws {
        _ = try makeKey(in: location, AccessControl(requiring: constraint))
        let key = try #require(try keychain.first(named)).authenticated(with: Authentication(reason: "Ship it"))
        let uses: [(PrivateKey) throws -> Void] = [
            { try $0.proveBySigning() }, { _ = try $0.decrypt($0.publicKey.encrypt(message)) },
            { _ = try $0.sharedSecret(with: $0.publicKey) },
            { if location == .store { _ = try $0.export() } else { _ = try $0.sign(message) } },
        ]
        for use in uses { try use(key) }
        #expect(test.presence.requests.map(\.reason) == Array(repeating: "Ship it", count: 4))
        for (answer, code) in [
            (ScriptedPresence.Answer.cancel, KeychainError.Code.promptCancelled), (.fail, .incorrectPIN),
        ] {
            test.presence.answer = answer
            for use in uses { expectFailure(code) { try use(key.with { $0.accessControl = AccessControl() }) } }
        }
        for use in uses {
            expectFailure(.interactionNotAllowed) {
                try use(key.authenticated(with: Authentication(interaction: .fail)))
            }
        }
        test.presence.answer = .approve
        try key.proveBySigning()
    }

    @Test("The token itself demands presence, and that cannot be dropped") func presenceOnTheToken() throws {
        _ = try makeKey(in: .token, AccessControl(requiring: .userPresence))
        #expect(try test.pkcs11Tool("--list-objects --type privkey").contains("always authenticate"))
        expectFailure(.unsupported, "always will") { try keychain.update(named) { $0.accessControl = AccessControl() } }
    }

    @Test("Without interaction, guarded items fail or are left out; listing and deleting never ask")
    func noInteraction() throws {
        try keychain.add(password(AccessControl(requiring: .userPresence)))
        try keychain.add(GenericPassword(account: "bob", value: "open"))
        let failing = keychain.authenticated(with: Authentication(interaction: .fail))
        expectFailure(.interactionNotAllowed) { try failing.all(.genericPasswords) }
        #expect(
            try keychain.authenticated(with: Authentication(interaction: .skip)).first(.genericPasswords)?.value
                == "open")
        #expect(try failing.attributes(of: .genericPasswords).map(\.account) == ["ann", "bob"])
        #expect(try failing.delete(item) == 1 && test.presence.requests.isEmpty)
        #expect(try keychain.count(.privateKeys) == 0)
    }

    @Test(
        "A protection that nothing would enforce is refused",
        arguments: [AccessControl.Constraints.biometry, .init(rawValue: 1 << 20)])
    func unenforceable(constraint: AccessControl.Constraints) throws {
        let control = AccessControl(requiring: constraint)
        expectFailure(.unsupported) { try keychain.add(password(control)) }
        for location in [KeyLocation.token, .store] {
            expectFailure(.unsupported) { try makeKey(in: location, control) }
        }
        var touch = KeyOptions()
        touch.requiresTouch = true
        expectFailure(.unsupported) { try keychain.createKey(options: touch) }
        #expect(try test.privateKeyCountOnToken() == 0)
    }

    @Test("An application password is needed to read an item or to use a key") func applicationPassword() throws {
        let control = AccessControl(requiring: .applicationPassword)
        let guessing = keychain.authenticated(with: Authentication(applicationPassword: "barley"))
        expectFailure(.authenticationFailed, "needs") { try keychain.add(password(control)) }
        try knowing.add(password(control))
        expectFailure(.authenticationFailed, "needs") { try keychain.first(item) }
        expectFailure(.authenticationFailed, "wrong") { try guessing.first(item) }
        expectFailure(.authenticationFailed, "wrong") { try guessing.upsert(password(nil, value: "lost")) }
        #expect(try knowing.first(item)?.value == "kept")
        for location in [KeyLocation.token, .store] {
            try makeKey(in: location, control).proveBySigning()
            try keychain.update(named) { $0.label = "renamed without the password" }
            expectFailure(.authenticationFailed) { try guessing.first(named)?.sign(message) }
            try #require(try knowing.first(named)).proveBySigning()
            try keychain.delete(named)
        }
    }

    static let guards: [(AccessControl.Constraints, KeychainError.Code)] = [
        (.userPresence, .promptCancelled), (.applicationPassword, .authenticationFailed),
    ]

    @Test("No write sheds a password's guard without passing it", arguments: guards)
    func sheddingFromPasswords(constraint: AccessControl.Constraints, refusal: KeychainError.Code) throws {
        let control = AccessControl(requiring: constraint)
        try knowing.add(password(control))
        test.presence.answer = .cancel
        expectFailure(refusal) { try keychain.update(item) { $0.accessControl = AccessControl() } }
        expectFailure(refusal) { try keychain.upsert(password(AccessControl(), value: "lost")) }
        expectFailure(.duplicateItem) { try keychain.add(password(AccessControl())) }
        #expect(try knowing.upsert(password(nil, value: "second")).accessControl == control)

        test.presence.answer = .approve
        try knowing.update(item) { $0 = password(nil, value: "third") }
        #expect(try keychain.attributes(of: item).map(\.accessControl) == [control])
        try knowing.upsert(password(AccessControl(), value: "open"))
        #expect(try keychain.authenticated(with: Authentication(interaction: .fail)).first(item)?.value == "open")
    }

    @Test("No write sheds a key's guard without passing it", arguments: guards, [KeyLocation.token, .store])
    func sheddingFromKeys(protection: (AccessControl.Constraints, KeychainError.Code), location: KeyLocation) throws {
        let (control, refusal) = (AccessControl(requiring: protection.0), protection.1)
        let stale = try makeKey(in: location, AccessControl())
        try knowing.update(named) { $0.accessControl = control }
        let open = try #require(try keychain.first(named)).with { $0.accessControl = AccessControl() }
        test.presence.answer = .cancel

        expectFailure(refusal) { try keychain.update(named) { $0.accessControl = AccessControl() } }
        expectFailure(refusal) { try keychain.update(named) { $0 = stale } }
        expectFailure(refusal) { try keychain.upsert(open) }
        expectFailure(refusal) { try keychain.upsert(stale) }
        expectFailure(refusal) { try keychain.add(open.with { $0.name = "copy" }) }
        // A daemon never opens another's token key, so it has no guard to try.
        let isDirect = test.daemonSocket == nil
        expectFailure(isDirect || location == .store ? refusal : .wrongToken) { try TestKeychain().keychain.add(open) }
        if let uri = stale.uri {
            expectFailure(isDirect ? refusal : .unsupported) { try keychain.adoptKey(at: uri, named: "copy") }
            expectFailure(refusal) { try keychain.add(stale.with { $0.name = "copy" }) }
        }
        #expect(try keychain.attributes(of: .privateKeys).map(\.accessControl) == [control])

        test.presence.answer = .approve
        try knowing.update(named) { $0.accessControl = AccessControl() }
        test.presence.answer = .cancel
        try #require(try keychain.first(named)).proveBySigning(for: stale.publicKey)
    }

    @Test("A guarded key moves to another keychain once the user agrees") func movingAGuardedKey() throws {
        let key = try makeKey(in: .store, AccessControl(requiring: .userPresence))
        let other = try TestKeychain()
        try other.keychain.add(key).proveBySigning(for: key.publicKey)
        #expect(test.presence.requests.count == 1 && other.presence.requests.count == 1)
    }

    @Test("A transaction never prompts, whatever its closure calls", arguments: [KeyLocation.token, .store])
    func transactions(location: KeyLocation) throws {
        let control = AccessControl(requiring: .userPresence)
        let key = try makeKey(in: location, control)
        try keychain.add(password(control))
        expectFailure(.interactionNotAllowed, "transaction") { try keychain.transaction { try $0.first(item) } }
        expectFailure(.interactionNotAllowed, "transaction") {
            try keychain.transaction { _ in try keychain.first(item) }
        }
        expectFailure(.interactionNotAllowed, "transaction") { try keychain.transaction { _ in try key.sign(message) } }
        #expect(test.presence.requests.isEmpty)
        try key.proveBySigning()
    }

    @Test("A touch does not stand in for a PIN that is required later") func touchAndPasscode() throws {
        let home = "\(test.home)/card"
        var (setup, options, touch) = (Keychain.Setup(), Keychain.Options(), KeyOptions())
        // The token becomes a YubiKey only once it exists, and then could not use an HMAC unlock key.
        (setup.usesPassphrase, options.passphrase) = (true, .value("a long passphrase"))
        try Keychain.create(home: home, setup: setup, pin: .value("135790"), options: options).close()
        let faults = try TokenFaults(directory: "\(home)/softhsm")
        defer { withExtendedLifetime(faults) {} }
        faults.imitateYubiKey()
        (options.managementKey, touch.requiresTouch) = (.value(TokenFaults.yubiKeyManagementKey), true)
        // A user who touches the token, and gives no PIN.
        options.presencePrompt = { _ in nil }
        let card = try Keychain.open(home: home, pin: .value("135790"), options: options)
        try card.createKey(named: "key", options: touch).proveBySigning()

        try card.update(named) { $0.accessControl.constraints.insert(.devicePasscode) }
        expectFailure(.promptCancelled) { try card.first(named)?.sign(message) }
        expectFailure(.promptCancelled) { try card.update(named) { $0.accessControl.constraints = .userPresence } }
    }

    @Test("A confined keychain reaches nothing outside its groups") func accessGroups() throws {
        let (ours, theirs) = try (keychain.confined(to: ["ours"]), keychain.confined(to: ["theirs"]))
        let reference = try #require(try theirs.add(password(nil)).attributes.persistentReference)
        let key = try theirs.createKey(named: "key")
        try ours.upsert(password(nil, value: "own"))
        try ours.createKey(named: "key")

        #expect(try ours.first(.genericPasswords.persistentReference(reference)) == nil)
        expectFailure(.notPermitted) { try ours.confined(to: ["ours", "theirs"]) }
        expectFailure(.notPermitted) { try ours.update(item) { $0.accessGroup = "theirs" } }
        expectFailure(.notPermitted) { try ours.upsert(password(nil).with { $0.accessGroup = "theirs" }) }
        expectFailure(test.daemonSocket == nil ? .notPermitted : .unsupported) {
            try ours.adoptKey(at: key.uri ?? "", named: "taken")
        }
        expectFailure(.itemNotFound) { try ours.key(dataRepresentation: key.dataRepresentation ?? Data()) }
        #expect(try ours.deleteAll(.genericPasswords) + ours.deleteAll(.privateKeys) == 2)
        #expect(try theirs.first(item)?.value == "kept")
        try key.proveBySigning()
    }
}
