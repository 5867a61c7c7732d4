import Glibc
import Keyhold
import Testing

@Suite struct FileSystemTests {
    let directory: TemporaryDirectory

    init() throws {
        directory = try TemporaryDirectory()
        try FileSystem.makeDirectory(path("kept"))
        try FileSystem.create(path("kept/.file"), with: Secret("contents"))
        try FileSystem.makeDirectory(path("holder/inner"))
        for (target, name) in [("kept", "link"), ("kept", "holder/inner/link"), ("absent", "dangling")] {
            try #require(symlink(path(target), path(name)) == 0)
        }
    }

    @Test("Removing follows no link", arguments: ["link", "holder", "dangling", "absent"])
    func removing(name: String) throws {
        try FileSystem.remove(path(name))
        #expect(!FileSystem.exists(path(name)))
        #expect(try FileSystem.entries(of: path("kept")) == [".file"])
    }

    @Test("A listing holds one level, and may be asked for through a link") func listing() throws {
        #expect(try FileSystem.entries(of: directory.path).sorted() == ["dangling", "holder", "kept", "link"])
        #expect(try FileSystem.entries(of: path("link")) == [".file"])
    }

    @Test("A listing that fails gives the system's reason", arguments: [("absent", ENOENT), ("kept/.file", ENOTDIR)])
    func failedListing(name: String, number: Int32) {
        #expect(throws: KeychainError.system("list \(path(name).quoted)", errno: number)) {
            try FileSystem.entries(of: path(name))
        }
    }

    private func path(_ name: String) -> String { "\(directory.path)/\(name)" }
}
