import Foundation
import Harness
import Keyhold
import TestSupport
import Testing
import TokenSupport

/// Two people use one card at once, while it is unplugged, switched to another applet and given new PINs.
///
/// `CARD_OPERATIONS` and `CARD_SEED` change the run's length and seed. `scripts/check/card-endurance` runs 500.
@Suite(.needsNamespaces, .blocking) struct CardEnduranceTests {
    private enum Operation: String, CaseIterable {
        case signThroughAgent, sign, setSecret, getSecret, createKey, deleteKey
    }
    private enum Disturbance: String, CaseIterable { case replug, switchApplet, changePIN }

    /// One of the two, with a running agent beside their commands.
    private struct Side: Sendable {
        let user: Workspace
        let agent: RunningAgent
        let name: String

        init(_ user: Workspace, name: String) throws {
            (self.user, self.name) = (user, name)
            agent = try RunningAgent(of: user, serving: "login")
        }

        /// While the card is disturbed an operation may fail, but only with an error that blames the token.
        func perform(_ operation: Operation, isDisturbed: Bool) throws {
            switch operation {
            case .signThroughAgent:
                guard try agent.signs() || isDisturbed else { throw Failure(description: "agent: \(agent.server.log)") }
            case .sign: try run(["sign", "--key", "login", "--format", "base64"], isDisturbed)
            case .setSecret: try run(["secret", "set", "db"], isDisturbed)
            case .getSecret: try run(["secret", "get", "db"], isDisturbed, printing: "plum orchard")
            case .createKey: try run(["key", "create", name], isDisturbed, orSaying: "\"\(name)\"", withStatus: 4)
            case .deleteKey: try run(["key", "delete", name, "--yes"], isDisturbed, orSaying: name, withStatus: 3)
            }
        }

        private func run(
            _ command: [String], _ isDisturbed: Bool, printing output: String? = nil, orSaying words: String = "",
            withStatus status: Int32? = nil
        ) throws {
            let program = try user.attempt(keyhold: command, input: "plum orchard")
            if program.status == 0, output == nil || program.text == output { return }
            if program.status == status, program.errors.contains(words) { return }
            if program.status == 7, isDisturbed { return }
            throw Failure(description: "\(command) exited with \(program.status): \(program.errors)")
        }
    }

    private struct Failure: Error { let description: String }

    private static func setting(_ name: String) -> Int? {
        ProcessInfo.processInfo.environment[name].flatMap { Int($0) }
    }

    @Test("Mixed operations from two sides do the card no harm") func mixedOperationsHarmNothing() throws {
        var dice = Dice(state: UInt64(truncatingIfNeeded: Self.setting("CARD_SEED") ?? 1))
        let card = try VirtualCard(.v52)
        var user = try Workspace.withKeychain(on: card)
        try user.run(keyhold: "key", "create", "login")
        try user.keepsAPassword()
        var pin = VirtualCard.pin
        var sides = try ["left", "right"].map { try Side(user, name: $0) }

        for round in 0..<(Self.setting("CARD_OPERATIONS") ?? 48) / 2 {
            // The disturbances take turns, so that a short run meets each, and there is calm after every one.
            let disturbance = round % 4 == 1 ? Disturbance.allCases[round / 4 % 3] : nil
            if disturbance == .changePIN {
                let old = pin
                pin = String(100_000 + dice.roll(900_000))
                try changePIN(of: card, from: old, to: pin, beside: sides)
                user.environment["KEYHOLD_PIN"] = pin
                try user.run(keyhold: "token", "clear-failures")
                sides = try sides.map { try Side(user, name: $0.name) }
            }
            let operations = sides.map { _ in Operation.allCases[dice.roll(Operation.allCases.count)] }
            let isDisturbed = disturbance == .replug || disturbance == .switchApplet
            let delay = Double(dice.roll(200)) / 1000
            var works: [@Sendable () throws -> Void] = zip(sides, operations).map { side, operation in
                { @Sendable in try side.perform(operation, isDisturbed: isDisturbed) }
            }
            if isDisturbed {
                works.append {
                    Thread.sleep(forTimeInterval: delay)
                    try disturbance == .replug ? card.replug() : card.switchApplet()
                }
            }
            #expect(
                throws: Never.self, "round \(round): \(operations.map(\.rawValue)), \(disturbance?.rawValue ?? "calm")"
            ) {
                try atOnce(works)
            }
            try #require(try card.memory.losses(since: card.original) == [], "round \(round)")
            try #require(try card.memory.pinTries == 3, "round \(round)")
        }

        try card.keepPowered()
        try user.signsCorrectly(with: "login")
        #expect(try user.run(keyhold: "secret", "get", "db") == "plum orchard")
        for side in sides {
            #expect(try side.agent.signs())
            _ = side.agent.server.terminate()
        }
        try card.expectNoHarm()
    }

    /// The agents go on with the old PIN, and then the owner stops them and types the new one.
    private func changePIN(of card: VirtualCard, from old: String, to new: String, beside sides: [Side]) throws {
        try card.changePIN(from: old, to: new)
        try atOnce(sides.map { side in { @Sendable in for _ in 0..<2 { _ = try side.agent.signs() } } })
        for side in sides { _ = side.agent.server.terminate() }
        try #require(try card.memory.pinTries != 0, "the card is locked")
        try card.pivTool("--action", "verify-pin", answers: [new])
    }
}
