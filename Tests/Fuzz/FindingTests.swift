import KeyholdBase
import KeyholdStore
import Testing

@testable import Keyhold
@testable import KeyholdPKCS11

/// What the fuzzer has found, kept so that it stays mended.
@Suite struct FuzzFindingTests {
    @Test(
        "SoftHSM's token directory is read as SoftHSM reads it",
        arguments: ["/a\u{85}b", "/a\u{2028}b", "/a\u{A0}", "/a b"], ["\n", " \t\r\n", "#\u{301} note"])
    func tokenDirectoryIsReadByteByByte(path: String, ending: String) {
        #expect(SoftHSMConfiguration.tokenDirectory(in: "directories.tokendir = \(path)\(ending)".bytes) == path)
    }

    @Test("A stored key family cannot steer a terminal") func aStoredKeyFamilyCannotSteerATerminal() throws {
        #expect(try FuzzTarget.storeBlobs.run(Fields([.keyFamily: "ed25\u{1B}[2J".bytes]).encoded))
    }

    @Test("A daemon's answer that explains nothing still gives a cause", arguments: [Message.Kind.failure, .restart])
    func anEmptyFailureIsExplained(kind: Message.Kind) throws {
        let error = try #require(throws: KeychainError.self) { try Message(kind).requiringSuccess() }
        #expect(error.code == .invalidInput && error.reason.contains("protocol"))
    }
}
