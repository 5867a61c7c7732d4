import Harness
import Testing

@Suite(.blocking) struct RotatedDecryptionTests {
    @Test(
        "A padding that cannot tell a wrong key needs the version",
        arguments: ["rsaEncryptionPKCS1", "rsaEncryptionRaw"], ["", "--exportable"])
    func withoutACheck(algorithm: String, location: String) throws {
        let user = try Workspace()
        try user.run(
            """
            keyhold key create k --type rsa2048 $2; keyhold encrypt --key k --algorithm $1 file -o sealed
            keyhold decrypt --key k --algorithm $1 sealed | tail -c 10 | cmp - file
            keyhold key rotate k
            keyhold decrypt --key k@1 --algorithm $1 sealed | tail -c 10 | cmp - file
            """, algorithm, location)
        try user.expectFailure(
            "keyhold decrypt --key k --algorithm \(algorithm) sealed", status: 4, saying: "NAME@VERSION")
    }

    @Test("OAEP finds the version by itself") func withACheck() throws {
        let output = try Workspace().run(
            """
            keyhold key create k --type rsa2048; keyhold encrypt --key k --algorithm $1 file -o sealed
            keyhold key rotate k > /dev/null
            keyhold decrypt --key k --algorithm $1 sealed
            """, "rsaEncryptionOAEPSHA256")
        #expect(output.hasSuffix("a release\n"))
    }
}
