import Foundation
import Keyhold
import Synchronization
import TestSupport

/// The `openssl` program, in a directory of its own.
struct OpenSSLProgram {
    static let passphrase = "plum-örchard-41"

    private static let keys = Mutex<[KeyType: Data]>([:])
    private let directory: TemporaryDirectory

    init(files: [String: Data] = [:]) throws {
        directory = try TemporaryDirectory()
        for (name, contents) in files { try contents.write(to: URL(fileURLWithPath: path(name))) }
    }

    /// A private key as PEM. Each type is made once, since RSA keys take long.
    static func key(_ type: KeyType) throws -> Data {
        if let key = keys.withLock({ $0[type] }) { return key }
        let kind =
            switch type.family {
            case .ellipticCurve: "EC -pkeyopt ec_paramgen_curve:P-\(type.bits)"
            case .rsa: "RSA -pkeyopt rsa_keygen_bits:\(type.bits)"
            default: type.name
            }
        let made = try OpenSSLProgram().run("genpkey -algorithm \(kind)")
        return keys.withLock { keys in
            keys[type] = keys[type] ?? made
            return keys[type] ?? made
        }
    }

    /// A self-signed certificate as PEM.
    static func certificate(for key: Data, name: String = "orchard.example") throws -> Data {
        try OpenSSLProgram(files: ["key": key]).run("req -x509 -key key -days 30 -subj /O=Orchard/CN=\(name)")
    }

    func path(_ name: String) -> String { "\(directory.path)/\(name)" }

    /// What it prints. `env:PASS` stands for ``passphrase``.
    @discardableResult func run(_ arguments: String, input: Data = Data()) throws -> Data {
        try Program.run(
            ["openssl"] + arguments.split(separator: " ").map(String.init), input: input,
            environment: ["PASS": Self.passphrase], directory: directory.path
        ).output
    }
}

extension PrivateKey {
    static func fromOpenSSL(_ type: KeyType) throws -> PrivateKey {
        try PrivateKey(importing: OpenSSLProgram.key(type))
    }
}
