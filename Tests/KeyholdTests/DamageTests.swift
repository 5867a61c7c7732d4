import Foundation
import Harness
import Keyhold
import KeyholdTesting
import TestSupport
import Testing

@Suite(.alsoThroughDaemon) struct DamageTests {
    @Test("One damaged item does not hide the rest, and never looks absent unasked") func skipping() throws {
        let test = try TestKeychain()
        for account in ["a", "b", "c"] { try test.keychain.service("app").set(account, for: account) }
        try Program.run(["sqlite3", test.home + "/store.db", "UPDATE records SET attributes = x'00' WHERE id = 2"])
        let reported = Monitor<[KeychainError.Code]>([])
        let skipping = test.keychain.skippingDamagedItems { error in reported.withLock { $0.append(error.code) } }

        #expect(try test.keychain.service("app").string(for: "c") == "c")
        expectFailure(.storeDamaged) { try test.keychain.all(.genericPasswords) }
        #expect(try skipping.all(.genericPasswords).map(\.account) == ["a", "c"])
        #expect(reported.withLock { $0 } == [.storeDamaged])
        expectFailure(.storeDamaged) { try skipping.deleteAll(.genericPasswords) }
    }

    @Test(
        "An empty value, as an unset variable gives, does not let a delete take every key without it",
        arguments: [Query.privateKeys.tag(""), .privateKeys.label(""), .privateKeys.location(.store)])
    func emptyCondition(query: Query<PrivateKey>) throws {
        try withTestKeychain { keychain in
            try keychain.createKey(in: .store)
            expectFailure(.notPermitted) { try keychain.delete(query) }
            #expect(try keychain.count(.privateKeys) == 1)
        }
    }
}
