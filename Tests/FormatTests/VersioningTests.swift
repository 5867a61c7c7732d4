import Foundation
import Harness
import Keyhold
import KeyholdStore
import TestSupport
import Testing

/// What this version does with what a later one has written.
@Suite struct VersioningTests {
    let sample: Sample

    init() throws { sample = try Sample(copying: Sample.committed) }

    @Test("A newer format is refused, and nothing is changed", arguments: ["store.db", "settings.json"])
    func newerFormatIsRefused(in file: String) throws {
        if file == "store.db" {
            try Program.run(["sqlite3", sample.store, "UPDATE header SET format = 2; ALTER TABLE header DROP proofs"])
        } else {
            try FileSystem.replace("\(sample.home)/\(file)", with: Secret(#"{"format": 3, "other": []}"#))
        }
        let files = ["home/store.db", "home/settings.json"]
        let before = try files.map(sample.contents)
        for way in Sample.Way.allCases { #expect(failure { try sample.open(by: way) }?.code == .newerFormat) }
        let diagnosis = try Keychain.diagnose(home: sample.home, pin: sample.pin, treatment: .salvage)
        #expect(diagnosis.findings.compactMap(\.problem) == [.newerFormat])
        #expect(try files.map(sample.contents) == before)
        #expect(try FileSystem.entries(of: sample.home).sorted() == ["settings.json", "softhsm", "store.db"])
    }

    @Test("A newer backup is refused") func aNewerBackupIsRefused() throws {
        let backup = sample.path("epoch-1.backup")
        try Program.run(["sqlite3", backup, "UPDATE header SET format = 2"])
        let home = sample.path("restored")
        let code = try sample.credential(.recoveryCode)
        #expect(
            failure { try Keychain.restore(from: backup, using: code, home: home, pin: sample.pin) }?.code
                == .newerFormat)
        #expect(!FileSystem.exists(home))
    }

    @Test("Unknown fields survive updates, rekeys and backups") func unknownFieldsSurviveUpdatesRekeysAndBackups()
        throws
    {
        let keychain = try sample.open()
        defer { keychain.close() }
        for recordClass in [
            RecordClass.genericPassword, .internetPassword, .certificate, .privateKey, .publicKey, .secretKey,
        ] {
            try overwrite(recordClass, in: keychain, with: Fields([Field(19): [1], Field(60000): [2, 3]]))
        }
        func relabel<Item>(_ query: Query<Item>) throws {
            #expect(try keychain.updateAll(query.limit(1)) { $0.attributes.label = "changed" } == 1)
        }
        try relabel(.genericPasswords)
        try relabel(.internetPasswords)
        try relabel(.certificates)
        try relabel(.privateKeys)
        try relabel(.publicKeys)
        try relabel(.secretKeys)
        try keychain.upsert(GenericPassword(service: "guarded", account: "1", value: "replaced"))
        try sample.rekey(keychain)
        try keychain.backup(to: sample.path("new.backup"))
        for file in ["home/store.db", "new.backup"] {
            let records = try Reading(file, of: sample, by: .recoveryCode).records.map(\.attributes)
            #expect(records.count { $0["label"] == "changed" } == 6)
            #expect(
                try records.count { $0["unknown19"] == "01" && $0["unknown60000"] == "0203" } == sample.expected.count)
        }
    }

    @Test("Unknown settings survive a rekey") func unknownSettingsSurviveARekey() throws {
        let path = "\(sample.home)/settings.json"
        let edits = #"s/"epoch"/"later": [1.50, {"a": null}], &/; s/"kind"/"deeper": true, &/"#
        try Program.run(["sed", "-i", edits, path])
        let keychain = try sample.open()
        defer { keychain.close() }
        try sample.rekey(keychain)
        let settings = try JSONReader.object(in: FileSystem.read(path, limit: 1 << 16))
        #expect(settings["epoch"].serialized == "3")
        #expect(settings["later"].serialized == #"[1.50,{"a":null}]"#)
        #expect(settings["unlock"]["deeper"].serialized == "true")
    }

    @Test("An unknown constraint is never ignored") func anUnknownConstraintIsNeverIgnored() throws {
        let keychain = try sample.open()
        defer { keychain.close() }
        try overwrite(.internetPassword, in: keychain, with: Fields([.constraints: [0x10]]))
        #expect(failure { try keychain.first(.internetPasswords) }?.code == .unsupported)
    }

    @Test("An unknown accessibility counts as the strictest") func anUnknownAccessibilityCountsAsTheStrictest() throws {
        let keychain = try sample.open()
        defer { keychain.close() }
        try overwrite(.internetPassword, in: keychain, with: Fields([.accessibility: [99]]))
        let control = try keychain.first(.internetPasswords)?.attributes.accessControl
        #expect(control?.accessibility == .whenPasscodeSetThisDeviceOnly)
    }

    private func overwrite(_ recordClass: RecordClass, in keychain: Keychain, with fields: Fields) throws {
        try keychain.core.store.write { writer in
            for record in try writer.reader.all(recordClass) { try writer.relabel(record, with: fields) }
        }
    }
}
