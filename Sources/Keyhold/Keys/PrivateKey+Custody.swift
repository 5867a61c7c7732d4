import FoundationEssentials
import KeyholdPKCS11
import KeyholdStore
import Synchronization

extension PrivateKey {
    /// Holds a private key and enforces its guards. It goes by what was stored, never by attributes that a caller
    /// has changed since.
    final class Custody: Sendable {
        // Indirect, so that matching on it borrows one box instead of copying a keychain and a record.
        indirect enum Source {
            case memory(KeyMaterial)
            case keychain(Keychain, Record)
            /// A key that was named by its URI, with no keychain.
            case token(TokenLogin, Keychain.Options)
        }

        let source: Source
        let fields: Fields
        let publicKey: KeyMaterial
        let isOnToken: Bool
        let control: AccessControl
        let options: Keychain.Options
        private let isObserved: Bool
        private let uses: KeyUses
        private let abilities: TokenKeyAbilities
        let objectID: Bytes
        let presence: TokenPresence
        private let needsPresenceKey: Bool
        private let authentication: Authentication
        /// What a signature uses by default, worked out once since every signature asks.
        private let usualSignature: KeyAlgorithm?
        /// Set for a token key that nothing guards or watches, so that only its keychain's state can stand in its way.
        private let shortPath: (signer: ShortSigningPath, core: OpenKeychain)?
        /// Set once the record has been opened, since an application password takes long to check.
        private let opened: Mutex<KeyMaterial?> = Mutex(nil)

        convenience init(_ source: Source, fields: Fields) throws {
            var authentication = Authentication()
            if case .keychain(let keychain, _) = source { authentication = keychain.authentication }
            self.init(source, fields: fields, publicKey: try fields.publicKey(), authentication: authentication)
        }

        convenience init(_ other: Custody, authentication: Authentication) {
            var source = other.source
            if case .keychain(let keychain, let record) = source {
                source = .keychain(keychain.authenticated(with: authentication), record)
            }
            self.init(source, fields: other.fields, publicKey: other.publicKey, authentication: authentication)
        }

        private init(_ source: Source, fields: Fields, publicKey: KeyMaterial, authentication: Authentication) {
            self.source = source
            self.fields = fields
            self.publicKey = publicKey
            self.authentication = authentication
            isOnToken = fields.isOnToken
            control = fields.accessControl
            uses = fields.keyUses
            abilities = fields.tokenAbilities
            objectID = fields[.objectID] ?? []
            presence = fields.tokenPresence
            needsPresenceKey = fields.needsPresenceKey
            options =
                switch source {
                case .memory: Keychain.Options()
                case .keychain(let keychain, _): keychain.core.options
                case .token(_, let options): options
                }
            isObserved = options.onEvent != nil || options.timeout != nil
            let usual = try? KeyAlgorithm.preferred(for: .sign, with: publicKey.type)
            let isSupported = { [uses, isOnToken, abilities] in
                uses.allows(.sign) && (!isOnToken || abilities.allows($0))
            }
            usualSignature = usual.flatMap { isSupported($0) ? $0 : nil }
            if case .keychain(let keychain, _) = source, isOnToken, control.constraints.isEmpty, !isObserved,
                let hash = usualSignature?.messageHash,
                let signer = ShortSigningPath(
                    TokenKey(token: keychain.core.login.token, id: objectID, publicKey: publicKey, presence: presence),
                    hash: hash)
            {
                shortPath = (signer, keychain.core)
            } else {
                shortPath = nil
            }
        }

        var tokenInfo: TokenInfo? {
            switch source {
            case .memory: nil
            case .keychain(let keychain, _): isOnToken ? keychain.core.tokenInfo : nil
            case .token(let login, _): login.token.info
            }
        }

        /// Where `async` calls run. Those that wait for a person stay off the token's threads.
        var workers: WorkerPool { control.needsPresence ? .general : (try? token())?.workers ?? .computation }

        func supports(_ operation: KeyOperation, _ algorithm: KeyAlgorithm) -> Bool {
            uses.allows(operation) && algorithm.suits(operation, with: publicKey.type)
                && (!isOnToken || abilities.allows(algorithm))
        }

        func signatureAlgorithm(_ chosen: KeyAlgorithm?) throws -> KeyAlgorithm {
            guard case .none = chosen, let usualSignature else { return try algorithm(chosen, for: .sign) }
            return usualSignature
        }

        func algorithm(_ chosen: KeyAlgorithm?, for operation: KeyOperation) throws -> KeyAlgorithm {
            let algorithm = try KeyAlgorithm.resolve(chosen, for: operation, with: publicKey.type)
            guard !supports(operation, algorithm) else { return algorithm }
            throw KeychainError(
                .unsupported,
                uses.allows(operation)
                    ? "the token cannot \(operation) with \(algorithm)"
                    : "the key can only \(uses.verbs.joined(separator: " and ")), not \(operation)",
                nextStep: KeyAlgorithm.allCases.first { $0.messageHash != nil && supports(operation, $0) }
                    .map { "use another key, or an algorithm that this one takes, such as \($0)" }
                    ?? "use another algorithm or key")
        }

        func perform<Result>(_ operation: KeychainEvent.Operation, _ body: () throws -> Result) throws -> Result {
            try isObserved ? options.observing(operation, key: fields.keyIdentifier, body) : body()
        }

        /// The key's usual signature, or `nil` if it takes the ordinary path, which also reports whatever is wrong.
        func quickSignature(of input: UnsafeRawBufferPointer, isDigest: Bool) -> Data? {
            guard let shortPath, !shortPath.core.isLocked, !shortPath.core.isClosed else { return nil }
            return shortPath.signer.signature(of: input, isDigest: isDigest)
        }

        /// Passes the key's guards for one use.
        func primitives(for algorithm: KeyAlgorithm) throws -> any PrivateKeyPrimitives {
            let material = try admit()
            guard let token = try token() else { return material }
            if token.info.profile.keepsDestroyedKeys, case .keychain(let keychain, _) = source,
                try !keychain.core.store.read({ try $0.listsTokenKey(fields) })
            {
                throw KeychainError(
                    .itemNotFound, "the key has been deleted", nextStep: "look its name up again, or make a new key")
            }
            var key = try TokenKey(token: token, id: objectID, publicKey: publicKey, presence: presence).attended(
                authentication, options: options)
            if case .ecies = algorithm.scheme { key.isResultChecked = true }
            return key
        }

        func exportableMaterial() throws -> KeyMaterial {
            guard isOnToken else { return try admit() }
            throw KeychainError(
                .notExportable, "the key lives on the token and can never leave it",
                nextStep: "export its public key, or make keys that must move as exportable")
        }

        /// Checks what the keychain guards, and gives the key, or only its public half if it is on the token.
        func admit(provingPresence provePresence: (Keychain) throws -> Void = { try $0.provePresence() }) throws
            -> KeyMaterial
        {
            switch source {
            case .memory(let material): return material
            case .token: return publicKey
            case .keychain(let keychain, let record):
                try keychain.requireAccessible(control)
                let material = try opened.withLock { $0 } ?? open(record, in: keychain)
                if needsPresenceKey { try provePresence(keychain) }
                return material
            }
        }

        private func open(_ record: Record, in keychain: Keychain) throws -> KeyMaterial {
            let value = try keychain.plainValue(of: record)
            let material = isOnToken ? publicKey : try KeyMaterial.privateKey(value, family: publicKey.type.family)
            opened.withLock { $0 = material }
            return material
        }

        func token() throws -> Token? {
            switch source {
            case .memory: nil
            case .keychain(let keychain, _): isOnToken ? try keychain.core.token : nil
            case .token(let login, _): login.token
            }
        }
    }
}
