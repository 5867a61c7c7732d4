import KeyholdBase
import KeyholdPKCS11
import KeyholdTesting
import TokenSupport

/// A private token behind the faulty module. Its logins last as long as it does.
final class FaultyDevice: Sendable {
    let scratch: TemporaryDirectory
    let faults: TokenFaults
    let address: TokenAddress
    private let logins = Monitor<[TokenLogin]>([])

    init() throws {
        scratch = try TemporaryDirectory()
        faults = try TokenFaults()
        let token = PrivateSoftHSM(directory: scratch.path)
        try faults.wrap(token)
        try token.create(pin: rightPIN)
        address = .privateSoftHSM(token)
    }

    deinit { logOut() }

    @discardableResult func logIn(
        _ pin: Secret = rightPIN, isAttended: Bool = false, adjust: (inout TokenPolicy) -> Void = { _ in }
    ) throws -> TokenLogin {
        var policy = TokenPolicy()
        policy.home = scratch.path
        adjust(&policy)
        let login = try TokenLogin(address, pin: pin, isAttended: isAttended, policy: policy)
        logins.withLock { $0.append(login) }
        return login
    }

    func logOut() { for login in logins.withLock({ $0 }) { login.close() } }
}
