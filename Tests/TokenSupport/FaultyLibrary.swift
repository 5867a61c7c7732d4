import KeyholdBase
import KeyholdPKCS11
import TestSupport

/// A token behind the faulty module, compiled as a shared library for child processes.
///
/// `TokenFaults(stateFile:)` steers it and reads its counters, which all the processes share.
package final class FaultyLibrary: Sendable {
    package let uri: String
    package let modulePath: String
    package let pin: String
    package let stateFile: String
    package let environment: [String: String]
    private let directory: TemporaryDirectory

    package init(pin: String = "246810") throws {
        self.pin = pin
        directory = try TemporaryDirectory()
        let token = PrivateSoftHSM(directory: directory.path)
        try token.create(pin: Secret(pin))
        // Under this name, Keyhold takes the locks that the SoftHSM inside needs.
        modulePath = "\(directory.path)/libsofthsm2-faulty.so"
        stateFile = "\(directory.path)/faults"
        var uri = TokenURI()
        uri[text: .modulePath] = modulePath
        self.uri = uri.description
        environment = [
            "SOFTHSM2_CONF": token.configurationPath, "FAULTY_TOKEN_MODULE": try SystemLibrary.softHSM(),
            "FAULTY_TOKEN_STATE": stateFile, "FAULTY_TOKEN_PIN": pin,
        ]
        try FileSystem.replace(modulePath, with: Self.image.get(), mode: 0o700)
    }

    private static let image: Result<Bytes, any Error> = Result {
        let scratch = try TemporaryDirectory()
        defer { scratch.remove() }
        let sources = "\(FileSystem.parent(of: #filePath))/../../Sources/CFaultyToken"
        let files = try FileSystem.entries(of: sources).filter { $0.hasSuffix(".c") }.map { "\(sources)/\($0)" }
        let flags = try Program.run(["pkg-config", "--cflags", "p11-kit-1"]).text.split(whereSeparator: \.isWhitespace)
        // Without -Bsymbolic, a program that also links the module statically would lend it its own functions.
        let options = ["-shared", "-fPIC", "-pthread", "-Wl,-Bsymbolic", "-DFAULTY_TOKEN_SHARED"]
        let output = "\(scratch.path)/module.so"
        try Program.run(["cc", "-o", output] + options + flags.map(String.init) + files + ["-ldl"])
        return try FileSystem.read(output, limit: 1 << 24)
    }
}
