import FoundationEssentials

/// Files in the format of [age](https://age-encryption.org/v1): of any size, and for several recipients.
///
/// A file opens with a P-256 key that may decrypt, an X25519 key, an RSA key, or an Ed25519 key that is not on a token.
/// Decrypting recognizes armor, and tries the keys in their order. It throws `decryptionFailed` if the file is for none
/// of them, has been changed or is cut short.
public enum Age {
    package typealias Write = (UnsafeRawBufferPointer) throws -> Void

    // MARK: In memory

    /// Encrypts `plaintext` to each of `recipients`. If it is `armored`, the result is text.
    public static func encrypt(_ plaintext: some ContiguousBytes, to recipients: [AgeRecipient], armored: Bool = false)
        throws -> Data
    {
        var file = Data()
        try AgeFile.encrypt(AgeInput(bytes: Bytes(copying: plaintext)), to: recipients, armored: armored) {
            file.append(contentsOf: $0)
        }
        return file
    }

    /// Decrypts a whole age file, blocking until the token answers.
    public static func decrypt(_ file: some DataProtocol, with keys: [PrivateKey]) throws -> Secret {
        var chunks: [Secret] = []
        try AgeFile(AgeInput(bytes: Bytes(file))).decrypt(with: keys) { chunks.append(Secret($0)) }
        return Secret(joining: chunks)
    }

    /// Decrypts a whole age file.
    public static func decrypt(_ file: some DataProtocol & Sendable, with keys: [PrivateKey]) async throws -> Secret {
        try await (keys.first?.slowLane ?? .slowReading).run { try decrypt(file, with: keys) }
    }

    // MARK: Files

    /// Encrypts a file in constant memory. The file at `output` is replaced in one step, and only on success.
    ///
    /// - Throws: `invalidInput` if `output` is the input, whose only copy a mistaken recipient would then make unreadable.
    public static func encrypt(
        fileAt path: String, to recipients: [AgeRecipient], armored: Bool = false, output: String
    ) throws {
        let input = AgeInput(try OpenFile(path: path))
        if let target = FileSystem.resolved(output), target == FileSystem.resolved(path) {
            throw KeychainError(
                .invalidInput, "writing \(output.quoted) would replace the input", nextStep: "name another output file")
        }
        try FileSystem.write(output: output, isSecret: false) {
            try AgeFile.encrypt(input, to: recipients, armored: armored, output: $0)
        }
    }

    /// Encrypts a file in constant memory.
    public static func encrypt(
        fileAt path: String, to recipients: [AgeRecipient], armored: Bool = false, output: String
    ) async throws {
        try await Lane.maintenance.run { try encrypt(fileAt: path, to: recipients, armored: armored, output: output) }
    }

    /// Decrypts a file in constant memory. The file at `output` appears, for its owner alone, once all of it has verified.
    public static func decrypt(fileAt path: String, with keys: [PrivateKey], output: String) throws {
        let file = try AgeFile(AgeInput(OpenFile(path: path)))
        try FileSystem.write(output: output, isSecret: true) { try file.decrypt(with: keys, to: $0) }
    }

    /// Decrypts a file in constant memory.
    public static func decrypt(fileAt path: String, with keys: [PrivateKey], output: String) async throws {
        try await Lane.maintenance.run { try decrypt(fileAt: path, with: keys, output: output) }
    }

    // MARK: Streams

    /// Encrypts a stream in constant memory.
    ///
    /// - Parameters:
    ///   - recipients: From 1 to 1,024.
    ///   - armored: Whether to write text.
    ///   - read: Fills the start of the buffer, and returns how many bytes that took, or 0 at the end.
    ///   - write: Takes the next piece of the age file.
    public static func encrypt(
        to recipients: [AgeRecipient], armored: Bool = false,
        reading read: (UnsafeMutableRawBufferPointer) throws -> Int,
        writing write: (UnsafeRawBufferPointer) throws -> Void
    ) throws {
        try withoutActuallyEscaping(read) {
            try AgeFile.encrypt(AgeInput($0), to: recipients, armored: armored, output: write)
        }
    }

    /// Decrypts a stream in constant memory, blocking until the token answers.
    ///
    /// - Parameters:
    ///   - keys: The keys to try.
    ///   - read: Fills the start of the buffer, and returns how many bytes that took, or 0 at the end.
    ///   - write: Takes the next piece of plaintext. Each has verified, but they are the whole only if this call returns.
    public static func decrypt(
        with keys: [PrivateKey], reading read: (UnsafeMutableRawBufferPointer) throws -> Int,
        writing write: (UnsafeRawBufferPointer) throws -> Void
    ) throws {
        try withoutActuallyEscaping(read) { try AgeFile(AgeInput($0)).decrypt(with: keys, to: write) }
    }
}
