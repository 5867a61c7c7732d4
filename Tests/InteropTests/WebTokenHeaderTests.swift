import Foundation
import Harness
import KeyholdFormats
import Testing

@Suite(.blocking) struct WebTokenHeaderTests {
    @Test("PyJWT finds the key by our own ID, and reads the other members") func ownHeader() throws {
        try Workspace.withTools().run(
            #"""
            keyhold key create api; keyhold key rotate api
            printf '\xef\xbb\xbf{"x5c":["AA=="],"kid":"overridden"}\r\n' > header.json
            echo '{"iss":"TEAM"}' > claims.json
            keyhold jwt sign --key api --kid 'AB"12' --typ at+jwt --header header.json claims.json -o own.jwt
            echo '{"kid":null,"typ":null}' | keyhold jwt sign --key api --header - claims.json -o bare.jwt
            keyhold jwt jwks api@1 api --kid old --kid 'AB"12' -o jwks.json
            /usr/bin/python3 - <<'END'
            import jwt
            own, bare = (open(name).read().strip() for name in ("own.jwt", "bare.jwt"))
            assert jwt.get_unverified_header(own) == {"alg": "ES256", "kid": 'AB"12', "typ": "at+jwt", "x5c": ["AA=="]}
            assert jwt.get_unverified_header(bare) == {"alg": "ES256"}
            keys = {key.key_id: key.key for key in jwt.PyJWKSet.from_json(open("jwks.json").read()).keys}
            assert jwt.decode(own, keys['AB"12'], algorithms=["ES256"]) == {"iss": "TEAM"}
            END
            [[ $(keyhold jwt verify --jwks jwks.json own.jwt --json | jq -r '.kid + .typ') == 'AB"12at+jwt' ]]
            echo '{"alg":"none"}' > header.json; fails 2 'cannot be set' keyhold jwt sign --key api --header header.json claims.json
            echo '{"kid":7}' > header.json; fails 2 'not a string' keyhold jwt sign --key api --header header.json claims.json
            fails 2 'of its own' keyhold jwt jwks api@1 api --kid one
            fails 1 '"rejection":"wrong-issuer"' keyhold jwt verify --key api --issuer other own.jwt --json
            """#)
    }

    @Test("A rejection says why by a value") func rejections() throws {
        let (key, stranger) = try (PrivateKey(type: .p256), PrivateKey(type: .p256))
        let own = try WebKeySet([key.publicKey])
        func signed(_ json: String, by signer: PrivateKey? = nil, as id: String? = nil) throws -> String {
            try (signer ?? key).signWebToken(json: Data(json.utf8), header: WebTokenHeader(keyID: id))
        }
        let cases: [(String, WebTokenRejection?)] = try [
            (signed(#"{"iss":"us"}"#), nil), (signed(#"{"exp":1}"#), .expired),
            (signed(#"{"nbf":99999999999}"#), .notYetValid), (signed(#"{"iss":"them"}"#), .wrongIssuer),
            (signed(#"{"iss":"us","aud":"shop"}"#), .wrongAudience), (signed(#"{"exp":1}"#, by: stranger), .unknownKey),
            (signed(#"{"exp":1}"#, by: stranger, as: key.publicKey.webKeyThumbprint), .badSignature),
            ("a.b", .malformed), ("eyJhbGciOiJub25lIn0.e30.", .unsupported), ("eyJhbGciOiJYIn0.e30.", .unsupported),
        ]
        for keys in [own, try WebKeySet(importing: Data(own.jsonRepresentation.utf8))] {
            for (token, expected) in cases {
                let error = failure { try keys.verify(token, issuer: "us") }
                #expect(
                    error?.webTokenRejection == expected && error?.code == expected.map { _ in .verificationFailed })
            }
        }
        do {
            _ = try own.verify(signed(#"{"exp":1}"#))
            Issue.record("an expired token was accepted")
        } catch WebTokenRejection.expired {}
    }

    @Test("A header is built member by member") func members() throws {
        let key = try PrivateKey(type: .ed25519)
        var header = WebTokenHeader(type: "dpop+jwt")
        header.remove("kid")
        try header.set(["a": 1], for: "extra")
        let token = try WebKeySet([key.publicKey]).verify(key.signWebToken(claims: ["sub": "ann"], header: header))
        #expect(
            String(decoding: token.headerJSON, as: UTF8.self) == #"{"alg":"EdDSA","typ":"dpop+jwt","extra":{"a":1}}"#)
        #expect(token.keyID == nil && token.type == "dpop+jwt")
    }
}
