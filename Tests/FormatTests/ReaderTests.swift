import Foundation
import Keyhold
import TestSupport
import Testing

@testable import KeyholdPKCS11

/// What the Python reader, which knows only the format page, finds in a store.
struct Reading: Decodable {
    let epochs: [Int]
    let slots: [[String: String]]
    let records: [Entry]
    let intents: [[String: String]]
    let findings: [String]

    static func program(_ file: String, of sample: Sample, by way: Sample.Way, _ more: [String] = []) throws -> Program
    {
        let opening =
            switch way {
            case .token: ["--module", try SoftHSMConfiguration.libraryPath()]
            case .recoveryCode: ["--recovery-file", "recovery-code.txt"]
            case .passphrase: ["--passphrase-file", "passphrase.txt"]
            }
        try PrivateSoftHSM(directory: "\(sample.home)/softhsm").writeConfiguration()
        return try Program(
            ["/usr/bin/python3", "-B", "\(repositoryRoot)/Tests/FormatTests/reader.py", file] + opening + more,
            environment: sample.environment, directory: sample.directory.path)
    }

    init(
        _ file: String = "home/store.db", of sample: Sample, by way: Sample.Way,
        settings: String = "home/settings.json",
        _ more: [String] = []
    ) throws {
        let program = try Self.program(
            file, of: sample, by: way,
            ["--application-password-file", "application-password.txt", "--settings", settings] + more)
        try #require(program.status == 0, "\(program.errors)")
        self = try JSONDecoder().decode(Reading.self, from: program.output)
    }

    var hasUnknownFields: Bool {
        (records.map(\.attributes) + slots + intents).flatMap(\.keys).contains { $0.hasPrefix("unknown") }
    }

    func expect(_ expected: [Entry], withDeviceValues: Bool) {
        let items = records.filter { Int($0.attributes["class"] ?? "") ?? 0 <= 6 && $0.attributes["entryKind"] == nil }
        #expect(items.map(\.reference) == expected.map(\.reference))
        for (found, entry) in zip(items, expected) {
            var attributes = entry.attributes
            if attributes["isWrapped"] == nil {
                #expect(found.value == (withDeviceValues || entry.isOnToken ? entry : entry.elsewhere).value)
            } else {
                // The library shows neither a wrapped key's bit nor its value, which the reader proves by signing.
                attributes["constraints"] = "\(16 + (Int(attributes["constraints"] ?? "") ?? 0))"
            }
            #expect(found.attributes.filter { attributes[$0.key] != nil } == attributes)
        }
    }
}

@Suite struct ReaderTests {
    @Test("The page is enough to read a rekeyed store", arguments: Sample.Way.allCases, [true, false])
    func readsStore(by way: Sample.Way, isFresh: Bool) throws {
        let sample = try isFresh ? Sample.copyOfFresh() : Sample(copying: Sample.committed)
        let reading = try Reading(of: sample, by: way)
        reading.expect(try sample.expected, withDeviceValues: way == .token)
        #expect(reading.epochs == [1, 2])
        #expect(reading.intents.map { $0["intentKind"] } == ["2"])
        #expect(Set(reading.records.map { $0.attributes["class"] }) == Set((1...8).map { "\($0)" }))
        #expect(!reading.hasUnknownFields, "the page lacks a field")
    }

    @Test("A backup has no device root, device-only value or intent", arguments: Sample.Way.allCases)
    func readsBackup(by way: Sample.Way) throws {
        let sample = try Sample.copyOfFresh()
        try Program.run([Program.keyhold, "backup", sample.path("new.backup")], environment: sample.environment)
        let reading = try Reading("new.backup", of: sample, by: way)
        reading.expect(try sample.expected, withDeviceValues: false)
        #expect(reading.intents.isEmpty)
        #expect(reading.slots.map { $0["wrappedDeviceRoot"] } == [nil, nil, nil])
        #expect(Set(reading.records.compactMap { $0.attributes["deviceRoot"] }) == [""])
    }

    @Test("The page is enough to take the token out of a backup") func readsTokenFiles() throws {
        let sample = try Sample.copyOfFresh()
        try Program.run(
            [Program.keyhold, "backup", sample.path("new.backup"), "--with-token"], environment: sample.environment)
        let reading = try Reading("new.backup", of: sample, by: .recoveryCode)
        reading.expect(try sample.expected, withDeviceValues: false)
        let files = reading.records.filter { $0.attributes["class"] == "9" }
        let paths = files.compactMap { $0.attributes["path"] }
        let onDisk = try Program.run(["find", "\(sample.home)/softhsm/tokens", "-type", "f", "-printf", "%P\\n"]).text
        #expect(paths.sorted() == onDisk.split(separator: "\n").map(String.init).sorted())
        for (path, file) in zip(paths, files) {
            #expect(try file.value == sample.contents(of: "home/softhsm/tokens/\(path)").hex)
        }
    }

    @Test("A store under an RSA unlock key reads, in each size of padding, before and after a rekey")
    func readsUnderRSAKey() throws {
        let sample = try Sample()
        for name in ["pin", "application-password"] { try sample.save("a secret for this test", as: name) }
        try PrivateSoftHSM(directory: "\(sample.home)/softhsm").create(pin: sample.secret("pin"))
        try sample.makeForeignKey(type: "rsa:2048", id: "01")
        func keyhold(_ arguments: String..., input: Data = Data()) throws {
            try Program.run(
                [Program.keyhold, "--home", "rsa"] + arguments, input: input, environment: sample.environment,
                directory: sample.directory.path)
        }
        let key = "pkcs11:token=keyhold;id=%01?module-path=\(try SoftHSMConfiguration.libraryPath())"
        try keyhold("init", "--unlock-key", key, "--recovery-file", "first-code.txt")
        let values = [124, 125, 65532, 65533, 140_000].map { Data(repeating: 0x61, count: $0) }
        for value in values { try keyhold("secret", "set", "\(value.count)", input: value) }
        try FileSystem.replace(sample.path("pinned.json"), with: sample.contents(of: "rsa/settings.json"))
        for epochs in [[1], [1, 2]] {
            let reading = try Reading("rsa/store.db", of: sample, by: .token, settings: "pinned.json")
            #expect(reading.epochs == epochs)
            #expect(reading.records.map(\.value) == values.map(\.hex))
            try keyhold("rekey", "--keep-recovery-file", "first-code.txt")
        }
    }

    @Test(
        "The reader's checks can fail",
        arguments: [
            ("DELETE FROM lookups WHERE record = 1", "the indexes differ"),
            ("UPDATE records SET primary_hash = x'00' WHERE id = 1", "a primary hash differs"),
            ("DELETE FROM records WHERE id = 1", "the digest differs"),
            ("DELETE FROM slots WHERE id = 1", "the slots' hash differs"),
        ])
    func noticesChanges(change: String, fault: String) throws {
        let sample = try Sample(copying: Sample.committed)
        try Program.run(["sqlite3", sample.store, change])
        #expect(try Reading.program(sample.store, of: sample, by: .recoveryCode).errors == "reader: \(fault)\n")
    }
}
