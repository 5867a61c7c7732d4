import FoundationEssentials

/// The variables in a `.env` file or a flat JSON object.
package struct SecretsFile: Sendable {
    package typealias Variable = (name: String, value: Secret, line: Int)

    /// In the file's order, each name once.
    package private(set) var variables: [Variable] = []

    package init(_ file: Secret) throws {
        try KeyFile.requireWithinLimit(file)
        var text = try SavedText.utf8(from: Bytes(copying: file))
        defer { text.wipe() }
        var seen: [String: Variable] = [:]
        for variable in try JSONReader.recognizes(text)
            ? JSONReader.members(in: text).map(Self.variable) : EnvironmentFile.variables(in: text)
        {
            guard let first = seen[variable.name] else {
                seen[variable.name] = variable
                variables.append(variable)
                continue
            }
            guard first.value == variable.value else {
                throw KeychainError(
                    .invalidInput,
                    "line \(variable.line): \(variable.name.quoted) has another value on line \(first.line)",
                    nextStep: "keep one of them")
            }
        }
        guard variables.isEmpty else { return }
        throw KeychainError(.invalidInput, "the input holds no variable", nextStep: "give a .env file or a JSON object")
    }

    /// A shell cannot use names with dots or hyphens, but most other programs can.
    package static func isName(_ text: String) -> Bool {
        text.first.map { $0.isLetter || $0 == "_" } == true
            && text.allSatisfy { $0.isLetter || $0.isNumber || "_.-".contains($0) }
    }

    private static func variable(_ member: JSONReader.Member) throws -> Variable {
        switch member.value {
        case .text, .number, .numeral, .bool:
            guard !member.name.isEmpty else { break }
            return (member.name, Secret(member.value.string ?? member.value.serialized), member.line)
        case .null, .list, .object: break
        }
        throw KeychainError(
            .invalidInput,
            "line \(member.line): \(member.name.quoted) is not a name with a string, a number or a boolean",
            nextStep: "write it as a string, or remove it")
    }
}

extension Keychain {
    /// Stores each variable of a `.env` file or a flat JSON object as a generic password, all of them or none.
    ///
    /// - Parameters:
    ///   - data: The file, of up to 1 MiB, in UTF-8 or UTF-16.
    ///   - service: The passwords' service. Their accounts are the variables' names.
    ///   - replacing: Whether a password that exists with another value may be replaced.
    /// - Returns: The names, in the file's order.
    /// - Throws: `invalidInput`, naming the line, if one is malformed or ambiguous, or else `duplicateItem`.
    @discardableResult public func importSecrets(
        from data: some ContiguousBytes, service: String = "", replacing: Bool = false
    ) throws -> [String] {
        try importSecrets(SecretsFile(Secret(data)), service: service, replacing: replacing)
    }

    /// Stores each variable of a `.env` file or a flat JSON object as a generic password, all of them or none.
    @discardableResult public func importSecrets(
        from data: some ContiguousBytes, service: String = "", replacing: Bool = false
    ) async throws -> [String] {
        let data = Secret(data)
        return try await lane(for: .writing).run {
            try importSecrets(from: data, service: service, replacing: replacing)
        }
    }

    package func importSecrets(_ file: SecretsFile, service: String, replacing: Bool) throws -> [String] {
        try transaction { transaction in
            for (name, value, line) in file.variables {
                let password = GenericPassword(service: service, account: name, value: value)
                do {
                    if replacing { try transaction.upsert(password) } else { try transaction.add(password) }
                } catch let error as KeychainError where error.code == .duplicateItem {
                    let existing = try? transaction.all(.genericPasswords.service(service).account(name))
                    guard existing?.allSatisfy({ $0.value == value }) != true else { continue }
                    throw KeychainError(
                        .duplicateItem,
                        "line \(line): the secret \(name.quoted) exists with another value, so nothing was imported",
                        nextStep: "ask to replace it (--replace), or use another service")
                } catch let error as KeychainError {
                    throw error.concerning("line \(line)")
                }
            }
            return file.variables.map(\.name)
        }
    }
}
