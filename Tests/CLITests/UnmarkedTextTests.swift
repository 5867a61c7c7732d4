import Harness
import Testing

@Suite(.blocking) struct UnmarkedTextTests {
    @Test("UTF-16 without its mark is refused by name, and the advice mends it", arguments: ["UTF-16LE", "UTF-16BE"])
    func refusal(encoding: String) throws {
        let user = try Workspace.withKey()
        try user.run(
            """
            echo "$KEYHOLD_PIN" > pin; echo A=value > env; echo '{"A": "value"}' > json
            keyhold slot add recovery-code --recovery-file code; cp "$KEYHOLD_HOME/settings.json" settings
            for name in pin env json code public.pem settings; do iconv -t \(encoding) $name > wide-$name; done
            iconv -f \(encoding) -t UTF-8 wide-pin > mended-pin; keyhold key list --pin-file mended-pin
            """)
        for (command, status): (String, Int32) in [
            ("keyhold key list --pin-file wide-pin", 5),
            ("keyhold slot add passphrase --new-passphrase-file wide-pin", 5),
            ("keyhold secret import wide-env", 2), ("keyhold secret import wide-json", 2),
            ("keyhold recover --recovery-file wide-code", 2),
            ("keyhold encrypt --public-key wide-public.pem file -o sealed", 2),
            ("cp wide-settings \"$KEYHOLD_HOME/settings.json\"; keyhold key list", 2),
        ] {
            try user.expectFailure(command, status: status, saying: "is UTF-16 without a byte-order mark")
            try user.expectFailure(command, status: status, saying: "iconv -f \(encoding) -t UTF-8")
        }
    }

    @Test("A PIN of any script in a wide encoding is refused by name, and the advice mends it")
    func widePINs() throws {
        var user = try Workspace(initialized: false)
        user.environment["KEYHOLD_PIN"] = "пароль-12"
        try user.run("keyhold init")
        for encoding in ["UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE", "UTF-32"] {
            for text in ["日本語の暗証番号\n", "пароль-12"] {
                try user.run(#"printf %s "$1" | iconv -f UTF-8 -t $2 > pin"#, text, encoding)
                try user.expectFailure("keyhold key list --pin-file pin", status: 5, saying: "iconv -f \(encoding) -t")
            }
            try user.run("keyhold key list --pin-command 'iconv -f \(encoding) -t UTF-8 pin'")
        }
        try user.run("printf 日本語の暗証番号 | iconv -f UTF-8 -t UTF-16LE > pin")
        try user.expectFailure("keyhold key list --pin-file pin", status: 5, saying: "another encoding")
    }
}
