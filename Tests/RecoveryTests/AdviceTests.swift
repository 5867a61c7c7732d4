import Foundation
import Harness
import Keyhold
import KeyholdStore
import TestSupport
import Testing

extension Recovering {
    /// Each test brings about a state, and holds what is said of it against what is true.
    @Suite struct AdviceTests {
        @Test("Stranded keys are marked, with the cause, and rotating one keeps it") func stranded() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.run(
                """
                keyhold key create pinned --exportable --accessible when-unlocked-this-device-only
                keyhold backup backup; keyhold restore backup --recovery-file code --home copy
                """)
            #expect(try !machine.run("keyhold key list").contains("STRANDED"))
            let list = try machine.run("keyhold key list --home copy")
            #expect(list.contains(#/hardware.*on-another-token/#) && list.contains(#/pinned.*for-another-device/#))
            #expect(try machine.run("keyhold key show hardware --home copy --json").contains("on-another-token"))
            let refusal = try machine.attempt("keyhold sign --key hardware --home copy")
            #expect(refusal.status == 3 && refusal.errors.contains("stranded") && !refusal.errors.contains("delet"))
            try machine.run("keyhold key rotate hardware --home copy; keyhold sign --key hardware --home copy")
            #expect(
                try machine.run("keyhold key public hardware@1 --home copy")
                    == machine.run("keyhold key public hardware"))
            #expect(
                try machine.transcript("keyhold key delete hardware@1 --yes --home copy").errors.contains(
                    "only the record"))
        }

        @Test("A key file that another user made is named with its owner, and its key is not given up")
        func foreignFile()
            throws
        {
            var machine = try Workspace.recoverable()
            try machine.run("ls home/softhsm/tokens/*/*.object > before; keyhold key create theirs")
            let files = "$(ls home/softhsm/tokens/*/*.object | grep -vFf before)"
            // Root reads every file unless it gives up that power, and nobody else can give a file away.
            let isRoot = geteuid() == 0
            try machine.run(isRoot ? "chown nobody \(files)" : "chmod 0 \(files)")
            let owner = try isRoot ? "nobody" : machine.run("id -un").trimmed
            if isRoot { machine.launcher = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] }
            for line in ["doctor", "sign --key theirs", "key list", "key delete theirs --yes", "backup b --with-token"]
            {
                let refusal = try machine.attempt("keyhold \(line)")
                let said = refusal.text + refusal.errors
                #expect(
                    refusal.status == 9 && said.contains("belongs to \(owner)") && !said.contains("delet"),
                    "\(line): \(said)")
            }
            machine.launcher = []
            try machine.run("chown -R $(id -u) home; chmod -R u+rw home; keyhold sign --key theirs; keyhold doctor")
        }

        @Test("Copies of a home that share a database say whose key is whose") func twins() throws {
            let url = try StoreKind.postgreSQL.newStore()
            let machine = try Workspace.recoverable(initWith: nil)
            let warning = try machine.transcript("keyhold init --recovery-file code --store $1", url).errors
            #expect(warning.contains("this token cannot"))
            try machine.run("cp -a home twin; keyhold key create theirs --home twin")
            let report = try machine.run("keyhold doctor")
            #expect(report.contains(machine.path("twin")) && !report.contains("delet"))
            #expect(try machine.attempt("keyhold sign --key theirs").errors.contains(machine.path("twin")))
            #expect(try machine.run("keyhold key list").contains("on-another-token"))
            #expect(try machine.diagnose(home: "twin").findings.isEmpty)
        }

        @Test("A key that has lost only its public half is not called gone") func publicHalf() throws {
            let machine = try Workspace.recoverable()
            try machine.run(
                """
                keyhold key create hardware
                SOFTHSM2_CONF=home/softhsm/softhsm2.conf pkcs11-tool --module /usr/lib/softhsm/libsofthsm2.so \
                    --login --pin "$KEYHOLD_PIN" --delete-object --type pubkey --label hardware
                keyhold sign --key hardware
                """)
            #expect(try machine.diagnose().findings.isEmpty)
        }

        @Test("A key that is really gone keeps its record through the advice") func gone() throws {
            let machine = try Workspace.recoverable()
            try machine.run(
                "cp -a home/softhsm old; keyhold key create hardware; rm -r home/softhsm; mv old home/softhsm")
            let report = try machine.attempt("keyhold doctor")
            #expect(report.status == 3 && report.text.contains("key rotate") && !report.text.contains("delet"))
            try machine.run("keyhold key rotate hardware; keyhold sign --key hardware; keyhold key public hardware@1")
        }

        @Test(
            "Damaged settings name the line or the member",
            arguments: [("s/: 1,/: 1,,/", "line 2"), ("/epoch/d", "epoch")])
        func settings(edit: String, words: String) throws {
            let machine = try Workspace.recoverable()
            let refusal = try machine.attempt("sed -i \"$1\" home/settings.json; keyhold key list", [edit])
            #expect(refusal.status == 8 && refusal.errors.contains(words), "\(refusal.errors)")
        }

        @Test("No refusal to store a key advises deleting one") func duplicates() throws {
            let machine = try Workspace.recoverable()
            let keychain = try machine.open()
            let (named, unnamed) = (try keychain.createKey(named: "named"), try keychain.createKey())
            var other = try PrivateKey()
            other.attributes = named.attributes
            let errors = [
                failure { try keychain.createKey(named: "named") }, failure { try keychain.add(unnamed) },
                failure { try keychain.update(.privateKeys.named("named")) { $0 = other } },
                failure { try keychain.removeSlot(id: keychain.slots()[0].id) },
            ]
            for error in errors {
                #expect(error?.nextStep.contains(#/delete|recover/#) == false, "\(String(describing: error))")
            }
        }

        @Test("The doctor and the token's listing are healthy while another process deletes keys") func busy() throws {
            let machine = try Workspace.recoverable()
            let keychain = try machine.open()
            for number in 1...40 { try keychain.createKey(named: "k\(number)") }
            keychain.close()
            try machine.run(
                """
                (for n in $(seq 40); do keyhold key delete k$n --yes; done; touch done) &
                until [ -e done ]; do keyhold doctor; keyhold token show; keyhold key list; kill -0 $! || break; done
                wait $!
                """)
        }

        @Test("A recovery code and the store are not enough to have a token key destroyed") func plantedIntent() throws
        {
            let machine = try Workspace.recoverable()
            try machine.run("keyhold key create hardware; keyhold key public hardware > public")
            let code = try RecoveryCode(Secret(machine.read("code")))
            do {
                let store = try #require(
                    try Store(SQLiteBackEnd(path: machine.store), throughAnySlotWith: code.slotSecret, identity: nil))
                try store.write { writer in
                    let record = try writer.reader.all(.privateKey)[0]
                    try writer.delete(record)
                    try writer.begin(store.makeIntent(.destroy, fields: record.fields))
                }
            }
            // A rekey must not vouch for what it carries over.
            try machine.run("keyhold rekey --yes; keyhold doctor; keyhold key adopt again pkcs11:object=hardware")
            #expect(try machine.run("keyhold key public again") == machine.run("cat public"))
            #expect(try machine.sql("SELECT count(*) FROM intents") == "0\n")
        }
    }
}
