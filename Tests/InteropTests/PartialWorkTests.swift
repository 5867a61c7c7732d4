import Harness
import Testing

@Suite(.blocking) struct PartialWorkTests {
    @Test("Signing that fails writes nothing, or says what it wrote") func signingSeveralFiles() throws {
        let output = try Workspace.withTools().run(
            #"""
            keyhold key create k; head -c 32 /dev/zero > a; echo short > b
            fails 2 'the digest has' keyhold sign --key k --algorithm ecdsaSignatureDigestX962SHA256 a b; [[ ! -e a.sig ]]
            ln -s /dev/full b.sig; fails 10 'wrote the signatures of the 1 before "b"' keyhold sign --key k a b
            keyhold encrypt --key k a -o sealed --json 2>&1 > /dev/full | grep -c 'wrote .*sealed.*report is lost' || :
            """#)
        #expect(output == "1\n")
    }

    @Test("Nothing is encrypted to a key that the token has lost, and older versions still decrypt") func lostVersion()
        throws
    {
        let output = try Workspace.withTools().run(
            #"""
            echo data > file; keyhold key create k; keyhold encrypt --key k file -o sealed
            ls "$KEYHOLD_HOME"/softhsm/tokens/*/*.object > before; keyhold key rotate k
            ls "$KEYHOLD_HOME"/softhsm/tokens/*/*.object | grep -vxFf before | xargs rm
            fails 3 stranded keyhold encrypt --key k file; keyhold decrypt --key k sealed
            """#)
        #expect(output == "data\n")
    }
}
