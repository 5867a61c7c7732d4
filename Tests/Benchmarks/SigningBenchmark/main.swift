// P-256 signatures per second on one thread, through Keyhold and through a plain C loop, with one key on one token.
// The contenders take short turns, so that whatever else the machine does falls on all of them alike.

import CSigningLoop
import FoundationEssentials
import Glibc
import Keyhold
import KeyholdPKCS11
import KeyholdTesting

let target: Double = 0.9
let rounds: Int = 200
let signaturesPerTurn: Int = 100

struct Contender {
    let name: String
    let takeTurn: () throws -> Void
    var elapsed: [Double] = []
    var processor: [Double] = []

    mutating func measureTurn() throws {
        let start = (elapsed: seconds(on: CLOCK_MONOTONIC), processor: seconds(on: CLOCK_PROCESS_CPUTIME_ID))
        try takeTurn()
        elapsed.append(seconds(on: CLOCK_MONOTONIC) - start.elapsed)
        processor.append(seconds(on: CLOCK_PROCESS_CPUTIME_ID) - start.processor)
    }
}

struct LoopFailure: Error {
    let status: UInt
}

func require(_ status: UInt) throws {
    if status != 0 { throw LoopFailure(status: status) }
}

func seconds(on clock: clockid_t) -> Double {
    var time = timespec()
    clock_gettime(clock, &time)
    return Double(time.tv_sec) + Double(time.tv_nsec) / 1e9
}

func median(_ values: [Double]) -> Double { values.sorted()[values.count / 2] }

/// How fast the turns in `times` were beside those of the same rounds in `yardstick`.
func ratio(_ times: [Double], to yardstick: [Double]) -> Double { median(zip(yardstick, times).map(/)) }

func printRow(_ cells: String...) {
    print(cells.map { String(repeating: " ", count: max(24 - $0.count, 0)) + $0 }.joined())
}

func meetsTarget() throws -> Bool {
    let test = try TestKeychain()
    defer { test.remove() }
    let key = try test.keychain.createKey(named: "benchmark")
    ModuleEnvironment.set(test.environment)
    try require(signing_loop_open(test.keychain.core.token.info.source.path, test.pin.revealString()))

    let message = Data(repeating: 0x5A, count: 256)
    let digest = message.prefix(32)
    try key.publicKey.verify(key.sign(message), for: message)
    var contenders = [
        Contender(name: "C, a digest") { try require(signing_loop_run(signaturesPerTurn)) },
        Contender(name: "Keyhold, a digest") { for _ in 0..<signaturesPerTurn { _ = try key.sign(digest: digest) } },
        Contender(name: "Keyhold, 256 bytes") { for _ in 0..<signaturesPerTurn { _ = try key.sign(message) } },
    ]
    for contender in contenders { try contender.takeTurn() }
    for round in 0..<rounds {
        for turn in contenders.indices { try contenders[(round + turn) % contenders.count].measureTurn() }
    }

    let yardstick = contenders[0]
    print("Medians of \(rounds) rounds of \(signaturesPerTurn) signatures each; the target is a ratio of \(target).")
    printRow("", "signatures a second", "ratio to C", "ratio by CPU time")
    for contender in contenders {
        let shown = { (value: Double) in "\((value * 1000).rounded(.down) / 1000)" }
        printRow(
            contender.name, "\(Int(Double(signaturesPerTurn) / median(contender.elapsed)))",
            shown(ratio(contender.elapsed, to: yardstick.elapsed)),
            shown(ratio(contender.processor, to: yardstick.processor)))
    }
    return contenders.allSatisfy { ratio($0.elapsed, to: yardstick.elapsed) >= target }
}

if try !meetsTarget() {
    print("The target is missed.")
    exit(1)
}
