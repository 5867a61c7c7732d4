import LocalAuthentication
import Security

/// Written for iOS, with no word of Keyhold.
public enum Vault {
    public static func save(_ token: Data) -> OSStatus {
        guard let control = SecAccessControlCreateWithFlags(nil, kSecAttrAccessibleWhenUnlocked, .userPresence, nil)
        else { return errSecParam }
        let item: [CFString: Any] = [
            kSecClass: kSecClassGenericPassword, kSecAttrAccessControl: control, kSecValueData: token,
        ]
        return Security.SecItemAdd(item as CFDictionary, nil)
    }

    public static func signIn() async throws -> Data? {
        let context = LAContext()
        guard try await context.evaluatePolicy(.deviceOwnerAuthentication, localizedReason: "Sign in") else {
            return nil
        }
        let query: [CFString: Any] = [
            kSecClass: kSecClassGenericPassword, kSecUseAuthenticationContext: context, kSecReturnData: true,
        ]
        var result: CFTypeRef?
        return SecItemCopyMatching(query as CFDictionary, &result) == errSecSuccess ? result as? Data : nil
    }
}
