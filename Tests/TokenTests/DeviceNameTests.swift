import Harness
import Keyhold
import TestSupport
import Testing

@testable import TokenSupport

@Suite struct DeviceNameTests {
    @Test("A TPM is found by its name: with no token, with one, and with two") func tpm() throws {
        let chip = try RealToken(.tpm)
        let emptyStore = try TemporaryDirectory()
        defer { withExtendedLifetime((chip, emptyStore)) {} }
        var user = try Workspace(environment: chip.environment, pin: chip.pin)
        user.environment["TPM2_PKCS11_STORE"] = emptyStore.path
        let officer = try user.write("officer-orchard-17", to: "officer.pin")
        try user.isRefused("init", "--token", "tpm", with: .tokenAbsent, saying: "--token tpm --new-token")

        try user.run(keyhold: "init", "--token", "tpm", "--new-token", "--so-pin-file", officer)
        try user.keepsAPassword()
        #expect(try user.run(keyhold: "token", "show", "TPM", "--json").contains("token=keyhold"))
        try user.run(keyhold: "init", "--home", "second", "--token", "tpm")

        let module = try SystemLibrary.path(of: "pkcs11/libtpm2_pkcs11.so", fromPackage: "libtpm2-pkcs11-1")
        try user.run(
            keyhold: "init", "--home", "third", "--token", "pkcs11:token=other?module-path=\(module)", "--new-token",
            "--so-pin-file", officer)
        let refusal = try user.attempt(keyhold: ["init", "--home", "fourth", "--token", "tpm"])
        let choices = refusal.errors.split(separator: "'").filter { $0.hasPrefix("pkcs11:") }
        #expect(refusal.status == 4 && choices.count == 2, "\(refusal.errors)")
        for choice in choices {
            #expect(choice.hasSuffix("/libtpm2_pkcs11.so"))
            try user.run(keyhold: "token", "show", String(choice))
        }
    }

    @Test("A TPM that does not answer is reported as absent") func absentTPM() throws {
        var user = try Workspace(environment: ["TPM2_PKCS11_BACKEND": "esysdb"], pin: "plum-orchard-41")
        user.environment["TPM2_PKCS11_STORE"] = user.directory.path
        user.environment["TPM2_PKCS11_TCTI"] = "device:\(user.directory.path)/no-chip"
        let refusal = try user.attempt(keyhold: ["init", "--token", "tpm"])
        #expect(refusal.status == 7 && refusal.errors.contains("no TPM is found"), "\(refusal.errors)")
    }

    @Test(
        "A variable names the module",
        arguments: [("yubikey", "KEYHOLD_YUBIKEY_MODULE"), ("tpm", "KEYHOLD_TPM_MODULE")])
    func aVariableNamesTheModule(name: String, variable: String) throws {
        let token = try RealToken(.softHSM)
        defer { withExtendedLifetime(token) {} }
        var user = try Workspace(environment: token.environment, pin: token.pin)
        user.environment[variable] = "\(user.directory.path)/missing.so"
        try user.isRefused("init", "--token", name, with: .moduleUnavailable, saying: variable)
        user.environment[variable] = try SystemLibrary.softHSM()
        #expect(try user.run(keyhold: "token", "show", name).contains("SoftHSM"))
    }

    @Test("A misspelt device, or an option that does not suit it, is named in the error") func mistakesAreNamed() throws
    {
        let user = try Workspace(environment: [:], pin: "plum-orchard-41")
        try user.isRefused("init", "--token", "ubikey", with: .invalidInput, saying: "yubikey, tpm")
        try user.isRefused("init", "--token", "yubikey", "--new-token", with: .invalidInput, saying: "--new-token")
    }
}
