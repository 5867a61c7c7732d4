import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

@testable import KeyholdDaemon

@Suite(.blocking) struct KeeperTests {
    let test: TestKeychain
    var configuration: KeychainKeeper.Configuration

    init() throws {
        test = try TestKeychain()
        try test.keychain.createKey(named: "key", in: .store)
        test.keychain.close()
        configuration = KeychainKeeper.Configuration(home: try Home(test.home))
        configuration.pin = .value(test.pin)
    }

    @Test("A suspend locks before the next request, closes what was handed out, and ends the daemon's own PIN")
    mutating func suspend() throws {
        let asleep = Monitor(Duration.seconds(500))
        configuration.timeAsleep = { asleep.withLock { $0 } }
        let keeper = KeychainKeeper(configuration)
        let key = try #require(try keeper.keychain(for: .current, asking: nil).first(.privateKeys))
        #expect(keeper.status.isUnlocked)
        asleep.withLock { $0 += .seconds(30) }
        expectFailure(.keychainLocked) { try keeper.keychain(for: .current, asking: nil) }
        expectFailure(.keychainClosed) { try key.sign(Data()) }
    }

    @Test("A wrong PIN of the daemon's own is tried once, however many ask") mutating func wrongPIN() throws {
        let reads = Monitor(0)
        configuration.pin = .callback {
            reads.withLock { $0 += 1 }
            return "not the PIN"
        }
        let keeper = KeychainKeeper(configuration)
        for _ in 0..<3 { expectFailure(.keychainLocked) { try keeper.keychain(for: .current, asking: nil) } }
        #expect(reads.withLock { $0 } == 1)
    }

    @Test("A daemon that started without its token serves once that is there") func absentToken() throws {
        let keeper = KeychainKeeper(configuration)
        try FileSystem.move("\(test.home)/softhsm", to: "\(test.home)/away")
        expectFailure(.tokenAbsent) { try keeper.keychain(for: .current, asking: nil) }
        try FileSystem.move("\(test.home)/away", to: "\(test.home)/softhsm")
        #expect(try keeper.keychain(for: .current, asking: nil).count(.privateKeys) == 1)
    }
}
