import KeyholdBase
import TestSupport

/// An initialized, empty software token of opencryptoki, with a daemon of its own.
package final class OpenCryptokiToken: Sendable {
    /// The token takes no more than eight characters.
    package let pin: String = "plum-41"
    package let uri: String
    /// The command through which a program must run to reach this token.
    package let launcher: [String]
    private let server: BackgroundServer
    private let directory: TemporaryDirectory

    package init() throws {
        let module = try SystemLibrary.path(of: "pkcs11/libopencryptoki.so", fromPackage: "opencryptoki")
        uri = "pkcs11:token=keyhold?module-path=\(module)"
        directory = try TemporaryDirectory()
        let idFile = "\(directory.path)/pid"
        server = try BackgroundServer(
            ["\(repositoryRoot)/Tests/TokenSupport/start-opencryptoki", directory.path], environment: [:]
        ) { FileSystem.exists(idFile) }
        let id = String(decoding: try FileSystem.read(idFile, limit: 32).dropLast(), as: UTF8.self)
        launcher = ["nsenter", "--target", id, "--user", "--mount", "--ipc", "--preserve-credentials", "--wd=."]

        let pins = ["USER_PIN": pin, "FACTORY_OFFICER_PIN": "87654321"]
        let tool = launcher + ["pkcs11-tool", "--module", module, "--so-pin", "env:FACTORY_OFFICER_PIN"]
        try Program.run(tool + ["--init-token", "--label", "keyhold"], environment: pins)
        try Program.run(tool + ["--init-pin", "--login", "--pin", "env:USER_PIN"], environment: pins)
    }
}
