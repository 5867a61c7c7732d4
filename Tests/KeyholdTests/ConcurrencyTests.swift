import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

@Suite(.alsoThroughDaemon) struct ConcurrencyTests {
    let test: TestKeychain
    let user = SlowUser()
    let guarded = Query.genericPasswords.account("guarded")

    init() throws {
        test = try TestKeychain()
        let control = AccessControl(requiring: .userPresence)
        try test.keychain.add(GenericPassword(account: "guarded", value: "kept", accessControl: control))
        try test.keychain.createKey(named: "guarded", options: KeyOptions(accessControl: control))
    }

    @Test("Prompts that wait hold up no other work, even when they outnumber the threads") func waitingPrompts()
        async throws
    {
        let keychain = try user.open(test)
        let key = try #require(try await keychain.first(.privateKeys.named("guarded")))
        try await withThrowingTaskGroup(of: Void.self) { group in
            for _ in 0..<40 {
                group.addTask { _ = try await key.sign(message) }
                group.addTask { _ = try await keychain.first(guarded) }
            }
            for _ in 0..<10 { group.addTask { try await keychain.update(guarded) { $0.label = "seen" } } }
            await user.waitForPrompts(90)

            try await keychain.service("app").set("free", for: "ann")
            #expect(try await keychain.service("app").string(for: "ann") == "free")
            let free = try await keychain.createKey()
            try free.publicKey.verify(await free.sign(message), for: message)
            user.answer(90)
            try await group.waitForAll()
        }
    }

    @Test("A cancelled read returns while its prompt is still open") func cancelledRead() async throws {
        let keychain = try user.open(test)
        let read = Task { try await keychain.first(guarded) }
        await user.waitForPrompts()
        read.cancel()
        await expectAsyncFailure(.cancelled) { try await read.value }
        user.answer()
    }

    @Test("A cancelled write throws only if it did not commit") func cancelledWrites() async throws {
        let keychain = try user.open(test)
        let update = Task { try await keychain.update(guarded) { $0.value = "lost" } }
        await user.waitForPrompts()
        update.cancel()
        user.answer()
        await expectAsyncFailure(.cancelled) { try await update.value }
        #expect(try await test.keychain.first(guarded)?.value == "kept")

        for round in 0..<20 {
            let add = Task { try await keychain.add(GenericPassword(account: "\(round)", value: "")) }
            try await Task.sleep(for: .microseconds(round * 200))
            add.cancel()
            let expected = (try? await add.value) == nil ? 0 : 1
            #expect(try await keychain.count(.genericPasswords.account("\(round)")) == expected)
        }
    }

    @Test("A call that nobody answers ends at its deadline") func deadline() async throws {
        var options = Keychain.Options()
        options.timeout = .seconds(2)
        let keychain = try user.open(test, options: options)
        await expectAsyncFailure(.timedOut) { try await keychain.first(guarded) }
        user.answer()
    }

    @Test("Tasks that share a keychain lose no write") func manyTasks() async throws {
        let keychain = test.keychain
        let counter = Query.genericPasswords.account("counter")
        try await keychain.add(GenericPassword(account: "counter", value: ""))
        let key = try await keychain.createKey()
        try await withThrowingTaskGroup(of: Void.self) { group in
            for _ in 0..<40 {
                group.addTask {
                    try key.publicKey.verify(await key.sign(message), for: message)
                    try await keychain.update(counter) { $0.value = Secret($0.value.revealData() + [1]) }
                }
            }
            try await group.waitForAll()
        }
        #expect(try await keychain.first(counter)?.value.count == 40)

        let messages = (0..<37).map { Data(text: "\($0)") }
        let signatures = try await key.sign(batch: messages)
        #expect(signatures.count == messages.count)
        for (signature, message) in zip(signatures, messages) { try key.publicKey.verify(signature, for: message) }
    }

    @Test("Keys are made, imported and stored without blocking") func asyncKeys() async throws {
        let key = try await PrivateKey(type: .p384)
        let file = try await key.export(passphrase: "sesame")
        let imported = try await PrivateKey(importing: file, passphrase: .value("sesame"))
        let typed = try await P384.Signing.PrivateKey(x963Representation: imported.export(as: .x963))
        try await test.keychain.add(typed, label: "typed")
        #expect(try await test.keychain.key(P384.Signing.PrivateKey.self, label: "typed") == typed)
        #expect(try await test.keychain.count(.privateKeys.publicKey(key.publicKey)) == 1)
    }

    @Test("Each operation is reported once, with its key and its failure") func events() async throws {
        let (events, sink) = AsyncStream<String>.makeStream()
        var options = Keychain.Options()
        options.onEvent = {
            sink.yield(["\($0.operation)", $0.key, $0.failure?.name].compactMap { $0 }.joined(separator: " "))
        }
        let keychain = try test.reopen(options: options)
        let key = try await keychain.createKey(named: "release")
        _ = try await key.sign(message)
        _ = try? await key.decrypt(message)
        _ = try? await key.export()
        test.presence.answer = .cancel
        _ = try? await keychain.first(guarded)
        try await keychain.delete(.privateKeys.named("release"))
        sink.finish()
        #expect(
            await events.reduce([]) { $0 + [$1] }
                == [
                    "open", "create-key release", "sign release", "decrypt release decryption-failed",
                    "export-key release not-exportable", "read prompt-cancelled", "destroy-key release", "write",
                ].filter { test.daemonSocket == nil || $0 != "destroy-key release" })
    }
}
