import Foundation
import Harness
import KeyholdBase
import TestSupport
import Testing

/// What befalls one of the program's changes to the disk.
enum DiskFault: String, CaseIterable {
    case kill, io, full

    typealias Run = (Workspace, _ arguments: [String], _ input: String) throws -> Bool

    private static let library = Result {
        let directory = try TemporaryDirectory()
        let sources = ["DiskFaults.c", "FlushOnClose.c"].map { "\(repositoryRoot)/Tests/DiskFaults/\($0)" }
        try Program.run(["cc", "-shared", "-fPIC", "-o", "\(directory.path)/faults.so"] + sources + ["-ldl"])
        return directory
    }

    /// Calls `trial` with the fault at each change in turn, or a seeded sample, until the program gets through unharmed.
    func sweep(_ subject: String, sampling gap: Int, trial: (_ context: String, Run) throws -> Void) throws {
        var random = Dice(state: Effort.seed &+ UInt64(rawValue.utf8.reduce(subject.count) { $0 + Int($1) }))
        var position = Effort.isExhaustive ? 1 : Int.random(in: 1...4, using: &random)
        var strikes = 0
        while true {
            var hasStruck = false
            try trial("\(self) at change \(position)") { machine, arguments, input in
                let marker = machine.path("struck")
                let program = try machine.attempt(
                    keyhold: arguments, input: input,
                    environment: [
                        "LD_PRELOAD": "\(Self.library.get().path)/faults.so", "DISK_FAULT": rawValue,
                        "DISK_FAULT_ROOT": machine.path, "DISK_FAULT_AT": "\(position)", "DISK_FAULT_MARKER": marker,
                    ])
                hasStruck = FileSystem.exists(marker)
                try FileSystem.remove(marker)
                let isClean =
                    program.status == 0 || (hasStruck && (self == .kill || program.errors.contains("keyhold: ")))
                #expect(isClean, "\(subject), \(self) at \(position): \(program.status) \(program.errors)")
                // A fault of the disk must not send the user off to salvage or to retype the PIN.
                #expect(![5, 8].contains(program.status), "\(subject), \(self) at \(position): \(program.errors)")
                return program.status == 0
            }
            guard hasStruck else { break }
            strikes += 1
            position += Effort.isExhaustive ? 1 : Int.random(in: 1...gap, using: &random) + position
        }
        #expect(strikes > 0, "the fault never struck \(subject)")
        if Effort.isExhaustive { print("figure: \(subject), \(self): \(strikes) faults") }
    }
}
