import KeyholdPKCS11
import KeyholdStore

/// A copy of a store in a file of its own, perhaps with the files of its private token.
struct Backup {
    let path: String
    let progress: ProgressReport

    init(path: String, progress: Keychain.ProgressHandler?) {
        self.path = path
        self.progress = progress ?? { _, _ in }
    }

    func write(from core: OpenKeychain, includingToken: Bool) throws -> [StrandedItem] {
        try core.home.requireForeign(path)
        let token = try includingToken ? privateToken(of: core) : nil
        var stranded: [StrandedItem] = []
        try FileSystem.create(FileSystem.absolute(path)) { staging in
            let target = try SQLiteBackEnd.create(path: staging)
            defer { target.close() }
            // A key is on the token before the store lists it. So the token is read last, and has every listed key.
            var tokenKeys: [(fields: Fields, item: StrandedItem)] = []
            try core.store.copier.copy(to: target, keepsTokenSlots: true, progress: progress) {
                guard let token else { return [] }
                return try SoftHSMArchive(of: token).files.map { file in
                    var fields = Fields([.path: Bytes(file.path.utf8), .owner: core.owner])
                    fields.recordClass = .tokenFile
                    fields[.nonce] = try Randomness.bytes(count: PersistentReference.nonceSize)
                    return (fields, file.contents)
                }
            } visit: { record in
                guard let item = StrandedItem(record) else { return }
                if token != nil, record.fields.isOnToken {
                    tokenKeys.append((record.fields, item))
                } else {
                    stranded.append(item)
                }
            }
            guard !tokenKeys.isEmpty else { return }
            let stranding = try Stranding(core)
            stranded += try tokenKeys.filter { try !stranding.tokenHolds($0.fields) }.map(\.item)
        }
        return stranded
    }

    private func privateToken(of core: OpenKeychain) throws -> PrivateSoftHSM {
        guard case .privateSoftHSM(let token) = try core.settings.tokenAddress(in: core.home) else {
            throw KeychainError(
                .unsupported, "only a private SoftHSM token can go into a backup, and this keychain has another",
                nextStep: "back up the store alone, and the token in its vendor's way")
        }
        // The token's slot is of no use while the token is sealed inside.
        guard try core.store.slots().contains(where: { $0.kind != .token }) else {
            throw KeychainError(
                .notPermitted, "nothing but the token itself would open this backup",
                nextStep: "add a recovery code first")
        }
        // The salt's file may have been lost since the login, and the token's files are of no use without it.
        PINSaltCopies(of: try core.token.info, in: core.home)?.mend(from: core.settings, isReadOnly: true)
        return token
    }

    /// The file as a store that can only be read.
    func open() throws -> SQLiteBackEnd {
        guard FileSystem.status(of: path)?.isRegularFile == true else {
            throw KeychainError(.invalidInput, "the backup \(path.quoted) is not a file", nextStep: "check the path")
        }
        var start = Bytes(repeating: 0, count: 72)
        _ = try OpenFile(path: path).read(into: &start, count: 72)
        // SQLite's mark and ours. Damage would hardly take both.
        guard
            start.starts(with: "SQLite format 3".utf8) && start[68...] != [0, 0, 0, 0]
                || start[68...].elementsEqual("KHLD".utf8)
        else {
            throw KeychainError(
                .invalidInput, "\(path.quoted) is not a Keyhold backup, or has lost its beginning",
                nextStep: "name the file that `keyhold backup` wrote, and unpack it first if it was compressed")
        }
        return try reading { try SQLiteBackEnd(path: FileSystem.absolute(path), isReadOnly: true) }
    }

    /// The doctor, to which damage is usually referred, cannot be run on a backup.
    func reading<Result>(_ body: () throws -> Result) throws -> Result {
        do {
            return try body()
        } catch let error as KeychainError where error.code == .storeDamaged {
            throw error.concerning(path.quoted).recoded(
                as: error.code,
                nextStep: "use another backup, or copy this one to store.db in an empty home, "
                    + "and there run `keyhold recover` and `keyhold doctor --salvage`")
        }
    }
}
