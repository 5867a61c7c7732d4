import FoundationEssentials
import Glibc
import Keyhold

/// A file that the user named, where `-` or no name is standard input.
enum Input {
    static func open(_ path: String?) throws -> OpenFile {
        guard let path, path != "-" else { return .standardInput }
        do {
            guard FileSystem.status(of: path)?.isDirectory != true else {
                throw KeychainError.system("read \(path.quoted)", errno: EISDIR)
            }
            return try OpenFile(path: path)
        } catch let error as KeychainError {
            throw error.recoded(as: .invalidInput)
        }
    }

    /// Reads a whole file, such as a key or a signature, and names it in whatever `parse` finds wrong.
    static func parse<Result>(_ path: String?, limit: Int = KeyFile.sizeLimit, _ parse: (Secret) throws -> Result)
        throws -> Result
    {
        let file = try open(path)
        let contents = try file.readAll(limit: limit)
        do {
            return try parse(contents)
        } catch let error as KeychainError {
            throw error.concerning(file.name)
        }
    }
}

/// Where a command's data goes. It is checked before the work, and written only after it.
struct Destination {
    /// `nil` for standard output.
    let path: String?
    let report: Report

    init(_ path: String?, for invocation: Invocation, sparing inputs: [String?] = []) throws {
        self.path = path == "-" || path == "/dev/stdout" ? nil : path
        report = invocation.report
        guard let path = self.path else { return }
        guard !path.isEmpty, FileSystem.status(of: path)?.isDirectory != true,
            let directory = FileSystem.resolved(FileSystem.parent(of: path))
        else {
            throw KeychainError(
                .invalidInput, "cannot write \(path.quoted): it is a directory, or its directory does not exist",
                nextStep: "check the path")
        }
        let target = FileSystem.resolved(path) ?? "\(directory)/\(path.split(separator: "/").last ?? "")"
        let secrets = [
            invocation[.pinFile], invocation[.soPINFile], invocation[.passphraseFile], invocation[.filePassphraseFile],
            ProcessEnvironment["KEYHOLD_PIN_FILE"],
        ]
        let isKeychain = (try? Home(invocation[.home]))?.reserves(target) == true
        guard isKeychain || (inputs + secrets).contains(where: { $0.flatMap(FileSystem.resolved) == target }) else {
            return
        }
        throw KeychainError(
            .invalidInput,
            "writing \(path.quoted) would replace \(isKeychain ? "part of the keychain" : "one of the command's own inputs")",
            nextStep: "name another output file")
    }

    private var isTerminal: Bool { path == nil && !report.isJSON && isatty(STDOUT_FILENO) == 1 }

    func requireFitForBinary(alternative: String = "") throws {
        guard isTerminal else { return }
        throw KeychainError(
            .invalidInput, "binary output would garble the terminal",
            nextStep: "redirect it, or add -o FILE\(alternative)")
    }

    /// A secret's file is for its owner alone. Any other keeps its mode, or gets the usual one.
    func write(_ data: some ContiguousBytes, isSecret: Bool = false) throws {
        guard let path else { return try OpenFile.standardOutput.write(data) }
        guard let (target, mode) = FileSystem.replaceable(path, isSecret: isSecret) else {
            return try OpenFile(path: path, flags: O_WRONLY | O_APPEND).write(data)
        }
        try Signals.heldOff { try FileSystem.replace(target, with: data, mode: mode) }
    }

    /// Hands over a result of any size, which `produce` writes piece by piece. A file appears only if that succeeds.
    func stream(isSecret: Bool = false, _ produce: ((UnsafeRawBufferPointer) throws -> Void) throws -> Void) throws {
        if let path {
            try FileSystem.write(output: path, isSecret: isSecret, produce)
            return try reportWritten(to: path, about: [])
        }
        guard report.isJSON || (isSecret && isTerminal) else {
            return try produce { try OpenFile.standardOutput.write($0) }
        }
        // JSON must know whether all of it is text, and a terminal gets it escaped.
        let limit = 64 << 20
        var (pieces, count): ([Secret], Int) = ([], 0)
        try produce { piece in
            count += piece.count
            guard count <= limit else {
                throw KeychainError(
                    .invalidInput, "the result is larger than the \(describeSize(limit)) that JSON or a terminal takes",
                    nextStep: "add -o FILE")
            }
            pieces.append(Secret(piece))
        }
        try deliver(value: Secret(joining: pieces))
    }

    private func reportWritten(to path: String, about facts: [(name: String, value: JSON)]) throws {
        guard report.isJSON else { return }
        try report.done(
            "wrote \(path.quoted)", .object([("output", JSON(path)), ("value", .null), ("base64", .null)] + facts))
    }

    /// Hands over a command's whole result. With `--json`, standard output gets an object that holds it or says where
    /// it went, and any `facts` about it.
    func deliver(_ data: some ContiguousBytes, isSecret: Bool = false, about facts: [(name: String, value: JSON)] = [])
        throws
    {
        if path != nil || !report.isJSON { try write(data, isSecret: isSecret) }
        if let path { return try reportWritten(to: path, about: facts) }
        guard report.isJSON else { return }
        try data.withUnsafeBytes { try DataReport(data: $0, facts: facts).print() }
    }

    func deliver(_ text: String, about facts: [(name: String, value: JSON)]) throws {
        try deliver(Bytes(text.utf8), about: facts)
    }

    /// Hands over a user's own bytes as they are, except on a terminal, which they must not be able to steer.
    func deliver(value: some ContiguousBytes) throws {
        guard isTerminal else { return try deliver(value, isSecret: true) }
        try Memory.require(value.withUnsafeBytes { 16 * $0.count }, for: "showing this on a terminal")
        let lines = value.withUnsafeBytes { String(decoding: $0, as: UTF8.self) }.split(
            separator: "\n", omittingEmptySubsequences: false)
        try Report.print(
            lines.dropLast(lines.last?.isEmpty == true ? 1 : 0).map { String($0).printable + "\n" }.joined())
    }
}
