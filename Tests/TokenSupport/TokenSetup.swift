import KeyholdBase
import KeyholdPKCS11
import TestSupport

/// How each real module is brought up.
struct TokenSetup {
    var uri: TokenURI = TokenURI()
    var environment: [String: String]
    var servers: [BackgroundServer] = []

    private init(label: String, module: String, environment: [String: String]) {
        uri[text: .token] = label
        uri[text: .modulePath] = module
        self.environment = environment
    }

    static func softHSM(in directory: String, pin: String) throws -> TokenSetup {
        let token = PrivateSoftHSM(directory: directory)
        try token.create(pin: Secret(pin))
        return TokenSetup(
            label: PrivateSoftHSM.label, module: try SystemLibrary.softHSM(),
            environment: ["SOFTHSM2_CONF": token.configurationPath])
    }

    static func nss(in directory: String, pin: String) throws -> TokenSetup {
        try FileSystem.replace("\(directory)/pin", with: Secret(pin + "\n"))
        try Program.run(["certutil", "-N", "-d", "sql:\(directory)", "-f", "\(directory)/pin"])
        let module = try SystemLibrary.path(of: "libsoftokn3.so", fromPackage: "libnss3")
        var setup = TokenSetup(label: "NSS Certificate DB", module: module, environment: [:])
        setup.uri[text: .initializationText] = "configdir='sql:\(directory)'"
        return setup
    }

    static func p11Kit(in directory: String, pin: String) throws -> TokenSetup {
        try PrivateSoftHSM(directory: directory).create(pin: Secret(pin))
        // A copy of the client for each server lets one process reach several.
        let installed = try SystemLibrary.path(of: "pkcs11/p11-kit-client.so", fromPackage: "p11-kit-modules")
        let client = "\(directory)/p11-kit-client.so"
        try FileSystem.replace(client, with: FileSystem.read(installed, limit: 1 << 26), mode: 0o700)
        var setup = TokenSetup(
            label: PrivateSoftHSM.label, module: client,
            environment: ["P11_KIT_SERVER_ADDRESS": "unix:path=\(directory)/socket"])
        setup.servers = [try startP11KitServer(in: directory)]
        return setup
    }

    static func startP11KitServer(in directory: String) throws -> BackgroundServer {
        let token = PrivateSoftHSM(directory: directory)
        // A server that was killed in mid-login has emptied the token's file, which looking at the token mends.
        _ = try TokenSearch(.privateSoftHSM(token))
        let socket = "\(directory)/socket"
        try FileSystem.remove(socket)
        return try BackgroundServer(
            [
                "p11-kit", "server", "--foreground", "--name", socket, "--provider", SystemLibrary.softHSM(),
                "pkcs11:token=\(PrivateSoftHSM.label)",
            ], environment: ["SOFTHSM2_CONF": token.configurationPath]
        ) { BackgroundServer.isListening(at: socket) }
    }

    static func tpm(in directory: String, pin: String) throws -> TokenSetup {
        let module = try SystemLibrary.path(of: "pkcs11/libtpm2_pkcs11.so", fromPackage: "libtpm2-pkcs11-1")
        let (chip, bus) = ("\(directory)/tpm", "\(directory)/bus")
        let environment = [
            "DBUS_SESSION_BUS_ADDRESS": "unix:path=\(bus)", "TPM2_PKCS11_TCTI": "tabrmd:bus_type=session",
            "TPM2_PKCS11_STORE": directory, "TPM2_PKCS11_BACKEND": "esysdb", "TPM2_PKCS11_LOG_LEVEL": "0",
            "TSS2_LOG": "all+none",
        ]
        var setup = TokenSetup(label: "keyhold", module: module, environment: environment)
        func start(_ arguments: String..., isReady: () -> Bool) throws {
            setup.servers.append(try BackgroundServer(arguments, environment: environment, isReady: isReady))
        }
        try start(
            "swtpm", "socket", "--tpm2", "--tpmstate", "dir=\(directory)", "--server", "type=unixio,path=\(chip)",
            "--ctrl", "type=unixio,path=\(chip).ctrl", "--flags", "not-need-init,startup-clear"
        ) { BackgroundServer.isListening(at: chip) && BackgroundServer.isListening(at: "\(chip).ctrl") }
        try start("dbus-daemon", "--session", "--nofork", "--address=unix:path=\(bus)") {
            BackgroundServer.isListening(at: bus)
        }
        let question = [
            "dbus-send", "--session", "--print-reply", "--dest=org.freedesktop.DBus", "/",
            "org.freedesktop.DBus.GetNameOwner", "string:com.intel.tss2.Tabrmd",
        ]
        try start("tpm2-abrmd", "--session", "--allow-root", "--tcti=swtpm:path=\(chip)") {
            (try? Program.run(question, environment: environment)) != nil
        }
        let withPINs = environment.merging(["USER_PIN": pin, "OFFICER_PIN": "officer-\(pin)"]) { $1 }
        let tool = ["pkcs11-tool", "--module", module, "--so-pin", "env:OFFICER_PIN"]
        try Program.run(tool + ["--init-token", "--label", "keyhold"], environment: withPINs)
        try Program.run(
            tool + ["--token-label", "keyhold", "--init-pin", "--login", "--pin", "env:USER_PIN"], environment: withPINs
        )
        return setup
    }
}
