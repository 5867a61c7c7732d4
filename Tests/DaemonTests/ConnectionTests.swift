import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

@testable import KeyholdDaemon

/// What passes between a client and the daemon below the library's calls.
@Suite(.blocking) struct ConnectionTests {
    let test: TestKeychain

    init() throws { test = try TestKeychain() }

    private func startDaemon() throws -> Daemon {
        var configuration = KeychainKeeper.Configuration(home: try Home(test.home))
        configuration.pin = .value(test.pin)
        let daemon = try Daemon(configuration, at: "\(test.home)/socket")
        try #require(startThread { try? daemon.run() })
        return daemon
    }

    private func frame(_ kind: String, _ parts: [UInt16: Bytes] = [:]) -> Bytes {
        var fields = Fields([Field(Message.Part.kind.rawValue): Bytes(kind.utf8)])
        for (number, value) in parts { fields[Field(number)] = value }
        return Bytes(bigEndian: UInt32(fields.encoded.count)) + fields.encoded
    }

    /// Sends a hello and the frames in writes of `size` bytes, and returns the kind or the code of each answer to them.
    private func outcomes(of frames: [Bytes], at daemon: Daemon, inWritesOf size: Int = 1 << 20) throws -> [String] {
        let channel = Channel(try #require(try SocketAddress(daemon.socket).connect()).socket, sizeLimit: 1 << 20)
        // A later client may say more in its hello.
        let bytes = frame("hello", [Message.Part.version.rawValue: [9], 199: [1]]) + frames.joined()
        for start in stride(from: 0, to: bytes.count, by: size) {
            try channel.stream.write(Bytes(bytes[start...].prefix(size)), until: nil)
        }
        #expect(try channel.receive(until: nil)[number: .version] == 1)
        return try frames.map { _ in
            let answer = try channel.receive(until: nil)
            return answer[text: .code] ?? answer[text: .kind] ?? ""
        }
    }

    @Test("A request that the daemon understands only in part is refused, and changes nothing") func partly() throws {
        try test.keychain.service("app").set("kept", for: "ann")
        let daemon = try startDaemon()
        defer { daemon.stop() }
        let all: [UInt16: Bytes] = [Message.Part.recordClass.rawValue: [1], Message.Part.isBroad.rawValue: [1]]
        let deletions = [199: [1], 999: [1], Message.Part.limit.rawValue: Bytes(1...9)].sorted { $0.key < $1.key }.map {
            frame("delete", all.merging([$0.key: $0.value]) { first, _ in first })
        }
        #expect(
            try outcomes(of: [frame("begin")] + deletions + [frame("commit")], at: daemon)
                == ["done", "invalid-input", "unsupported", "unsupported", "done"])
        #expect(
            try outcomes(of: [frame("begin"), frame("delete", all), frame("commit", [199: [1]])], at: daemon)
                == ["done", "done", "unsupported"])
        #expect(try test.keychain.count(.genericPasswords) == 1)
        // Nobody is asked for the PIN on behalf of a request that would fail anyway.
        #expect(
            try outcomes(of: [frame("lock"), frame("frobnicate"), frame("count", [199: [1]])], at: daemon)
                == ["done", "unsupported", "unsupported"])
    }

    @Test("Frames are told apart however they are cut", arguments: [1, 3, 4095, 4097, 1 << 20]) func cuts(size: Int)
        throws
    {
        let daemon = try startDaemon()
        defer { daemon.stop() }
        let frames = [0, 4040, 1, 5000, 0].map {
            frame("status", [Message.Part.reason.rawValue: Bytes(repeating: 0x61, count: size < 4 ? $0 % 100 : $0)])
        }
        #expect(try outcomes(of: frames, at: daemon, inWritesOf: size) == frames.map { _ in "done" })
    }

    @Test("A change goes through at once on a restarted daemon, and is made only once") func restart() throws {
        let first = try startDaemon()
        let keychain = try Keychain.connect(to: first.socket, options: Keychain.Options(reconnectTimeout: .zero))
        // A call from another thread during a transaction leaves the client with two idle connections.
        try keychain.transaction { _ in
            let count = Monitor<Int?>(nil)
            try #require(startThread { count.withLock { $0 = (try? keychain.count(.privateKeys)) ?? -1 } })
            #expect(try count.wait { $0 } == 0)
        }
        first.stop()
        let second = try startDaemon()
        defer { second.stop() }
        try keychain.createKey(in: .store)
        #expect(try keychain.count(.privateKeys) == 1)
    }
}
