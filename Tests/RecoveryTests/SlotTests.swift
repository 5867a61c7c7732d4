import Foundation
import Harness
import Keyhold
import Testing
import TokenSupport

extension Recovering {
    @Suite struct SlotTests {
        @Test("A recovery code reads in any case and spacing, and every slip of one character is caught") func codes()
            throws
        {
            let machine = try Workspace.recoverable(initWith: nil)
            let text = try machine.run("keyhold init").trimmingCharacters(in: .newlines)
            let code = try RecoveryCode(Secret(text))
            let spellings = [
                text.lowercased(), text.replacing("-", with: ""), text.replacing("-", with: " \t"),
                text.replacing("-", with: "\r\n"), text.replacing("-", with: "\u{2013}"),
                text.replacing("-", with: "\u{A0}"),
                "\u{FEFF}\r\n\(text)\r\n\r\n", text.replacing("0", with: "o").replacing("1", with: "l"),
            ]
            for file in spellings.map({ Data($0.utf8) }) + [try #require((text + "\r\n").data(using: .utf16))] {
                #expect(try RecoveryCode(Secret(file)) == code)
            }
            for index in text.indices where text[index] != "-" {
                for slip in ["", "U", "77", text[index] == "7" ? "8" : "7"] {
                    let typed = text.replacingCharacters(in: index...index, with: slip)
                    #expect(failure { try RecoveryCode(Secret(typed)) }?.code == .invalidInput)
                }
            }
            #expect(failure { try RecoveryCode("") }?.code == .invalidInput)
            #expect(!"\(code) \(String(reflecting: code))".contains(text.prefix(11)))
        }

        @Test("A code goes to one place, and never over a file") func delivery() throws {
            let machine = try Workspace.recoverable()
            let code = try machine.read("code")
            #expect(FileSystem.status(of: machine.path("code")).map { $0.st_mode & 0o777 } == 0o600)
            #expect(try machine.attempt("keyhold rekey --yes --recovery-file code").status == 4)
            #expect(try machine.attempt("keyhold rekey --yes --recovery-file home/store.db-journal").status == 9)
            #expect(try machine.read("code") == code)
            let added = try machine.transcript("keyhold slot add recovery-code --json")
            #expect(added.text.contains(#/\w{5}(-\w{5}){7}/#) && added.errors.isEmpty)
        }

        @Test("Slots come and go, but the last one stays") func addingAndRemoving() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.write(Data("\u{FEFF}a long passphrase\r\n".utf8), to: "phrase")
            try machine.run("keyhold slot add passphrase --passphrase-file phrase")
            try machine.run("keyhold backup backup")
            try machine.run("keyhold restore backup --passphrase-file phrase --home copy")
            #expect(try machine.open("copy").value(of: "portable") == "travels")
            let slots = try machine.open().slots()
            #expect(slots.map(\.kind) == [.token, .recoveryCode, .passphrase])
            #expect(try machine.attempt("keyhold slot remove \(slots[1].id)").status == 2)
            for slot in slots.dropFirst() { try machine.run("keyhold slot remove \(slot.id) --yes") }
            #expect(try machine.attempt("keyhold slot remove \(slots[1].id) --yes").status == 3)
            #expect(try machine.attempt("keyhold slot remove \(slots[0].id) --yes").status == 9)
            #expect(try machine.attempt("keyhold recover --recovery-file code").status == 5)
            try machine.run("keyhold doctor")
        }

        @Test("A spare token outlasts a rekey, and takes over with no code", arguments: [RealToken.Kind.softHSM, .nss])
        func spareToken(kind: RealToken.Kind) throws {
            let spare = try RealToken(kind)
            defer { withExtendedLifetime(spare) {} }
            var machine = try Workspace.recoverable(environment: spare.environment)
            try machine.stock()
            try machine.write(Data(spare.pin.utf8), to: "spare.pin")
            let adding = "slot add token --spare-pin-file spare.pin --token".words + [spare.uri]
            try machine.run(keyhold: adding)
            #expect(try machine.attempt(keyhold: adding).status == 4)
            try machine.run(keyhold: "rekey --yes --spare-pin-file spare.pin --keep-token".words + [spare.uri])
            try machine.run("rm -r home/softhsm")
            machine.environment["KEYHOLD_PIN"] = spare.pin
            try machine.run(keyhold: ["recover", "--token", spare.uri])
            #expect(try machine.run("keyhold secret get portable") == "travels")
            #expect(try machine.attempt("keyhold secret get local").status == 7)
            try machine.run("keyhold doctor")
        }
    }
}
