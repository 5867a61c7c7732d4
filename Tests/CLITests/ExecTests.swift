import Harness
import Testing

@Suite(.blocking) struct ExecTests {
    private let user: Workspace

    init() throws {
        user = try Workspace()
        try user.run(
            """
            printf 'A=shop-a\nTOKEN=shop-token\n' | keyhold secret import --service shop
            printf 'B=mail-b\nTOKEN=mail-token\n' | keyhold secret import --service mail
            printf plain | keyhold secret set C
            for name in ada bob; do printf $name-db | keyhold secret set $name --url postgres://db.example/shop; done
            printf only | keyhold secret set me --url https://example.com
            """)
    }

    @Test("exec takes secrets from several services and URLs") func severalSources() throws {
        for (options, variables, values) in [
            ("--env X=A --all --service shop", "X TOKEN", "shop-a shop-token"),
            ("--env X=A --service shop --env Y=TOKEN", "X Y", "shop-a shop-token"),
            ("--service shop --all --service= --all", "A C", "shop-a plain"),
            ("--service shop --service= --service shop --all", "A C", "shop-a plain"),
            ("--env A --env X=B --service shop --service mail", "A X", "shop-a mail-b"),
            ("--service shop --env X=TOKEN --service mail --env Y=TOKEN", "X Y", "shop-token mail-token"),
            ("--service shop --service mail --all --service shop --env TOKEN", "A B TOKEN", "shop-a mail-b shop-token"),
            ("--env X --url https://EXAMPLE.com:443", "X", "only"),
            ("--service shop --all --url postgres://ada@db.example --env X", "A X", "shop-a ada-db"),
            ("--url postgres://db.example --env X=ada --env Y=bob", "X Y", "ada-db bob-db"),
        ] {
            #expect(try user.run("keyhold exec $1 -- printenv $2 | xargs", options, variables) == values + "\n")
        }
    }

    @Test("Where two secrets could be meant, or none, the command does not run") func doubts() throws {
        let clash = #"the services "shop" and "mail" both have a secret for "TOKEN""#
        for (options, status, words) in [
            ("--service shop --service mail --all", 4, clash), ("--service shop --service mail --env TOKEN", 4, clash),
            ("--service shop --all --service mail --all", 4, clash),
            ("--url postgres://db.example --env X", 4, "2 passwords match"),
            ("--service shop --service typo --all", 3, #""typo" has no secrets"#),
            (
                "--url https://example.com --env X=hunter2", 3,
                #"the secret for "X" does not exist at "https://example.com""#
            ),
            ("--service shop --env X=hunter2", 3, #"does not exist in the service "shop""#),
            ("--service shop --env X=A --service mail --env X=B", 2, "twice"),
            ("--env X=TOKEN --service shop --env Y=TOKEN --service mail", 2, "before the --env"),
            ("--service shop --url https://example.com --env X", 2, "before the --env"),
            ("--url https://example.com --all", 2, "--all is for services"),
            ("--url https://me:hunter2@example.com --env X", 2, "holds a password"),
        ] {
            try user.expectFailure("keyhold exec $1 -- echo ran", options, status: Int32(status), saying: words)
        }
    }
}
