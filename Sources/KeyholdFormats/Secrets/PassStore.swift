import Glibc

/// Reads the directory that `pass` keeps. Each entry comes from `gpg` through a pipe, so no plain copy is on a disk.
package struct PassStore {
    private let root: String
    private let isPartial: Bool
    /// The paths of the entries below the root.
    private var paths: [String] = []
    private var omissions: [String] = []

    /// - Parameter isPartial: Whether to go on past what cannot be read, and name it in the file's `omissions`.
    package static func read(_ directory: String, service: String, isPartial: Bool) throws -> SecretsFile {
        var store = PassStore(root: directory, isPartial: isPartial)
        try store.search("", within: [])
        guard !store.paths.isEmpty else {
            throw KeychainError(
                .invalidInput, "the directory \(directory.quoted) holds no .gpg file",
                nextStep: "name the directory that pass keeps, such as ~/.password-store")
        }
        var entries: [SecretsFile.Entry] = []
        for path in store.paths {
            // gpg may ask for a passphrase at each entry, so a lost cause ends before the next.
            try store.refuseOmissions()
            do {
                let name = String(decoding: path.utf8.dropLast(".gpg".count), as: UTF8.self)
                let record = SecretRecord(name: name, value: try store.decrypt(path))
                entries.append(SecretsFile.Entry(place: path.quoted, records: [record]))
            } catch let error as KeychainError where error.code == .systemFailure {
                store.omissions.append("\(path.quoted), which gpg did not decrypt")
            } catch let error as KeychainError {
                throw error.concerning(path.quoted)
            }
        }
        try store.refuseOmissions()
        return SecretsFile(entries: entries, service: service, omissions: store.omissions)
    }

    /// Links are followed, as `pass` follows them. `ancestors` are the directories that one must not lead back to.
    private mutating func search(_ prefix: String, within ancestors: [String]) throws {
        let directory = FileSystem.absolute("\(root)/\(prefix)")
        guard !ancestors.contains(directory) else { return }
        for name in try FileSystem.entries(of: "\(root)/\(prefix)").sorted() where name != ".git" {
            let (path, status) = (prefix + name, FileSystem.status(of: "\(root)/\(prefix)\(name)"))
            let isEntry = name.utf8.reversed().starts(with: ".gpg".utf8.reversed())
            if status?.isDirectory == true {
                try search("\(path)/", within: ancestors + [directory])
            } else if isEntry, status?.isRegularFile == true {
                paths.append(path)
            } else if isEntry {
                omissions.append("\(path.quoted), which is a broken link, no file, or not named in UTF-8")
            } else if !path.split(separator: "/").contains(where: { $0.hasPrefix(".") }) {
                // Hidden files, such as .gpg-id and those in .extensions, are the store's own settings.
                omissions.append("\(path.quoted), which is not a .gpg file")
            }
        }
    }

    private func decrypt(_ path: String) throws -> Secret {
        let options = (ProcessEnvironment["PASSWORD_STORE_GPG_OPTS"] ?? "").split(separator: " ").map(String.init)
        let terminal = ProcessEnvironment["GPG_TTY"] ?? ttyname(STDIN_FILENO).map { String(cString: $0) }
        let text = try ChildProcess.output(
            of: ["gpg"] + options + ["--quiet", "--batch", "--output", "-", "--decrypt", "--", "\(root)/\(path)"],
            environment: ChildProcess.withoutPIN.merging(["GPG_TTY": terminal]) { $1 }, limit: Limits.valueSize)
        // pass ends a password with a line end, which is no part of it.
        let isOneLine = text.withUnsafeBytes { $0.firstIndex(of: 0x0A) } == text.count - 1
        return isOneLine && text.revealString() != nil ? text.slice(0..<text.count - 1) : text
    }

    private func refuseOmissions() throws {
        guard !isPartial, !omissions.isEmpty else { return }
        throw KeychainError(
            .invalidInput, "nothing was imported, since this would be left out: \(omissions.listed)",
            nextStep: "mend that, or add --partial to import the rest")
    }
}
