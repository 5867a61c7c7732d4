// The generator of the fixture of what 1.1.0 added. A committed fixture is never made again; a release that adds more
// extends this and gets its own:
//
//     KEYHOLD_NEW_FIXTURE=$PWD/Tests/FormatTests/Fixtures/added-in-VERSION scripts/test --filter newAdditions
import Foundation
import Keyhold
import KeyholdStore
import TestSupport
import Testing

/// Where a sample of the formats that are newer than 1.0.0 comes from.
enum Additions: CaseIterable {
    /// The release made it.
    case committed
    /// The code under test has just made it.
    case fresh

    static let generated: Result<Sample, any Error> = Result {
        let sample = try Sample()
        try Program.run(
            ["dbus-run-session", "--", "\(repositoryRoot)/Tests/FormatTests/make-additions"],
            environment: ["PATH": "\(Program.buildDirectory):/usr/bin:/bin"], directory: sample.directory.path)
        let keychain = try sample.open()
        let guarded = KeyOptions(label: "enclave", accessControl: AccessControl(requiring: .applicationPassword))
        let block = try #require(try keychain.createUnstoredKey(options: guarded).dataRepresentation)
        try FileSystem.replace(sample.path("enclave.key"), with: Bytes(block))
        try interruptDeletion(in: keychain)
        keychain.close()
        try sample.removeLocalFiles()

        // These use a copy, since they would finish that deletion, fill the log and change items.
        let copy = try Sample(copying: sample.directory.path)
        let opened = try copy.open()
        try sample.saveExpected(opened.entries())
        opened.close()
        try Conversation(in: copy).record(to: sample.path(Conversation.fileName))
        return sample
    }

    func sample() throws -> Sample {
        switch self {
        case .committed: try Sample(copying: "\(repositoryRoot)/Tests/FormatTests/Fixtures/added-in-1.1.0")
        case .fresh: try Sample(copying: Self.generated.get().directory.path)
        }
    }

    /// Leaves what a crash does between deleting a key's record and destroying the key.
    private static func interruptDeletion(in keychain: Keychain) throws {
        try keychain.createKey(named: "doomed")
        let store = try keychain.core.store
        let record = try #require(
            try store.read { try $0.all(.privateKey) }.first { $0.fields[text: .name] == "doomed" })
        let intent = try store.makeIntent(.destroy, fields: record.fields)
        try store.write { writer in
            try writer.delete(record)
            try writer.begin(intent)
        }
    }
}
