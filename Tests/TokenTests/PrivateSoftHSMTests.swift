import Glibc
import Harness
import KeyholdBase
import KeyholdPKCS11
import Testing
import TokenSupport

final class PrivateSoftHSMTests: Sendable {
    let scratch: TemporaryDirectory
    let address: TokenAddress

    init() throws {
        scratch = try TemporaryDirectory()
        let token = PrivateSoftHSM(directory: scratch.path)
        try token.create(pin: rightPIN)
        address = .privateSoftHSM(token)
    }

    func tokenFile() throws -> String {
        let name = try #require(FileSystem.entries(of: "\(scratch.path)/tokens").first)
        return "\(scratch.path)/tokens/\(name)/token.object"
    }

    @Test("A key outlives its login") func aKeyOutlivesItsLogin() throws {
        let first = try TokenLogin(address, pin: rightPIN)
        let key = try first.makeKey()
        #expect(try key.signsCorrectly())
        first.close()
        #expect(failure { try key.signsCorrectly() }?.code == .keychainClosed)

        let second = try TokenLogin(address, pin: rightPIN)
        defer { second.close() }
        #expect(try key.through(second).signsCorrectly())
    }

    @Test("One search serves every key that it met, and later changes are still seen")
    func aSharedSearchOnlySuggests() throws {
        let first = try TokenLogin(address, pin: rightPIN)
        let (unlockKey, keys) = (try first.makeUnlockKey(), try (0..<6).map { _ in try first.makeKey() })
        let expected = try unlockKey.signature(of: [1])
        first.close()

        var policy = TokenPolicy()
        policy.sharesFirstSearch = true
        let login = try TokenLogin(address, pin: rightPIN, policy: policy)
        defer { login.close() }
        #expect(try UnlockKey(token: login.token, id: unlockKey.id, publicKey: nil).signature(of: [1]) == expected)
        #expect(try login.makeKey().signsCorrectly())
        try keys[0].through(login).destroy { "" }
        #expect(failure { try keys[0].through(login).signsCorrectly() }?.code == .itemNotFound)
        let impostor = TokenKey(token: login.token, id: keys[1].id, publicKey: keys[2].publicKey, presence: .none)
        #expect(failure { try impostor.signsCorrectly() }?.code == .itemNotFound)
        for key in keys.dropFirst() { #expect(try key.through(login).signsCorrectly()) }
    }

    @Test("A wrong PIN is refused also while logged in") func aWrongPINIsRefusedAlsoWhileLoggedIn() throws {
        #expect(failure { try TokenLogin(address, pin: wrongPIN) }?.code == .incorrectPIN)
        #expect(failure { try TokenLogin(address, pin: "") }?.code == .missingPIN)
        let login = try TokenLogin(address, pin: rightPIN)
        defer { login.close() }
        #expect(failure { try TokenLogin(address, pin: wrongPIN) }?.code == .incorrectPIN)
    }

    @Test("A token in use is not initialized again") func aTokenInUseIsNotInitializedAgain() {
        #expect(failure { try PrivateSoftHSM(directory: scratch.path).create(pin: wrongPIN) }?.code == .keychainExists)
    }

    @Test("Tokens that come and go see only their own keys") func tokensThatComeAndGoSeeOnlyTheirOwnKeys() async throws
    {
        let steady = try TokenLogin(address, pin: rightPIN)
        defer { steady.close() }
        let steadyKey = try steady.makeKey()
        let outcomes = try await concurrently(6) {
            try (0..<5).allSatisfy { _ in
                let other = try PrivateSoftHSMTests()
                let login = try TokenLogin(other.address, pin: rightPIN)
                defer { withExtendedLifetime(other) { login.close() } }
                let key = try login.makeKey()
                return try login.token.keys().map(\.id) == [key.id] && key.signsCorrectly()
                    && steadyKey.signsCorrectly()
            }
        }
        #expect(outcomes.allSatisfy { $0 })
    }

    @Test("A token file cut short is mended", arguments: [0, 8, 100]) func aTokenFileCutShortIsMended(length: Int)
        throws
    {
        let key = try { login in try withExtendedLifetime(login) { try login.makeKey() } }(
            TokenLogin(address, pin: rightPIN))
        #expect(truncate(try tokenFile(), off_t(length)) == 0)

        let login = try TokenLogin(address, pin: rightPIN)
        defer { login.close() }
        #expect(try key.through(login).signsCorrectly())
    }

    @Test("A running process survives the mending") func aRunningProcessSurvivesTheMending() throws {
        let login = try TokenLogin(address, pin: rightPIN)
        defer { login.close() }
        let key = try login.makeKey()
        #expect(truncate(try tokenFile(), 0) == 0)
        #expect(try key.signsCorrectly())
        #expect(try login.makeKey().signsCorrectly())
        #expect(try TokenSearch(address).tokens.contains { $0.label == PrivateSoftHSM.label })
    }

    @Test("Mending keeps a changed PIN") func mendingKeepsAChangedPIN() throws {
        let login = try TokenLogin(address, pin: rightPIN)
        try login.token.changePIN(to: "a newer PIN")
        login.close()
        #expect(truncate(try tokenFile(), 0) == 0)
        #expect(failure { try TokenLogin(address, pin: rightPIN) }?.code == .incorrectPIN)
        #expect(failure { try TokenLogin(address, pin: "a newer PIN") } == nil)
    }

    @Test("No prefix of a token file counts as whole") func noPrefixOfATokenFileCountsAsWhole() throws {
        let file = try FileSystem.read(tokenFile(), limit: 1 << 16)
        #expect(SoftHSMTokenFile(file) != nil)
        #expect(file.indices.allSatisfy { SoftHSMTokenFile(Bytes(file[..<$0])) == nil })
    }

    @Test("A token works wherever it is moved", arguments: ["moved", "with space", "odd#name=1", "clé"])
    func aTokenWorksWhereverItIsMoved(name: String)
        throws
    {
        let destination = try TemporaryDirectory()
        try FileSystem.move(scratch.path, to: "\(destination.path)/\(name)")
        #expect(failure { try TokenLogin(address, pin: rightPIN) }?.code == .tokenAbsent)
        let moved = PrivateSoftHSM(directory: "\(destination.path)/\(name)")
        let login = try TokenLogin(.privateSoftHSM(moved), pin: rightPIN)
        defer { withExtendedLifetime(destination) { login.close() } }
        #expect(try login.makeKey().signsCorrectly())
    }
}
