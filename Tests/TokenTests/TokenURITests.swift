import Harness
import KeyholdBase
import KeyholdPKCS11
import Testing

struct TokenURITests {
    @Test(
        "A URI has one spelling",
        arguments: [
            ("pkcs11:", "pkcs11:"),
            (" PKCS11:object=a+b;token=My%20Token\n", "pkcs11:token=My%20Token;object=a%2Bb"),
            ("pkcs11:id=%01", "pkcs11:id=%01"),
            ("pkcs11:id=01", "pkcs11:id=%30%31"),
            ("pkcs11:token=", "pkcs11:token="),
            ("pkcs11:token=clé", "pkcs11:token=cl%C3%A9"),
            ("pkcs11:module-path=/m.so;token=a", "pkcs11:token=a?module-path=/m.so"),
            ("pkcs11:?pin-source=/p&module-name=m", "pkcs11:?module-name=m&pin-source=/p"),
        ])
    func aURIHasOneSpelling(text: String, spelling: String) throws {
        #expect(try TokenURI(text).description == spelling)
        #expect(try TokenURI(spelling) == TokenURI(text))
    }

    @Test(
        "A malformed URI is refused without repeating its values",
        arguments: [
            "token=hunter2", "pkcs11:hunter2", "pkcs11:tokne=hunter2", "pkcs11:token=a;token=hunter2",
            "pkcs11:id=hunter2%1",
            "pkcs11:id=%zzhunter2", "pkcs11:?pin-value=hunter2", "pkcs11:pin-value=hunter2",
            "pkcs11:?module-path=hunter2%00",
        ])
    func aMalformedURIIsRefusedWithoutRepeatingItsValues(text: String) throws {
        let error = try #require(failure { try TokenURI(text) })
        #expect(error.code == .invalidInput)
        #expect(!error.description.contains("hunter2"))
    }
}
