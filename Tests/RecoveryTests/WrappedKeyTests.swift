import Foundation
import Harness
import Keyhold
import KeyholdStore
import TestSupport
import Testing
import TokenSupport

extension Workspace {
    fileprivate static func withWrappedKey() throws -> Workspace {
        var machine = try Workspace.recoverable()
        machine.prelude += """
            signs() {
                keyhold key public "$@" > public.pem
                keyhold sign -o signature --key "$@" code
                openssl dgst -sha256 -verify public.pem -signature signature code
            }

            """
        try machine.run("keyhold key create slim --wrapped")
        return machine
    }

    /// The same, where other PKCS#11 programs find the home's own token and no other.
    fileprivate func withTools() throws -> Workspace {
        var machine = self
        machine.environment["SOFTHSM2_CONF"] = path("home/softhsm/softhsm2.conf")
        machine.environment["MODULE"] = try SystemLibrary.path(of: "softhsm/libsofthsm2.so", fromPackage: "softhsm2")
        machine.prelude += """
            tool() { pkcs11-tool --module "$MODULE" --login --pin env:KEYHOLD_PIN "$@"; }
            id_of() { tool --list-objects --type secrkey 2> /dev/null | grep -A1 "label: *$1$" | awk '/ID:/ { print $2 }'; }

            """
        return machine
    }

    fileprivate func tokenFiles() throws -> String { try run("ls home/softhsm/tokens/*/*.object") }

    @discardableResult fileprivate func saveWrappedForm(of name: String) throws -> Fields {
        let keychain = try open()
        defer { keychain.close() }
        let records = try keychain.core.store.read {
            try $0.all(.privateKey, where: Fields([.name: Bytes(name.utf8)]), withValues: true)
        }
        try write(#require(records.first?.value).revealData(), to: "wrapped")
        return records[0].fields
    }
}

extension Recovering {
    @Suite struct WrappedKeyTests {
        @Test("Wrapped keys sign, rotate and are deleted, and the token never changes") func lifeCycle() throws {
            let machine = try Workspace.withWrappedKey()
            let files = try machine.tokenFiles()
            try machine.run(
                """
                signs slim; keyhold encrypt --key slim code -o sealed
                keyhold key rotate slim; signs slim; signs slim@1
                keyhold decrypt --key slim sealed | cmp - code
                keyhold key create broad --wrapped --type rsa2048; signs broad
                keyhold encrypt --key broad code | keyhold decrypt --key broad | cmp - code
                keyhold doctor
                """)
            #expect(try machine.run("keyhold key list --location wrapped | grep -c ' wrapped '") == "3\n")
            #expect(
                try !machine.run("keyhold key list --location token; keyhold key list --location store").contains(
                    "slim"))
            #expect(try machine.attempt("keyhold key export slim").errors.contains("not-exportable"))
            #expect(try machine.attempt("keyhold key create slim --wrapped").errors.contains("duplicate-item"))
            #expect(try machine.attempt("keyhold key create both --wrapped --exportable").status == 2)
            #expect(
                try machine.attempt("keyhold key create edwards --wrapped --type ed25519").errors.contains(
                    "cannot wrap ed25519 keys"))
            try machine.run("keyhold key delete slim --yes; signs broad")
            #expect(try machine.tokenFiles() == files)
        }

        @Test("They outlast a rekey and a new PIN, and go wherever their token goes") func backups() throws {
            let machine = try Workspace.withWrappedKey()
            let notes = try machine.transcript("keyhold backup plain").errors
            #expect(["slim", "work only with this token", "lacks the token's wrapping key"].allSatisfy(notes.contains))
            #expect(try machine.run("keyhold token show").contains("type=secret-key"))
            #expect(try !machine.transcript("keyhold backup whole --with-token").errors.contains("slim"))
            try machine.run(
                """
                keyhold restore whole --recovery-file code --home copy; signs slim --home copy
                keyhold key rotate slim --home copy; signs slim --home copy; keyhold doctor --home copy
                keyhold key delete slim --yes; keyhold restore plain --in-place; signs slim
                keyhold rekey --recovery-file new-code --new-unlock-key --yes; signs slim
                echo 'another long PIN' > pin; keyhold token change-pin --new-pin-file pin
                KEYHOLD_PIN=$(< pin) signs slim
                """)
        }

        @Test(
            "On another token they are stranded, and a rotation gives their names new ones",
            arguments: [
                "rm -r home; keyhold restore backup --recovery-file code",
                "rm -r home/softhsm; keyhold recover --recovery-file code",
            ])
        func stranded(move: String) throws {
            let machine = try Workspace.withWrappedKey()
            #expect(try machine.transcript("keyhold backup backup; \(move)").errors.contains("slim"))
            #expect(try machine.attempt("signs slim").errors.contains("the key is stranded"))
            #expect(try machine.run("keyhold key list").contains("on-another-token"))
            #expect(try machine.run("keyhold doctor 2>&1").contains("stranded"))
            try machine.run("keyhold key rotate slim; signs slim")
            #expect(try machine.run("keyhold key show slim").contains("wrapped"))
        }

        @Test("The doctor names a key whose wrapping key has been destroyed, and keeps its record") func lost() throws {
            let machine = try Workspace.withWrappedKey().withTools()
            try machine.run("tool --delete-object --type secrkey --id $(id_of keyhold-wrapping)")
            #expect(try machine.attempt("signs slim").errors.contains("does not hold the key that wraps this one"))
            let report = try machine.attempt("keyhold doctor --salvage 2>&1")
            #expect(report.status != 0 && report.text.contains("the key that wraps the key with name \"slim\""))
            #expect(try machine.run("keyhold key list").contains("not-on-token"))
            try machine.run("keyhold key rotate slim; signs slim")
        }

        @Test("A second key under the wrapping key's ID is never used") func twin() throws {
            let machine = try Workspace.withWrappedKey().withTools()
            try machine.run("tool --keygen --key-type AES:32 --label twin --extractable --id $(id_of keyhold-wrapping)")
            #expect(try machine.attempt("keyhold key create next --wrapped").errors.contains("2 secret keys"))
            try machine.run("tool --delete-object --type secrkey --label twin; signs slim")
        }

        @Test("One query does not delete several of them, even while they are stranded") func strandedGuard() throws {
            let machine = try Workspace.withWrappedKey()
            try machine.run("keyhold key rotate slim; rm -r home/softhsm; keyhold recover --recovery-file code")
            let keychain = try machine.open()
            expectFailure(.notPermitted, "would destroy") {
                try keychain.delete(.privateKeys.named("slim").includingRetired())
            }
        }

        @Test("The marks that make version 1.0.0 refuse them stay, whatever is changed") func marked()
            throws
        {
            let machine = try Workspace.withWrappedKey()
            let keychain = try machine.open()
            try keychain.update(.privateKeys.named("slim")) { $0.accessControl = AccessControl(.afterFirstUnlock) }
            try keychain.rotateKey(named: "slim")
            let keys = try keychain.all(.privateKeys.includingRetired())
            #expect(keys.map { $0.attributes.fields[number: .constraints] } == [16, 16])
            #expect(keys.allSatisfy { $0.accessControl == AccessControl(.afterFirstUnlock) })
            #expect(keys.allSatisfy { $0.attributes.fields[.objectID] == nil })
            #expect(try keychain.core.store.read { try $0.all(.wrappingNote).count } == 1)
            let contents = try machine.run(
                #"python3 "$1" home/store.db --recovery-file code"#, "\(repositoryRoot)/Tests/FormatTests/reader.py")
            #expect(contents.components(separatedBy: "wrappingKeyID").count - 1 == 3)
        }

        @Test("Processes that make their first wrapped keys at once share one wrapping key") func crowd() throws {
            let machine = try Workspace.recoverable().withTools()
            try machine.run(
                """
                for name in a b c d; do keyhold key create $name --wrapped & makers+=($!); done
                for maker in "${makers[@]}"; do wait "$maker"; done
                for name in a b c d; do keyhold sign --key $name code -o $name.sig; done
                """)
            #expect(try machine.run("id_of keyhold-wrapping | wc -l") == "1\n")
        }

        @Test("A fault while the first is made loses nothing", arguments: [DiskFault.kill, .killThenPowerCut])
        func interrupted(fault: DiskFault) throws {
            let fresh = try Workspace.recoverable()
            try fresh.run("cp -a home fresh")
            try fault.sweep("the first wrapped key", sampling: 20) { context, run in
                try fresh.run("rm -r home; cp -a fresh home")
                let wasMade = try run(fresh, ["key", "create", "first", "--wrapped"], "")
                let names = try fresh.run(
                    """
                    keyhold key create second --wrapped; keyhold doctor > /dev/null
                    for name in $(keyhold key list | grep -o '^first') second; do
                        keyhold sign --key $name code -o $name.sig; echo $name
                    done
                    """)
                #expect(names == "first\nsecond\n" || (!wasMade && names == "second\n"), "\(context)")
            }
        }

        @Test("The PIN and raw PKCS#11 calls use a wrapped key, and cannot read it", arguments: [false, true])
        func rawCalls(needsPresence: Bool) throws {
            let machine = try Workspace.withWrappedKey().withTools()
            try machine.run("keyhold key create guarded --wrapped --presence; signs guarded")
            try machine.saveWrappedForm(of: needsPresence ? "guarded" : "slim")
            let tries = try machine.run(
                #"python3 "$1" "$MODULE" "$2" wrapped"#, "\(repositoryRoot)/Tests/RecoveryTests/unwrap.py",
                needsPresence ? "keyhold-wrapping-presence" : "keyhold-wrapping"
            ).split(separator: "\n")
            let allowed =
                ["read without a template", "unwrap on its terms"] + (needsPresence ? [] : ["sign with no second PIN"])
            #expect(tries.filter { !$0.hasSuffix(": refused") }.map(String.init) == allowed.map { "\($0): worked" })
            #expect(tries.count == (needsPresence ? 27 : 22))
        }

        @Test("pkcs11-tool reads what an ordinary key wraps, and not a wrapped key") func tool() throws {
            let machine = try Workspace.withWrappedKey().withTools()
            try machine.saveWrappedForm(of: "slim")
            let reading = """
                tool --unwrap -m 0x210A --id "$1" -i "$2" --key-type GENERIC: --application-id "$3" --extractable
                tool --read-object --type secrkey --id "$3" -o "$2.plain"
                """
            try machine.run(
                """
                tool --keygen --key-type AES:32 --id 01 --usage-wrap
                tool --keygen --key-type AES:32 --id 02 --extractable
                tool --wrap -m 0x210A --id 01 --application-id 02 -o ordinary
                """)
            try machine.run(reading, "01", "ordinary", "03")
            #expect(try machine.read("ordinary.plain").count == 32)
            let id = try machine.run("printf %s $(id_of keyhold-wrapping)")
            #expect(try machine.attempt(reading, [id, "wrapped", "04"]).errors.contains("CKR_TEMPLATE_INCONSISTENT"))
            for other in ["--read-object --type secrkey", "--decrypt -m AES-ECB -i wrapped"] {
                #expect(try machine.attempt("tool \(other) --id \(id) -o plain; test -s plain").status != 0)
            }
        }
    }
}
