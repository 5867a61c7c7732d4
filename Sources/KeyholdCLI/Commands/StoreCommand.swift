import Keyhold

extension Option {
    static let store: Option = Option(
        "store", "URL", help: "Keep the store in PostgreSQL, as postgresql://user@host/database")
}

extension Command {
    static let storeMove: Command = Command(
        name: "store move", summary: "Move the store to a postgresql:// URL, or back to \"sqlite\" in the home",
        operands: ["URL"],
        example: "keyhold store move postgresql://keyhold@db.example.com/keys"
    ) { invocation in
        let keychain = try invocation.openWholeKeychain()
        try keychain.moveStore(to: invocation.operands[0], progress: ProgressLine.showing("moved and checked"))
        try invocation.report.done(
            "moved the store, and checked it there; any other machine now needs this home's settings.json",
            ["home": JSON(keychain.home), "store": JSON(invocation.operands[0])])
    }
}
