import Foundation
import Harness
import KeyholdFormats
import Testing

@Suite(.blocking) struct SaltTests {
    @Test("A PSS signature with another salt is named, and the advice verifies it", arguments: [0, 20, 222])
    func namesTheSalt(length: Int) throws {
        let user = try Workspace.withTools()
        let advice = try user.run(
            #"""
            keyhold key create k --type rsa2048 --exportable; keyhold key export k -o key.pem; keyhold key rotate k; echo data > file
            openssl dgst -sha256 -sign key.pem -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:$1 -out sig file
            verify() { keyhold verify --key k -s sig "$@"; }
            fails 1 "salt of $1 bytes" verify file
            fails 1 "salt of $1 bytes" verify file --algorithm rsaSignatureMessagePSSSHA256
            algorithm=$(grep -o 'rsaSignature[A-Za-z0-9]*' fails.err); verify file --algorithm $algorithm
            fails 1 'does not match' verify key.pem --algorithm $algorithm
            fails 9 'cannot sign' keyhold sign --key k file --algorithm $algorithm; echo $algorithm
            """#, "\(length)")
        #expect(advice == "rsaSignatureMessagePSSSHA256Salt\(length)\n")
        let (key, signature) = (try PublicKey(importing: user.read("key.pem")), try user.read("sig"))
        let digest = try HashAlgorithm.sha256.digest(of: user.read("file"))
        try key.verify(signature, forDigest: digest, using: .rsaPSS(.sha256, saltLength: length))
        expectFailure(.verificationFailed, "salt") {
            try key.verify(signature, forDigest: digest, using: .rsaPSS(.sha256, saltLength: length + 1))
        }
        #expect(KeyAlgorithm.rsaPSS(.sha256, saltLength: 32) == .rsaPSS(.sha256))
    }
}
