/// What one line of the log says, apart from its time, its caller and its outcome.
package struct LogEntry: Sendable {
    package static let done: String = "done"
    /// The outcome of a change that is about to be committed. A second line says how it ended.
    package static let begun: String = "begun"

    let operation: String
    var item: Fields?
    /// In place of `item`, for a key that is used. Putting its fields together each time would slow every signature.
    private(set) var key: KeyRecord?
    /// The item as it was before an update.
    var former: Fields?
    var details: [(name: String, value: JSON)]

    init(_ operation: String, item: Fields? = nil, former: Fields? = nil, details: KeyValuePairs<String, JSON> = [:]) {
        (self.operation, self.item, self.former) = (operation, item, former)
        self.details = details.map { ($0.key, $0.value) }
    }

    init(_ operation: KeychainEvent.Operation, of key: KeyRecord, using algorithm: KeyAlgorithm?) {
        (self.operation, self.key) = (operation.name, key)
        details = algorithm.map { [("algorithm", .text($0.name))] } ?? []
    }

    /// A message that is signed whole may be a secret, so only its hash is kept.
    init(signing request: SignatureRequest, using algorithm: KeyAlgorithm, with key: KeyRecord) throws {
        var named = request.rsaDigest
        if case .ecdsa(let input, _) = algorithm.scheme, let hash = input.hash { named = (hash, request.prepared) }
        let (hash, digest) = try named ?? (.sha256, HashAlgorithm.sha256.digest(of: request.prepared))
        self.init(.sign, of: key, using: algorithm)
        details.append(("signed", .text(Self.text(of: digest, by: hash))))
    }

    /// Such as `sha256:9f86…`.
    package static func text(of digest: Bytes, by hash: HashAlgorithm) -> String {
        "\(hash.name.lowercased()):\(digest.hex)"
    }
}
