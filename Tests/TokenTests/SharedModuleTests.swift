import CPKCS11
import Foundation
import Keyhold
import KeyholdPKCS11
import Testing
import TokenSupport

// Nested, because these tests disturb the process's one installed SoftHSM, and so must take turns with its other users.
extension RealModuleTests {
    /// Keyhold beside another library that has logged in to the same module in the same process.
    final class SharedModuleTests {
        let message = Data("ship it".utf8)
        let module: CK_FUNCTION_LIST
        let home: TemporaryDirectory
        let keychain: Keychain
        let key: PrivateKey
        let slot: CK_SLOT_ID
        let session: CK_SESSION_HANDLE

        init() throws {
            let token = try RealToken.shared(.softHSM)
            let library = try #require(dlopen(try TokenURI(token.uri)[text: .modulePath], RTLD_NOW))
            let list = unsafeBitCast(try #require(dlsym(library, "C_GetFunctionList")), to: CK_C_GetFunctionList.self)
            var functions: UnsafeMutablePointer<CK_FUNCTION_LIST>?
            try #require(list(&functions) == CKR_OK)
            let module = try #require(functions).pointee

            var (slots, count, session) = ([CK_SLOT_ID](repeating: 0, count: 2), CK_ULONG(2), CK_SESSION_HANDLE())
            var pin = Bytes(token.pin.utf8)
            try #require(module.C_GetSlotList(1, &slots, &count) == CKR_OK)
            try #require(
                module.C_OpenSession(slots[0], CKF_SERIAL_SESSION | CKF_RW_SESSION, nil, nil, &session) == CKR_OK)
            try #require(module.C_Login(session, CKU_USER, &pin, CK_ULONG(token.pin.utf8.count)) == CKR_OK)
            (self.module, slot, self.session) = (module, slots[0], session)

            home = try TemporaryDirectory()
            keychain = try Keychain.create(
                home: home.path, setup: Keychain.Setup(token: token.uri), pin: .value(Secret(token.pin)))
            key = try keychain.createKey()
        }

        deinit {
            keychain.close()
            _ = module.C_CloseAllSessions(slot)
        }

        @Test("Closing a keychain leaves the other user logged in") func closingAKeychainLeavesTheOtherUserLoggedIn() {
            keychain.close()
            var info = CK_SESSION_INFO()
            #expect(module.C_GetSessionInfo(session, &info) == CKR_OK)
            #expect(info.state == CKS_RW_USER_FUNCTIONS)
        }

        @Test(
            "Signing goes on after the module's other user logs out, closes sessions or finalizes",
            arguments: ["C_Logout", "C_CloseAllSessions", "C_Finalize"])
        func signingGoesOnAfterTheOtherUserCalls(function: String) throws {
            let status =
                switch function {
                case "C_Logout": module.C_Logout(session)
                case "C_CloseAllSessions": module.C_CloseAllSessions(slot)
                default: ModuleEnvironment.unchanged { module.C_Finalize(nil) }
                }
            try #require(status == CKR_OK)
            try key.publicKey.verify(key.sign(message), for: message)
        }
    }
}
