import Foundation
import Harness
import TestSupport
import Testing

@Suite(.blocking) struct MainJobTests {
    @Test("From nothing but a PIN to a signature that OpenSSL accepts") func signsFromNothing() throws {
        var user = try Workspace(initialized: false)
        user.environment["KEYHOLD_HOME"] = ""
        user.environment["XDG_DATA_HOME"] = ""
        #expect(try user.attempt("keyhold init").errors.contains("software, not hardware protection"))
        try user.run("keyhold key create release; keyhold key public release > public.pem")
        try user.expectSigns("release")
        #expect(try user.run("stat -c %a .local/share/keyhold") == "700\n")
    }

    @Test("A token key is sensitive, was never extractable, and is not exported") func keyStaysOnToken() throws {
        let user = try Workspace.withKey()
        let listing = try user.run("\(pkcs11Tool) --list-objects --type privkey")
        #expect(listing.contains("sensitive, always sensitive, never extractable, local"))
        try user.expectFailure("keyhold key export release -o out", status: 9, saying: "can never leave")
        try user.run("test ! -e out")
    }

    @Test("init overwrites neither a keychain, nor what is left of one, nor a PIN file") func initOverwritesNothing()
        throws
    {
        let user = try Workspace.withKey()
        let snapshot = "find home file -type f ! -name settings.json | sort | xargs sha256sum"
        let before = try user.run(snapshot)
        try user.expectFailure("keyhold init", status: 4, saying: "holds a keychain already")
        try user.expectFailure("mv home/settings.json .; keyhold init", status: 4, saying: "settings are missing")
        try user.expectFailure("keyhold init --home other --generate-pin file", status: 4, saying: "exists")
        #expect(try user.run(snapshot) == before)
        try user.run("mv settings.json home")
        try user.expectSigns("release")
    }

    @Test("init never initializes a shared token that is in use") func initSparesSharedToken() throws {
        let user = try Workspace.withSharedSoftHSM()
        let create = "keyhold init --new-token --token 'pkcs11:token=shared?module-name=softhsm2' --so-pin-file so.pin"
        try user.run("\(create); keyhold key create release; keyhold key public release -o public.pem")
        try user.expectFailure("\(create) --home other", status: 4, saying: "keychain-exists")
        try user.expectSigns("release")
    }

    @Test("A home keeps working wherever it is moved", arguments: ["moved", "a b#c=d/é"])
    func movedHome(place: String) throws {
        var user = try Workspace.withKey()
        try user.run(#"keyhold secret set db < file; mkdir -p "$(dirname "$1")"; mv home "$1""#, place)
        user.environment["KEYHOLD_HOME"] = place
        try user.expectSigns("release")
        #expect(try user.run("keyhold secret get db") == "a release\n")
    }

    @Test("The store shows nothing that was typed, and opens with no other token") func storeIsSealed() throws {
        let user = try Workspace()
        try user.run(
            """
            printf marker-value | keyhold secret set marker-name --service marker-service --label marker-label
            keyhold key create marker-key --exportable --tag marker-tag
            test "$(grep -ac marker home/store.db)" = 0
            keyhold init --home other; rm -r home/softhsm; mv other/softhsm home
            """)
        try user.expectFailure("keyhold secret list", status: 7, saying: "wrong-token")
    }

    @Test("Nothing needs root") func unprivilegedUser() throws {
        let user = try Workspace(initialized: false)
        // The copy is for a checkout that only root can reach.
        let become = geteuid() == 0 ? "chown -R 65534 .; setpriv --reuid 65534 --regid 65534 --clear-groups" : "env"
        let script = """
            ./keyhold init >&2; ./keyhold key create release; ./keyhold key public release -o public.pem
            ./keyhold sign --key release file -o file.sig; ./keyhold token list > /dev/null
            ./keyhold token temp -- ./keyhold key create scratch
            test "$(id -u)" != 0; openssl dgst -sha256 -verify public.pem -signature file.sig file
            """
        let output = try user.run(#"cp "$2" .; \#(become) sh -ec "$1""#, script, Program.keyhold)
        #expect(output == "Verified OK\n")
    }
}
