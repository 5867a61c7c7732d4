import Foundation
import Harness
import KeyholdBase
import TestSupport
import Testing

/// What befalls one of the program's changes to the disk.
enum DiskFault: String, CaseIterable {
    case kill, io, full
    /// SIGINT, SIGTERM or SIGHUP, after which no temporary file may be left.
    case signal
    case powerCut
    /// The next command finds what the killed one did not sync, and may come to rely on it before the power fails.
    case killThenPowerCut

    /// Runs the program, and says whether it reported success. A power cut comes even if it did.
    typealias Run = (Workspace, _ arguments: [String], _ input: String) throws -> Bool

    /// The file in the workspace that holds what the last run wrote on standard error.
    static let messages = "messages"

    static var tried: [DiskFault] {
        let named = ProcessInfo.processInfo.environment["CRASH_FAULTS"]?.words.compactMap(DiskFault.init)
        return named ?? (Effort.isExhaustive ? allCases : [.kill, .io, .full, .powerCut])
    }

    private static let library = Result {
        let directory = try TemporaryDirectory()
        let source = "\(repositoryRoot)/Tests/DiskFaults/DiskFaults.c"
        try Program.run(["cc", "-shared", "-fPIC", "-o", "\(directory.path)/faults.so", source])
        return directory
    }

    static func preloading(under root: String) throws -> [String: String] {
        ["LD_PRELOAD": "\(try library.get().path)/faults.so", "DISK_FAULT_ROOT": root]
    }

    /// Whether the program lives to say what happened.
    var isReported: Bool { self == .io || self == .full }

    /// All of the `jobs`, or for a sample a seeded third, of which each fault gets another.
    func share<Job>(of jobs: [Job]) -> [Job] {
        let turn = Int(Effort.seed % 3) + (Self.allCases.firstIndex(of: self) ?? 0)
        return jobs.indices.filter { Effort.isExhaustive || ($0 + turn) % min(jobs.count, 3) == 0 }.map { jobs[$0] }
    }

    private var cutsPower: Bool { self == .powerCut || self == .killThenPowerCut }

    /// Calls `trial` with the fault at each change in turn, or a seeded sample, until the program gets through unharmed.
    func sweep(_ subject: String, sampling gap: Int, trial: (_ context: String, Run) throws -> Void) throws {
        var random = Dice(state: Effort.seed &+ UInt64(rawValue.utf8.reduce(subject.count) { $0 + Int($1) }))
        var position = Effort.isExhaustive ? 1 : Int.random(in: 1...(cutsPower ? gap : 4), using: &random)
        var (strikes, trials) = (0, 0)
        while true {
            var hasStruck = false
            for remains in remains(using: &random) {
                let context = "\(self) at change \(position)\(remains.map { ", leaving \($0)" } ?? "")"
                try trial(context) { machine, arguments, input in
                    var cut = try remains.map { try PowerCut(under: machine.path, leaving: $0, seed: random.next()) }
                    let (program, didStrike) = try run(arguments, input: input, on: machine, at: position, cut: &cut)
                    hasStruck = hasStruck || didStrike
                    try check(program, on: machine, hasStruck: didStrike, "\(subject), \(context)")
                    return program.status == 0
                }
                trials += 1
            }
            guard hasStruck else { break }
            strikes += 1
            position += Effort.isExhaustive ? 1 : Int.random(in: 1...gap, using: &random) + position
        }
        #expect(strikes > 0 || (cutsPower && !Effort.isExhaustive), "the fault never struck \(subject)")
        if Effort.isExhaustive { print("figure: \(subject), \(self): \(cutsPower ? trials : strikes) faults") }
    }

    /// Runs the program with the fault at one change.
    func strike(_ arguments: [String], on machine: Workspace, at position: Int) throws {
        var cut: PowerCut?
        _ = try run(arguments, input: "", on: machine, at: position, cut: &cut)
    }

    private func remains(using random: inout Dice) -> [PowerCut.Remains?] {
        guard cutsPower else { return [nil] }
        guard self == .powerCut, Effort.isExhaustive else {
            return [random.pick(.nothing, .namesAndTruncations, .mixture)]
        }
        return PowerCut.Remains.allCases
    }

    private func run(
        _ arguments: [String], input: String, on machine: Workspace, at position: Int, cut: inout PowerCut?
    )
        throws -> (Program, hasStruck: Bool)
    {
        let marker = machine.path("struck")
        let watching = try cut?.environment ?? Self.preloading(under: machine.path)
        let fault = [
            "DISK_FAULT": cutsPower ? "kill" : rawValue, "DISK_FAULT_AT": "\(position)", "DISK_FAULT_MARKER": marker,
        ]
        let program = try machine.attempt(keyhold: arguments, input: input, environment: watching.merging(fault) { $1 })
        let hasStruck = FileSystem.exists(marker)
        try FileSystem.remove(marker)
        if self == .killThenPowerCut { _ = try machine.attempt(keyhold: ["key", "list"], environment: watching) }
        try cut?.strike()
        try machine.write(Data(program.errors.utf8), to: Self.messages)
        return (program, hasStruck)
    }

    private func check(_ program: Program, on machine: Workspace, hasStruck: Bool, _ context: String) throws {
        let comment: Comment = "\(context): \(program.status) \(program.errors)"
        let isExplained =
            switch self {
            case .io, .full: program.errors.contains("keyhold: ")
            case .signal: [SIGINT, SIGTERM, SIGHUP].contains(program.status - 128)
            case .kill, .powerCut, .killThenPowerCut: program.status == 128 + SIGKILL
            }
        #expect(program.status == 0 || (hasStruck && isExplained), comment)
        // A fault of the disk must not send the user off to salvage or to retype the PIN.
        #expect(![5, 8].contains(program.status), comment)
        if self == .signal || self == .full {
            #expect(try machine.run("find . -name '*.tmp' -o -name 'store.db-re*'") == "", comment)
        }
    }
}
