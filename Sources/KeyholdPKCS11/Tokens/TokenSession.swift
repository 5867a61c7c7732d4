internal import CPKCS11
import KeyholdBase

/// An open PKCS#11 session. It serves one caller at a time, which its pool sees to.
final class TokenSession: @unchecked Sendable {
    let module: Module
    let token: TokenInfo
    let handle: CK_SESSION_HANDLE
    /// tpm2-pkcs11 keeps the pointer to a mechanism's parameters, and reads them in the operation's last step.
    var activeMechanism: Mechanism?
    private(set) lazy var unwrappedKeys: UnwrappedKeys = UnwrappedKeys(of: self)
    private var isOpen: Bool = true

    init(module: Module, token: TokenInfo) throws {
        var handle = CK_SESSION_HANDLE()
        func open(_ flags: CK_FLAGS) throws {
            try module.call("C_OpenSession", in: token.generation) {
                $0.pointee.C_OpenSession?(token.slot, flags, nil, nil, &handle)
            }
        }
        do {
            // Some HSMs refuse read-only sessions, and write-protected cards refuse the other kind.
            try open(CKF_SERIAL_SESSION | CKF_RW_SESSION)
        } catch let error as KeychainError where error.hasStatus(CKR_TOKEN_WRITE_PROTECTED) {
            try open(CKF_SERIAL_SESSION)
        }
        self.module = module
        self.token = token
        self.handle = handle
    }

    deinit { close() }

    func close() {
        // No caller could act on a failure.
        if isOpen { try? call("C_CloseSession") { $0.pointee.C_CloseSession?(handle) } }
        isOpen = false
    }

    /// Forgets a handle that the module may have given to a newer session.
    func abandon() { isOpen = false }

    @inline(__always) func call(_ name: StaticString, _ body: (ModuleLibrary.Functions) -> CK_RV?) throws {
        try module.call(name, in: token.generation, body)
    }

    /// Throws if the token has dropped the session.
    func isLoggedIn() throws -> Bool {
        var info = CK_SESSION_INFO()
        try call("C_GetSessionInfo") { $0.pointee.C_GetSessionInfo?(handle, &info) }
        return info.state != CKS_RO_PUBLIC_SESSION && info.state != CKS_RW_PUBLIC_SESSION
    }

    /// With no PIN, the token's own pad takes it. Returns false, having checked nothing, if already logged in.
    @discardableResult func logIn(as user: CK_USER_TYPE, pin: Secret?) throws -> Bool {
        do {
            try module.lock.whileWriting {
                try Self.withPIN(pin) { text, count in
                    try call("C_Login") { $0.pointee.C_Login?(handle, user, text, count) }
                }
            }
            return true
        } catch let error as KeychainError
            where error.hasStatus(CKR_USER_ALREADY_LOGGED_IN) && user != CKU_CONTEXT_SPECIFIC
        {
            return false
        }
    }

    func logOut() throws { try call("C_Logout") { $0.pointee.C_Logout?(handle) } }

    func setPIN(from oldPIN: Secret?, to newPIN: Secret) throws {
        try module.lock.whileWriting {
            try Self.withPIN(oldPIN) { old, oldCount in
                try Self.withPIN(newPIN) { new, newCount in
                    try call("C_SetPIN") { $0.pointee.C_SetPIN?(handle, old, oldCount, new, newCount) }
                }
            }
        }
    }

    func mechanisms() throws -> [CK_MECHANISM_TYPE] {
        try module.list("C_GetMechanismList", in: token.generation) {
            $0.pointee.C_GetMechanismList?(token.slot, $1, $2)
        }
    }

    static func withPIN<Result>(_ pin: Secret?, _ body: (UnsafeMutablePointer<UInt8>?, CK_ULONG) throws -> Result)
        rethrows -> Result
    {
        guard let pin else { return try body(nil, 0) }
        return try pin.withPointer { try body(UnsafeMutablePointer(mutating: $0), CK_ULONG(pin.count)) }
    }
}
