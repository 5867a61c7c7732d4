import KeyholdBase

/// The files of a private SoftHSM token as of one moment, by their paths within its token directory.
package struct SoftHSMArchive {
    package let files: [(path: String, contents: Secret)]

    package init(files: [(path: String, contents: Secret)]) { self.files = files }

    /// No other Keyhold logs in, or makes or destroys a key, while the files are read. The empty lock files come
    /// along, since SoftHSM cannot destroy a key without its own.
    package init(of token: PrivateSoftHSM) throws {
        let root = token.tokenDirectory
        files = try ModuleLock(for: token.source()).whileReading {
            try UnreadableFile.refuse(under: root)
            return try FileSystem.entries(of: root).flatMap { directory -> [(path: String, contents: Secret)] in
                guard FileSystem.status(of: "\(root)/\(directory)")?.isDirectory == true else { return [] }
                return try FileSystem.entries(of: "\(root)/\(directory)").map {
                    ("\(directory)/\($0)", try OpenFile(path: "\(root)/\(directory)/\($0)").readAll(limit: 1 << 24))
                }
            }
        }
    }

    /// Makes `token`, which must not exist, from the files.
    package func unpack(as token: PrivateSoftHSM) throws {
        for (path, contents) in files {
            // Whoever can open a backup can also write one, and must not choose where its files land.
            let parts = path.utf8.split(separator: UInt8(ascii: "/"), omittingEmptySubsequences: false)
            guard parts.count == 2, parts.allSatisfy({ !$0.isEmpty && !$0.elementsEqual("..".utf8) && !$0.contains(0) })
            else { throw KeychainError.damagedStore("it has a token file named \(path.quoted)") }
            let target = "\(token.tokenDirectory)/\(path)"
            try FileSystem.makeDirectory(FileSystem.parent(of: target))
            try FileSystem.create(target, with: contents)
        }
        try token.writeConfiguration()
    }
}
