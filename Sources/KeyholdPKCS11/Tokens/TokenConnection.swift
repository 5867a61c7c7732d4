internal import CPKCS11
import KeyholdBase
import KeyholdCrypto
import Synchronization

/// One unbroken connection to a token: a pool of sessions, and the key handles that are valid on them.
final class TokenConnection: Sendable {
    private struct Pool {
        var idle: [TokenSession]
        /// Sessions that are open or being opened.
        var count: Int = 1
        var limit: Int
        var isRetired: Bool = false
        /// A newer connection exists, whose sessions may have the same handles as those still lent out here.
        var isSuperseded: Bool = false
    }

    let profile: DeviceProfile
    let info: TokenInfo
    /// Private key handles, by public key.
    let handles: Mutex<[KeyMaterial: CK_OBJECT_HANDLE]> = Mutex([:])
    let shortlist: KeyShortlist?
    private let module: Module
    private let pool: Monitor<Pool>
    /// A line to the card that was opened before the login, and that any reset since then has broken.
    private let card: Mutex<PIVCard?>

    init(first session: TokenSession, limit: Int, card: PIVCard?, sharesFirstSearch: Bool) {
        self.card = Mutex(card)
        info = session.token
        profile = info.profile
        shortlist = sharesFirstSearch && profile.searchReadsEveryObject ? KeyShortlist() : nil
        module = session.module
        pool = Monitor(Pool(idle: [session], limit: limit))
    }

    var isRetired: Bool { pool.withLock { $0.isRetired } }

    /// A PIV card is asked, since its module would not notice that another program has ended the login, and would then
    /// replay a PIN that may have been changed.
    var isAlive: Bool {
        let card = card.withLock { $0 }
        guard !isRetired else { return false }
        guard profile.isPIVCard else { return true }
        if module.library.generation == info.generation, card?.keepsLogin != false { return true }
        retire()
        return false
    }

    func forgetHandle(of key: KeyMaterial) {
        handles.withLock { $0[key] = nil }
    }

    @inline(__always) func withSession<Result>(_ body: (TokenSession) throws -> Result) throws -> Result {
        let session = try borrow()
        do {
            let result = try body(session)
            giveBack(session)
            return result
        } catch {
            replace(session)
            throw error
        }
    }

    /// Lends no more sessions.
    func retire() {
        pool.withLock { $0.isRetired = true }
        card.withLock { $0 = nil }
        pool.wakeAll()
    }

    /// Closes every session, which logs out, after waiting a while for those that are in use. False if some still are.
    @discardableResult func close(patience: Duration = .seconds(3)) -> Bool {
        retire()
        let isUnused = pool.wait(upTo: patience) { $0.idle.count == $0.count ? true : nil }
        let idle = pool.withLock { pool in
            pool.isSuperseded = true
            pool.count -= pool.idle.count
            return exchange(&pool.idle, with: [])
        }
        for session in idle { session.close() }
        return isUnused ?? false
    }

    private func borrow() throws -> TokenSession {
        while true {
            let idle: TokenSession? = try pool.wait { pool -> TokenSession?? in
                guard !pool.isRetired else { throw KeychainError(status: CKR_SESSION_CLOSED, from: "C_OpenSession") }
                if let session = pool.idle.popLast() { return session }
                guard pool.count < pool.limit else { return .none }
                pool.count += 1
                return .some(nil)
            }
            if let idle { return idle }
            do {
                return try TokenSession(module: module, token: info)
            } catch {
                // A token with no session to spare is served by those that we have.
                let isFull = (error as? KeychainError)?.hasStatus(CKR_SESSION_COUNT) == true
                let canShare = pool.withLock { pool in
                    pool.count -= 1
                    if isFull { pool.limit = max(pool.count, 1) }
                    return isFull && pool.count > 0
                }
                pool.wakeAll()
                guard canShare else { throw error }
            }
        }
    }

    private func giveBack(_ session: TokenSession) {
        let isRetired = pool.withLock { pool in
            if pool.isSuperseded { session.abandon() } else { pool.idle.append(session) }
            return pool.isRetired
        }
        if isRetired { pool.wakeAll() } else { pool.wakeOne() }
    }

    /// A failed call may leave an operation active. The new session opens first, since closing the last one logs out.
    private func replace(_ session: TokenSession) {
        guard !isRetired else { return giveBack(session) }
        let replacement = try? TokenSession(module: module, token: info)
        session.close()
        if let replacement { return giveBack(replacement) }
        pool.withLock { $0.count -= 1 }
        pool.wakeAll()
    }
}
