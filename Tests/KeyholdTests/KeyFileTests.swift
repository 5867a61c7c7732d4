import Foundation
import Harness
import Keyhold
import Testing

private let passphrase = PINSource.value(Secret(OpenSSLProgram.passphrase))

/// A PEM file as editors, mail and copying leave it.
private func variants(of file: Data) throws -> [String: Data] {
    let text = file.text
    let windows = text.replacing("\n", with: "\r\n")
    let signature = "-----BEGIN PGP SIGNATURE-----\n\niQEzBAEBCAAdFg==\n=njUN\n-----END PGP SIGNATURE-----\n"
    let parameters = "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
    let texts: [String: String] = [
        "CRLF": windows,
        "CR": text.replacing("\n", with: "\r"),
        "BOM": "\u{FEFF}" + windows,
        "indented": "    " + text.replacing("\n", with: "\n    "),
        "stray spaces": text.replacing("\n", with: " \t\u{A0}\n"),
        "blank lines": "\n\n" + text.replacing("\n", with: "\n\n"),
        "no final line end": String(text.dropLast()),
        "one line": text.replacing("\n", with: " "),
        "quoted in mail": "> " + text.replacing("\n", with: "\n> "),
        "in JSON": "{\"key\": \"\(text.replacing("\n", with: "\\n"))\"}",
        "amid text": "0 Bag Attributes\n  friendlyName: café\n\(text)Regards, Ann\n",
        "after parameters": parameters + text,
        "in signed mail": "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + text + signature,
        "bare base64": text.split(separator: "\n").dropFirst().dropLast().joined(separator: "\n"),
    ]
    var files = texts.mapValues { Data(text: $0) }
    files["UTF-16"] = ("\u{FEFF}" + windows).data(using: .utf16LittleEndian)
    files["UTF-16, big-endian"] = ("\u{FEFF}" + text).data(using: .utf16BigEndian)
    return files
}

@Suite struct KeyFileTests {
    @Test(
        "Each external form has OpenSSL's bytes, and reads back",
        arguments: [KeyType.p256, .p384, .p521, .rsa2048, .ed25519, .x25519])
    func externalForms(type: KeyType) throws {
        let openssl = try OpenSSLProgram(files: ["key": OpenSSLProgram.key(type)])
        let key = try PrivateKey.fromOpenSSL(type)
        var privateForms: [KeyFormat: String] = [.pem: "pkey", .der: "pkcs8 -topk8 -nocrypt -outform DER"]
        var publicForms: [KeyFormat: String] = [.pem: "pkey -pubout", .der: "pkey -pubout -outform DER"]
        if type.family == .rsa {
            privateForms.merge([.pkcs1PEM: "rsa -traditional", .pkcs1DER: "rsa -traditional -outform DER"]) { $1 }
            publicForms.merge([.pkcs1PEM: "rsa -RSAPublicKey_out", .pkcs1DER: "rsa -RSAPublicKey_out -outform DER"]) {
                $1
            }
        } else if type.family == .ellipticCurve {
            privateForms.merge([.sec1PEM: "ec", .sec1DER: "ec -outform DER"]) { $1 }
        }
        for (format, command) in privateForms {
            let file = try openssl.run("\(command) -in key")
            #expect(try key.export(as: format).revealData() == file, "\(format)")
            #expect(try PrivateKey(importing: file).export(as: .raw) == key.export(as: .raw), "\(format)")
            #expect(try PublicKey(importing: file) == key.publicKey, "\(format)")
        }
        for (format, command) in publicForms {
            let file = try openssl.run("\(command) -in key")
            #expect(try key.publicKey.export(as: format) == file, "\(format)")
            #expect(try PublicKey(importing: file) == key.publicKey, "\(format)")
            expectFailure(.invalidInput, "only a public key") { try PrivateKey(importing: file) }
        }
        #expect(try PrivateKey(rawRepresentation: key.export(as: .raw), family: type.family).export() == key.export())
        #expect(
            try key.publicKey.export(as: .der).suffix(key.publicKey.rawRepresentation.count)
                == key.publicKey.export(as: .raw))
        guard type.family == .ellipticCurve else {
            expectFailure(.unsupported, "cannot hold") { try key.export(as: .x963) }
            return
        }
        #expect(try PrivateKey(importing: key.export(as: .x963)).export() == key.export())
        #expect(try PublicKey(importing: key.publicKey.export(as: .x963)) == key.publicKey)
    }

    @Test("Keys and certificates load as people save them") func savedFiles() throws {
        let key = try PrivateKey.fromOpenSSL(.p256)
        let certificate = try OpenSSLProgram.certificate(for: OpenSSLProgram.key(.p256))
        for (name, file) in try variants(of: key.export().revealData()) {
            #expect(try PrivateKey(importing: file).export() == key.export(), "\(name)")
        }
        for (name, file) in try variants(of: key.publicKey.export()) {
            #expect(try PublicKey(importing: file) == key.publicKey, "\(name)")
        }
        for (name, file) in try variants(of: certificate) {
            #expect(try X509Certificate(importing: file).pemRepresentation == certificate.text, "\(name)")
        }
        let trusted = try OpenSSLProgram().run("x509 -addtrust serverAuth -trustout", input: certificate)
        #expect(try X509Certificate(importing: trusted).pemRepresentation == certificate.text)
    }

    @Test(
        "A key loads with a compressed point, no public half or spelt-out parameters",
        arguments: [KeyType.p256, .p384, .p521])
    func unusualCurveKeys(type: KeyType) throws {
        let openssl = try OpenSSLProgram(files: ["key": OpenSSLProgram.key(type)])
        let key = try PrivateKey.fromOpenSSL(type)
        for options in ["-conv_form compressed", "-no_public", "-no_public -outform DER", "-param_enc explicit"] {
            #expect(
                try PrivateKey(importing: openssl.run("ec -in key \(options)")).export() == key.export(), "\(options)")
        }
        let compressed = try openssl.run("ec -in key -pubout -conv_form compressed -outform DER")
        #expect(try PublicKey(importing: compressed) == key.publicKey)
        #expect(try PublicKey(importing: compressed.suffix(1 + (type.bits + 7) / 8)) == key.publicKey)
    }

    @Test(
        "An encrypted key opens with its passphrase alone",
        arguments: [
            "pkcs8 -topk8 -in key", "pkcs8 -topk8 -in key -outform DER", "pkcs8 -topk8 -in key -scrypt",
            "pkcs8 -topk8 -in key -v1 PBE-SHA1-3DES", "ec -in key -aes256", "ec -in key -des3",
            "ec -in key -des -provider legacy -provider default", "rsa -in rsa -traditional -aes128",
            "pkcs12 -export -inkey key -nocerts",
        ])
    func encryptedKeys(command: String) throws {
        let openssl = try OpenSSLProgram(files: ["key": OpenSSLProgram.key(.p256), "rsa": OpenSSLProgram.key(.rsa2048)])
        let file = try openssl.run("\(command) -passout env:PASS")
        let expected = try PrivateKey.fromOpenSSL(command.hasPrefix("rsa") ? .rsa2048 : .p256).publicKey
        try PrivateKey(importing: file, passphrase: passphrase).proveBySigning(for: expected)
        expectFailure(.authenticationFailed, "is encrypted") { try PrivateKey(importing: file) }
        expectFailure(.authenticationFailed, "does not open") {
            try PrivateKey(importing: file, passphrase: .value("no"))
        }
        guard file.starts(with: "-----".utf8) else { return }
        let saved = Data(text: "\u{FEFF}  " + file.text.replacing("\n", with: " \r\n  "))
        #expect(try PrivateKey(importing: saved, passphrase: passphrase).publicKey == expected)
    }

    @Test("OpenSSL opens an encrypted export") func opensslOpensAnEncryptedExport() throws {
        let file = try PrivateKey.fromOpenSSL(.p256).export(passphrase: Secret(OpenSSLProgram.passphrase)).revealData()
        #expect(file.text.hasPrefix("-----BEGIN ENCRYPTED PRIVATE KEY-----"))
        #expect(try OpenSSLProgram().run("pkey -passin env:PASS", input: file) == OpenSSLProgram.key(.p256))
    }

    @Test(
        "A PKCS#12 archive gives its identity and its chain",
        arguments: ["-passout env:PASS", "-legacy -passout env:PASS", "-passout pass:"])
    func archives(options: String) throws {
        let key = try OpenSSLProgram.key(.p256)
        let openssl = try OpenSSLProgram(files: [
            "key": key, "leaf": OpenSSLProgram.certificate(for: key),
            "chain": OpenSSLProgram.certificate(for: OpenSSLProgram.key(.p384), name: "root"),
        ])
        let archive = try openssl.run("pkcs12 -export -inkey key -in leaf -certfile chain \(options)")
        let given = options.contains("PASS") ? passphrase : nil
        let identity = try Identity(importing: archive, passphrase: given)
        try identity.privateKey.proveBySigning(for: identity.certificate.publicKey)
        #expect(identity.certificate.subjectName == "CN=orchard.example,O=Orchard")
        #expect(
            try X509Certificate.all(in: archive, passphrase: given).map(\.attributes.label) == [
                "orchard.example", "root",
            ])
        expectFailure(.invalidInput, "truncated") { try Identity(importing: archive.dropLast(9), passphrase: given) }
    }

    @Test("A bad key is refused with its cause") func badKeys() throws {
        let (key, other) = try (PrivateKey.fromOpenSSL(.p256), PrivateKey())
        let (pem, der, x963) = try (
            key.export().revealData(), key.export(as: .der).revealData(), key.export(as: .x963).revealData()
        )
        let sec1 = try key.export(as: .sec1DER).revealData()
        let rsa = try PrivateKey.fromOpenSSL(.rsa2048).export(as: .pkcs1DER).revealData()
        var lines = pem.text.split(separator: "\n")
        lines.remove(at: 2)
        let cases: [(file: Data, cause: String)] = [
            (Data(), "is empty"), (Data(text: "not a key\n"), "not a key or a certificate"),
            (pem.prefix(100), "truncated"), (Data(text: lines.joined(separator: "\n")), "truncated"),
            (der.dropLast(), "truncated"), (der.prefix(60).base64EncodedData(), "truncated"),
            (other.publicKey.rawRepresentation + x963.suffix(32), "does not match"),
            (sec1.dropLast(65) + other.publicKey.rawRepresentation, "does not match"),
            (rsa.flippingBit(at: 100), "does not match"), (x963.prefix(65) + Data(count: 32), "out of range"),
            (x963.flippingBit(at: 64), "not on its curve"), (der.flippingBit(at: der.count - 1), "not on its curve"),
            (try pem + other.export().revealData(), "2 different private keys"),
            (Data(count: (1 << 20) + 1), "limit of 1 MiB"),
        ]
        for (file, cause) in cases { expectFailure(.invalidInput, cause) { try PrivateKey(importing: file) } }
        let spki = try key.publicKey.export(as: .der)
        expectFailure(.invalidInput, "not on its curve") {
            try PublicKey(importing: spki.flippingBit(at: spki.count - 1))
        }
        expectFailure(.invalidInput, "does not match") {
            try Identity(importing: other.export().revealData() + OpenSSLProgram.certificate(for: pem))
        }
        expectFailure(.unsupported, "secp256k1") {
            try PrivateKey(importing: OpenSSLProgram().run("ecparam -name secp256k1 -genkey"))
        }
        expectFailure(.unsupported, "512-bit") { try PrivateKey.fromOpenSSL(.rsa(bits: 512)) }
    }

    @Test(
        "Nothing is encrypted to an RSA exponent that hides nothing",
        arguments: [[0, 0, 1], [0, 0, 0], [1, 0, 2]] as [[UInt8]])
    func weakExponent(exponent: [UInt8]) throws {
        let good = try PrivateKey.fromOpenSSL(.rsa2048).publicKey.rawRepresentation
        expectFailure(.invalidInput, "exponent") {
            try PublicKey(rawRepresentation: good.dropLast(3) + exponent, family: .rsa)
        }
    }

    @Test("A key or a certificate that is cut anywhere is refused, and one that is changed anywhere is no other key")
    func damageAnywhere() throws {
        let key = try PrivateKey.fromOpenSSL(.p256)
        let der = try key.export(as: .der).revealData()
        for offset in der.indices {
            expectFailure(.invalidInput) { try PrivateKey(importing: der.prefix(offset)) }
            #expect([nil, key.publicKey].contains(try? PrivateKey(importing: der.flippingBit(at: offset)).publicKey))
        }
        let certificate = try X509Certificate(importing: OpenSSLProgram.certificate(for: der)).derRepresentation
        for offset in stride(from: 0, to: certificate.count, by: 3) {
            expectFailure(.invalidInput) { try X509Certificate(importing: certificate.prefix(offset)) }
            #expect(
                (try? X509Certificate(importing: certificate.flippingBit(at: offset)))?.derRepresentation != certificate
            )
        }
    }
}
