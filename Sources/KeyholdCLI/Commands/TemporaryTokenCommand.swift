import Glibc
import Keyhold
import KeyholdPKCS11

extension Command {
    static let tokenTemp: Command = Command(
        name: "token temp", summary: "Run a command with a throw-away SoftHSM token and keychain in its environment",
        operands: ["COMMAND..."],
        example: "keyhold token temp -- pytest"
    ) { invocation in
        let status = try Signals.heldOff {
            let directory = try TemporaryDirectory()
            defer { directory.remove() }
            let pin = try Randomness.bytes(count: 16).hex
            let keychain = try Keychain.create(home: directory.path, pin: .value(Secret(pin)))
            let token = try keychain.core.token.info
            keychain.close()
            let environment: [String: String?] = [
                "KEYHOLD_HOME": directory.path, "KEYHOLD_PIN": pin, "KEYHOLD_TOKEN_URI": token.uri.description,
                "KEYHOLD_TOKEN_LABEL": token.label,
                "PKCS11_MODULE_PATH": token.source.path,
                "SOFTHSM2_CONF": keychain.core.home.privateToken.configurationPath,
            ]
            return try ChildProcess(invocation.operands, environment: environment).waitRelayingSignals()
        }
        if status != 0 { throw ChildStatus(status: status) }
    }
}
