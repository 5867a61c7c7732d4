import FoundationEssentials
import Keyhold

extension Option {
    static let beside: Option = Option(
        "beside", help: "Write even a single file's signature beside it, for a pattern that may match only one")
}

/// The files that a signing command is given, and where each signature goes: that of one file to `-o` or standard
/// output, and those of several beside their files. All is checked before anybody is asked for a PIN.
struct SigningBatch {
    private let report: Report
    private let jobs: [(path: String, destination: Destination)]
    /// For each file whose signature replaces one of another kind.
    private let warnings: [String: String]

    /// `suffix` makes a signature's name from its file's, as `.sig` does.
    init(_ invocation: Invocation, of kind: SignatureKind, suffix: String) throws {
        let paths = invocation.operands.isEmpty ? ["-"] : invocation.operands
        let isBeside = paths.count > 1 || invocation.has(.beside)
        guard !isBeside || !(invocation.has(.output) || paths.contains("-")) else {
            throw invocation.usageError(
                "with several files or --beside, each is signed to FILE\(suffix), so neither -o nor standard input can be used"
            )
        }
        let inputs = Set(paths.compactMap(FileSystem.resolved))
        report = invocation.report
        var warnings: [String: String] = [:]
        jobs = try paths.map { path in
            // Only a check: opening a pipe twice would lose its writer.
            if FileSystem.status(of: path).map({ $0.isRegularFile || $0.isDirectory }) ?? true {
                _ = try Input.open(path)
            }
            let output = isBeside ? path + suffix : invocation[.output]
            let clash = output.flatMap(FileSystem.resolved).flatMap { inputs.contains($0) ? $0 : nil }
            if isBeside, clash != nil {
                throw KeychainError(
                    .invalidInput, "writing \((path + suffix).quoted) would replace one of the command's own inputs",
                    nextStep:
                        "leave the *\(suffix) files out of the list; those of the files that you sign are replaced")
            }
            if isBeside, let former = SignatureKind(ofFile: path + suffix), former != kind {
                // Plain `sign` has always replaced whatever was there, and scripts may rely on that.
                guard kind == .bare, !invocation.has(.beside) else {
                    throw KeychainError(
                        .duplicateItem,
                        "\((path + suffix).quoted) exists, and is not \(kind.rawValue), so nothing was signed",
                        nextStep: "move it away, or sign that file by itself with -o")
                }
                warnings[path] =
                    "warning: \((path + suffix).quoted) was \(former.rawValue), and is now \(kind.rawValue)"
            }
            return (path, try Destination(output, for: invocation, sparing: [clash]))
        }
        self.warnings = warnings
    }

    /// `nil` if there are several files.
    var onlyDestination: Destination? { jobs.count == 1 ? jobs[0].destination : nil }

    /// Writes nothing, so that a file which cannot be signed leaves no half-signed release.
    func signatures(by sign: (OpenFile) throws -> Data) throws -> [Data] {
        try jobs.map { try sign(Input.open($0.path)) }
    }

    /// Writes each signature as `encode` gives it. With `--json`, it reports `facts` and the list `signatures`.
    func deliver(
        _ signatures: [Data], about facts: [(name: String, value: JSON)], encodedBy encode: (Data) -> Data = { $0 }
    ) throws {
        var results: [JSON] = []
        for ((path, destination), signature) in zip(jobs, signatures) {
            do {
                if destination.path != nil || !report.isJSON { try destination.write(encode(signature)) }
            } catch let error as KeychainError where !results.isEmpty {
                throw error.concerning(
                    "wrote the signatures of the \(results.count) before \(path.quoted), and no more")
            }
            if let warning = warnings[path] { Report.note(warning) }
            results.append([
                "file": JSON(path), "output": JSON(destination.path),
                "signature": JSON(signature.base64EncodedString()),
            ])
        }
        guard report.isJSON else { return }
        let json = JSON.object(facts + [("signatures", .list(results))])
        try jobs[0].destination.path == nil ? report.details(json) : report.done("wrote every signature", json)
    }
}
