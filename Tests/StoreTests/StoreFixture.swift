import Foundation
import Keyhold
import TestSupport
import Testing

/// A keychain on either back end, with a way to tamper with its tables.
final class StoreFixture: Sendable {
    let directory: TemporaryDirectory
    let store: String
    let keychain: Keychain
    let recoveryCode: RecoveryCode
    static let pin = PINSource.value("plum-orchard-41")

    convenience init(_ kind: StoreKind) throws { try self.init(store: kind.newStore()) }

    init(store: String, options: Keychain.Options = Keychain.Options()) throws {
        directory = try TemporaryDirectory()
        self.store = store
        let delivered = Monitor<RecoveryCode?>(nil)
        var setup = Keychain.Setup()
        setup.store = store
        setup.deliverRecoveryCode = { code in delivered.withLock { $0 = code } }
        keychain = try Keychain.create(home: directory.path + "/home", setup: setup, pin: Self.pin, options: options)
        recoveryCode = try #require(delivered.withLock { $0 })
    }

    deinit { keychain.close() }

    func reopen() throws -> Keychain { try Keychain.open(home: keychain.home, pin: Self.pin) }

    func diagnose(_ treatment: Diagnosis.Treatment = .reportOnly) throws -> Diagnosis {
        try Keychain.diagnose(home: keychain.home, pin: Self.pin, treatment: treatment)
    }

    /// Runs SQL in which `@` stands for the prefix of a table's name.
    @discardableResult func sql(_ text: String) throws -> String {
        guard store != "sqlite" else {
            return try Program.run(["sqlite3", keychain.home + "/store.db", text.replacing("@", with: "")]).text.trimmed
        }
        return try PostgreSQLServer.shared.query(text.replacing("@", with: "keyhold_"), at: store)
    }
}

extension Keychain {
    func add(accounts: some Sequence<String>) throws {
        try transaction { transaction in
            for account in accounts {
                try transaction.add(
                    GenericPassword(service: "test", account: account, value: Secret("value of \(account)")))
            }
        }
    }

    func value(_ account: String) throws -> String? { try service("test").string(for: account) }
}
