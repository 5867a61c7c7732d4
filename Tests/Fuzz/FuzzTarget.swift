import KeyholdBase

/// One parser under test. A new parser joins with a row in ``all``.
struct FuzzTarget: Sendable, CustomStringConvertible {
    let name: String
    /// Inputs that the parser accepts, for the fuzzer to start from.
    let seeds: @Sendable () throws -> [Bytes]
    /// Parses one input, and returns whether it was accepted. Whatever it throws is a finding.
    let run: @Sendable (Bytes) throws -> Bool

    static let all: [FuzzTarget] = [
        .keyFile, .text, .tokenURI, .commandLine, .storeBlobs, .settings, .softHSM, .recoveryCode, .references, .ecdsa,
        .json, .secretsFile, .passwordTable, .x509, .revocationList, .jose, .ssh, .frame, .requests, .answers, .grants,
        .ageHeader, .ageArmor, .ageRecipients, .agePlugin,
        .cosignRequest, .cleartext,
    ]

    var description: String { name }
}

struct BrokenPromise: Error {
    let promise: String
}

func check(_ holds: Bool, _ promise: String) throws {
    guard holds else { throw BrokenPromise(promise: promise) }
}

/// `nil` if `parse` refuses its input the way it should: with a cause and a next step that are safe on a terminal.
func accepted<Result>(_ parse: () throws -> Result) throws -> Result? {
    do {
        return try parse()
    } catch let error as KeychainError {
        try check(!error.reason.isEmpty && !error.nextStep.isEmpty, "an error has a cause and a next step")
        try check(
            !error.description.unicodeScalars.contains { $0.isUnsafeToShow && $0 != "\n" },
            "an error is safe to show: \(error.description.printable)")
        return nil
    }
}

extension Bytes {
    var text: String { String(decoding: self, as: UTF8.self) }
}

extension String {
    var bytes: Bytes { Bytes(utf8) }

    /// The text as Windows tools save it.
    var wideBytes: Bytes { [0xFF, 0xFE] + utf16.flatMap { Bytes(bigEndian: $0).reversed() } }
}
