import Foundation
import Harness
import KeyholdStore
import Testing

@testable import Keyhold

/// Writes to a keychain that may be cut short, each checked against what has been acknowledged so far.
final class Workload {
    enum Operation: CaseIterable {
        case add, update, delete, createKey, deleteKey, rotate, rekey
        case importSecrets, generate, rename, importIdentity, replaceUnlockKey
    }

    private struct Contents: Equatable {
        var passwords: [String: String]
        /// Public keys by `NAME@VERSION`.
        var keys: [String: String]
        var currentKeys: Set<String>
        var certificateCount = 0
    }

    let machine: Workspace
    private var known = Contents(passwords: [:], keys: [:], currentKeys: [])
    private var codeFile = "code"
    private(set) var step = 0

    init() throws {
        machine = try Workspace.recoverable()
        try machine.stock()
        known = try contents()
    }

    /// `run` gets the program's arguments and input, and says whether it reported success.
    func perform(_ operation: Operation, _ context: String, run: ([String], String) throws -> Bool) throws {
        step += 1
        let name = "item-\(step)"
        try prepare(for: operation, name: name)
        let (before, epoch) = (known, try storeEpoch())
        let line =
            switch operation {
            case .add, .update: "secret set \(name)"
            case .delete: "secret delete \(name)"
            case .createKey: "key create \(name)"
            case .deleteKey: "key delete \(name) --yes"
            case .rotate: "key rotate \(name)"
            case .rekey: "rekey --yes --recovery-file \(machine.path(name))"
            case .replaceUnlockKey: "rekey --yes --new-unlock-key --recovery-file \(machine.path(name))"
            case .importSecrets: "secret import \(machine.path("secrets.env"))"
            case .generate: "secret generate \(name)"
            case .rename: "secret rename \(name) \(name)-renamed"
            case .importIdentity: "key import \(name) \(machine.path("identity.pem"))"
            }
        let isAcknowledged = try run(line.words, "new")
        let comment: Comment = "\(operation), \(context)"
        #expect(throws: Never.self, comment) { known = try contents() }
        var done = before
        switch operation {
        case .add, .update: done.passwords[name] = "new"
        case .delete: done.passwords[name] = nil
        case .deleteKey:
            (done.keys["\(name)@1"], done.currentKeys) = (nil, before.currentKeys.subtracting(["\(name)@1"]))
        case .importSecrets: for number in 1...3 { done.passwords["item_\(step)_\(number)"] = "imported" }
        case .generate: done.passwords[name] = known.passwords[name].flatMap { $0.isEmpty ? nil : $0 } ?? "missing"
        case .rename: (done.passwords[name], done.passwords["\(name)-renamed"]) = (nil, "old")
        case .createKey, .rotate, .importIdentity:
            if operation == .importIdentity { done.certificateCount += 2 }
            let made = "\(name)@\(operation == .rotate ? 2 : 1)"
            done.keys[made] = known.keys[made] ?? "missing"
            done.currentKeys = before.currentKeys.subtracting(["\(name)@1"]).union([made])
        case .rekey, .replaceUnlockKey:
            let hasRekeyed = try storeEpoch() > epoch
            try #require(hasRekeyed || !isAcknowledged, comment)
            if hasRekeyed { codeFile = name }
            try #require(try codeOpensStore(), comment)
        }
        try #require(known == done || (known == before && !isAcknowledged), comment)
        let diagnosis = try machine.diagnose()
        try #require(diagnosis.isHealthy, "\(comment): \(diagnosis.findings)")
        try retireOldItems()
    }

    private func prepare(for operation: Operation, name: String) throws {
        if [.update, .delete, .rename].contains(operation) {
            try machine.open().set(name, to: "old")
            known.passwords[name] = "old"
        } else if [.deleteKey, .rotate].contains(operation) {
            known.keys["\(name)@1"] = try machine.open().createKey(named: name).publicKey.fingerprint
            known.currentKeys.insert("\(name)@1")
        } else if operation == .importSecrets {
            try machine.write((1...3).map { "item_\(step)_\($0)=imported\n" }.joined(), to: "secrets.env")
        } else if operation == .importIdentity {
            try machine.run(
                """
                new='openssl req -x509 -newkey ed25519 -nodes'
                $new -subj /CN=issuer -keyout issuer.key -out issuer.crt
                $new -subj /CN=leaf -keyout leaf.key -out leaf.crt -CA issuer.crt -CAkey issuer.key
                cat leaf.key leaf.crt issuer.crt > identity.pem
                """)
        }
    }

    /// Keeps each check quick, while earlier writes still have to outlast several later faults.
    private func retireOldItems() throws {
        guard known.keys.count > 8 || known.passwords.count > 20 else { return }
        let keychain = try machine.open()
        for name in known.keys.keys where name.hasPrefix("item") {
            try keychain.delete(.privateKeys.named(name).includingRetired())
        }
        for name in known.passwords.keys where name.hasPrefix("item") {
            try keychain.delete(.genericPasswords.account(name))
        }
        try keychain.deleteAll(.certificates)
        keychain.close()
        known = try contents()
    }

    /// It throws unless every listed key works.
    private func contents() throws -> Contents {
        let keychain = try machine.open()
        defer { keychain.close() }
        var contents = Contents(passwords: try keychain.passwords(), keys: [:], currentKeys: [])
        contents.certificateCount = try keychain.count(.certificates)
        for key in try keychain.all(.privateKeys.includingRetired()) {
            try key.requireWorking()
            let name = "\(key.name ?? "")@\(key.version ?? 0)"
            contents.keys[name] = try key.publicKey.fingerprint
            if !key.isRetired { contents.currentKeys.insert(name) }
        }
        return contents
    }

    private func storeEpoch() throws -> UInt64 { try Settings(in: Home(machine.home)).identity.epoch }

    private func codeOpensStore() throws -> Bool {
        let code = try RecoveryCode(Secret(machine.read(codeFile)))
        return try Store(SQLiteBackEnd(path: machine.store), throughAnySlotWith: code.slotSecret, identity: nil) != nil
    }
}
