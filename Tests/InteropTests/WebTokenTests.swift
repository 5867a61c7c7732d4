import Foundation
import Harness
import KeyholdFormats
import TestSupport
import Testing

private let vectorsPath = "\(repositoryRoot)/../shared/vectors/standards"

private func vectors(_ name: String) throws -> [JSON] {
    try #require(JSONReader.object(in: FileSystem.read("\(vectorsPath)/\(name).json", limit: 1 << 20))["vectors"].items)
}

@Suite(.blocking) struct WebTokenTests {
    @Test(
        "PyJWT verifies our tokens across a rotation, and we verify its tokens",
        arguments: [
            ("p256", "ES256"), ("p384", "ES384"), ("p521", "ES512"), ("rsa2048", "RS256"), ("rsa2048", "PS256"),
            ("rsa2048", "RS384"), ("rsa2048", "RS512"), ("rsa2048", "PS384"), ("rsa2048", "PS512"),
            ("ed25519", "EdDSA"),
        ])
    func agreesWithPyJWT(type: String, algorithm: String) throws {
        let user = try Workspace.withTools()
        try user.write(
            #"""
            import json, sys, time, jwt
            from cryptography.hazmat.primitives.serialization import load_pem_private_key
            algorithm, subject = sys.argv[1:]
            keys = {key.key_id: key.key for key in jwt.PyJWKSet.from_json(open("jwks.json").read()).keys}
            assert len(keys) == 2
            for name in ["old.jwt", "new.jwt"]:
                token = open(name).read().strip()
                key = keys.pop(jwt.get_unverified_header(token)["kid"])
                claims = jwt.decode(token, key, algorithms=[algorithm], audience="shop", issuer="us")
                assert (claims["sub"], claims["exp"] - claims["iat"], claims["big"]) == (subject, 900, 2**70), claims
            key = load_pem_private_key(open("theirs.pem", "rb").read(), None)
            for name, life in [("theirs.jwt", 600), ("expired.jwt", -5)]:
                claims = {"sub": subject, "aud": ["a", "shop"], "exp": time.time() + life}
                open(name, "w").write(jwt.encode(claims, key, algorithm, headers={"kid": "their-own"}))
            open("none.jwt", "w").write(jwt.encode({}, None, "none"))
            open("hmac.jwt", "w").write(jwt.encode({}, open("theirs.pub").read().split("-----")[2], "HS256"))
            """#, to: "peer.py")
        let claims: JSON = [
            "iss": JSON("us"), "aud": JSON("shop"), "sub": JSON(awkwardName),
            "big": .numeral("1180591620717411303424"),
        ]
        try user.write(claims.serialized, to: "claims.json")
        let run = try user.transcript(
            #"""
            create api "$1"; keyhold jwt sign --key api --algorithm "$2" --valid-for 15m claims.json > old.jwt
            keyhold key rotate api; keyhold jwt sign --key api --algorithm "$2" --valid-for 15m < claims.json > new.jwt
            keyhold jwt jwks api --algorithm "$2" > jwks.json
            keyhold key create theirs --type "$1" --exportable; keyhold key export theirs > theirs.pem; keyhold key public theirs > theirs.pub
            /usr/bin/python3 peer.py "$2" "$3"
            keyhold jwt verify --key api --audience shop --issuer us old.jwt >/dev/null
            unset KEYHOLD_PIN
            keyhold jwt verify --jwks jwks.json --audience shop old.jwt >/dev/null
            verify() { keyhold jwt verify --public-key theirs.pub --audience shop "$@"; }
            fails 1 expired verify expired.jwt; fails 1 '"none"' verify none.jwt; fails 1 HS256 verify hmac.jwt
            fails 1 'does not match' verify old.jwt
            printf 'Bearer %s\r\n' "$(cat theirs.jwt)" | verify
            """#, type, algorithm, awkwardName)
        #expect(run.isPlainText)
        #expect(try JSONReader.object(in: Bytes(run.output))["sub"].string == awkwardName)
    }

    @Test(
        "A well-signed web token is still judged by its header and claims",
        arguments: [
            (#"{"alg":"ES256"}"#, #"{"iss":"us","aud":"shop","exp":1000.5,"nbf":1000}"#, nil),
            (#"{"alg":"ES256"}"#, #"{"iss":"us","aud":"shop","exp":1000}"#, "expired"),
            (#"{"alg":"ES256"}"#, #"{"iss":"us","aud":"shop","nbf":1001}"#, "not valid yet"),
            (#"{"alg":"ES256"}"#, #"{"iss":"us","aud":"shop","exp":"9999"}"#, "number of seconds"),
            (#"{"alg":"ES256"}"#, #"{"iss":"us","aud":"shop","exp":null}"#, "number of seconds"),
            (#"{"alg":"ES256"}"#, #"{"iss":"us","aud":"shop","exp":1,"exp":9999}"#, "distinct"),
            (#"{"alg":"ES256"}"#, #"{"aud":"shop"}"#, "issuer"),
            (#"{"alg":"ES256"}"#, #"{"iss":"us","aud":["shops"]}"#, "audience"),
            (#"{"alg":"ES256"}"#, #"{"iss":"us"}"#, "audience"), (#"{"alg":"ES256"}"#, "[]", "JSON object"),
            (#"{"alg":"ES384"}"#, "{}", "algorithm"), (#"{"alg":"none"}"#, "{}", "algorithm"),
            ("{}", "{}", "algorithm"),
            (#"{"alg":"ES256","crit":["b64"]}"#, "{}", "extension"),
            (#"{"alg":"ES256","kid":"other"}"#, "{}", "no key has"),
        ] as [(String, String, String?)])
    func judgesWellSignedTokens(header: String, claims: String, rejection: String?) throws {
        let key = try PrivateKey(type: .p256)
        let keys = try WebKeySet(importing: Data(WebKeySet([key.publicKey]).jsonRepresentation.utf8))
        let signed = "\(header.utf8.base64URL).\(claims.utf8.base64URL)"
        let token = try "\(signed).\(key.sign(Data(signed.utf8), using: .ecdsa(.sha256, encoding: .raw)).base64URL)"
        func verify(_ token: String) throws -> WebToken {
            try keys.verify(token, issuer: "us", audience: "shop", at: Date(timeIntervalSince1970: 1000))
        }
        if let rejection {
            expectFailure(.verificationFailed, rejection) { try verify(token) }
            return
        }
        #expect(try verify(token).claimsJSON == Data(claims.utf8))
        for changed in [token + "=", token + ".", String(token.dropLast()), signed + ".", ""] {
            expectFailure(.verificationFailed) { try verify(changed) }
        }
    }

    @Test(
        "Either name of Ed25519 serves for the other, and null is as good as absent",
        arguments: [#""alg":"EdDSA""#, #""alg":"Ed25519""#, #""alg":null,"use":null,"key_ops":null,"kid":null"#],
        [WebTokenAlgorithm.edDSA, .ed25519])
    func readsLooseKeys(members: String, algorithm: WebTokenAlgorithm) throws {
        let key = try PrivateKey(type: .ed25519)
        let jwk = #"{"kty":"OKP","crv":"Ed25519","x":"\#(key.publicKey.rawRepresentation.base64URL)",\#(members)}"#
        let keys = try WebKeySet(importing: Data(#"{"keys":[{"kty":"AKP"},\#(jwk)]}"#.utf8))
        #expect(try keys.verify(key.signWebToken(claims: ["a": 1], using: algorithm)).algorithm == algorithm)
        #expect(try WebKeySet([key.publicKey]).jsonRepresentation.contains(#""alg":"EdDSA""#))
    }

    @Test("A sound token that cannot be checked is not called a forgery") func ownsUpToWhatItLacks() throws {
        let user = try Workspace.withTools()
        try user.write(
            #"""
            import json, jwt
            from cryptography.hazmat.primitives.asymmetric import ec, ed448
            from jwt.algorithms import OKPAlgorithm
            key, keys = ed448.Ed448PrivateKey.generate(), json.load(open("jwks.json"))
            keys["keys"].append(json.loads(OKPAlgorithm.to_jwk(key.public_key())) | {"kid": "wide"})
            json.dump(keys, open("jwks.json", "w"))
            open("ed448", "w").write(jwt.encode({}, key, "EdDSA", headers={"kid": "wide"}))
            open("nameless", "w").write(jwt.encode({}, key, "EdDSA"))
            open("es256k", "w").write(jwt.encode({}, ec.generate_private_key(ec.SECP256K1()), "ES256K"))
            open("hs256", "w").write(jwt.encode({}, "a shared secret of thirty-two bytes", "HS256"))
            """#, to: "peer.py")
        try user.write(#"{"alg":"dir","enc":"A128GCM"}"#.utf8.base64URL + "..AAAA.AAAA.AAAA", to: "jwe")
        let messages = try user.run(
            #"""
            create api ed25519; keyhold jwt jwks api > jwks.json; /usr/bin/python3 peer.py
            echo {} | keyhold jwt sign --key api | keyhold jwt verify --jwks jwks.json >&2
            refuses() { fails $1 "$2" keyhold jwt verify --jwks jwks.json $3; cat fails.err; }
            refuses 9 Ed448 ed448; refuses 1 Ed448 nameless; refuses 9 ES256K es256k; refuses 1 'shared secret' hs256; refuses 9 JWE jwe
            """#)
        #expect(!messages.contains("do not trust"))
        expectFailure(.verificationFailed, "cannot be checked") {
            try WebKeySet(importing: user.read("jwks.json")).verify(
                String(decoding: user.read("es256k"), as: UTF8.self))
        }
    }

    @Test("Verifying holds to the audience, the leeway and a pinned algorithm")
    func holdsToAudienceLeewayAndPinnedAlgorithm() throws {
        let key = try PrivateKey(type: .rsa2048)
        let token = try key.signWebToken(claims: ["aud": "shop"], lifetime: .seconds(60), using: .ps256)
        let keys = try WebKeySet([key.publicKey])
        #expect(try keys.verify(token, audience: "shop", leeway: .seconds(120), at: Date() + 100).algorithm == .ps256)
        expectFailure(.verificationFailed, "none is expected") { try keys.verify(token) }
        expectFailure(.verificationFailed, "algorithm") {
            try WebKeySet([key.publicKey], rsaAlgorithm: .rs256).verify(token, audience: "shop")
        }
        expectFailure(.unsupported) { try key.signWebToken(claims: ["a": 1], using: .es256) }
        expectFailure(.invalidInput, "line 2") {
            try key.signWebToken(json: Data("{\n\"exp\":\"tomorrow\"}".utf8))
        }
    }

    @Test(
        "Thumbprints and web signatures match the RFCs' examples",
        .enabled(if: FileSystem.exists(vectorsPath), "needs the published vectors")) func matchesTheRFCs() throws
    {
        for vector in try vectors("jwk-thumbprint") {
            #expect(
                try PublicKey(importing: Data(vector["jwk"].serialized.utf8)).webKeyThumbprint
                    == vector["thumbprint"].string)
        }
        for vector in try vectors("jws") {
            let (file, token) = (
                Data(vector["jwk"].serialized.utf8), Bytes(try #require(vector["compact"].string).utf8)
            )
            let keys = try WebKeySet(importing: file)
            #expect(try keys.keys == [PrivateKey(importing: file).publicKey])
            #expect(try keys.verifySignature(of: token).2.description == vector["alg"].string)
        }
    }

    @Test(
        "Malformed JSON is refused with its line",
        arguments: [
            #"{"a":01}"#, #"{"a":1.}"#, #"{"a":-}"#, #"{"a":1,}"#, #"{"a":"\ud800"}"#, #"{"a":"\x"}"#, "{\"a\":\"\n\"}",
            "{}{}", "", "{",
            #"{"a":1,"\u0061":2}"#, #"{"a":"# + String(repeating: "[", count: 100),
        ])
    func refusesMalformedJSON(text: String) {
        expectFailure(.invalidInput, "line 1") { try JSONReader.object(in: Bytes(text.utf8)) }
    }
}
