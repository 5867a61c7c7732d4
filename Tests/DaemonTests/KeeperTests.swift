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

    @Test("Where any client can restart the daemon, a lock outlasts the restart") mutating func rememberedLock() throws
    {
        configuration.remembersLock = true
        KeychainKeeper(configuration).close()
        #expect(try KeychainKeeper(configuration).keychain(for: .current, asking: nil).count(.privateKeys) == 1)
        try KeychainKeeper(configuration).lock(for: .current)
        expectFailure(.keychainLocked) { try KeychainKeeper(configuration).keychain(for: .current, asking: nil) }
    }

    @Test("Another user's results are bounded, and they are not told of the owner's files") func otherUser() throws {
        let other = Peer(user: 4242, groups: [], process: 0)
        let grant = Grant(holder: .user(other.user), accessGroup: "default", key: nil, rights: .read)
        _ = try GrantsFile(in: configuration.home).change(as: "add-grant") { grants in
            grants = [grant]
            return grant
        }
        let (keeper, budget) = (KeychainKeeper(configuration), ResultBudget())
        try FileSystem.move("\(test.home)/softhsm", to: "\(test.home)/away")
        #expect(
            failure { try keeper.keychain(for: other, asking: nil) }?.reason == "the daemon cannot open its keychain")
        try FileSystem.move("\(test.home)/away", to: "\(test.home)/softhsm")
        let value = Secret(Data(count: Limits.valueSize))
        for account in "abcd" {
            try keeper.keychain(for: .current, asking: nil).add(GenericPassword(account: "\(account)", value: value))
        }
        expectFailure(.busy, "64 MiB") {
            try keeper.keychain(for: other, asking: nil, results: budget).all(.genericPasswords)
        }
        #expect(
            try keeper.keychain(for: other, asking: nil, results: budget).all(.genericPasswords.limit(3)).count == 3)
    }

    @Test("A daemon that started without its token serves once that is there") func absentToken() throws {
        let keeper = KeychainKeeper(configuration)
        try FileSystem.move("\(test.home)/softhsm", to: "\(test.home)/away")
        expectFailure(.tokenAbsent) { try keeper.keychain(for: .current, asking: nil) }
        try FileSystem.move("\(test.home)/away", to: "\(test.home)/softhsm")
        #expect(try keeper.keychain(for: .current, asking: nil).count(.privateKeys) == 1)
    }
}
