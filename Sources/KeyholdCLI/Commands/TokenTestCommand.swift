import Keyhold
import KeyholdPKCS11

extension Command {
    static let tokenTest: Command = Command(
        name: "token test", summary: "Try what a token can do, without harming it, and print a report fit to share",
        operands: ["[URI]"], options: [.token, .yes], example: "keyhold token test --token yubikey"
    ) { invocation in
        let address = try invocation.tokenAddress()
        let info = try TokenSearch.only(address)
        guard !info.isOnFinalTry else {
            throw KeychainError(
                .pinLocked, "one more wrong PIN would lock the token, so it is not tested",
                nextStep: "first run `keyhold token show` on a terminal, and type the PIN")
        }
        let remark =
            info.profile.leavesFillers ? " It will keep a filler in one empty slot, which Keyhold uses again." : ""
        try invocation.confirm(
            "This makes a few keys on \(info.label.quoted) and removes them again. It touches no other key.\(remark)\nGo ahead?"
        )
        let start = ContinuousClock.now
        let login = try invocation.logIn(at: address)
        defer { login.close() }
        var findings = [
            TokenSurvey.Finding(subject: "connect and log in", outcome: .works, duration: start.duration(to: .now))
        ]
        let survey = TokenSurvey(
            of: login.token, managementKey: try invocation.access().options.managementKeyAskedOnce()
        ) {
            findings.append($0)
            ProgressLine.show("tried \($0.subject)")
        }
        // What was learnt before a failure belongs in the report too.
        let outcome = Result(catching: survey.run)
        ProgressLine.show(nil)
        try invocation.printReport(on: info, findings)
        do {
            try outcome.get()
        } catch let error as KeychainError {
            throw KeychainError(error.code, info.anonymizing(error.reason), nextStep: error.nextStep)
        }
        guard findings.contains(where: { $0.outcome == .failed }) else { return }
        throw KeychainError(
            .tokenFailed, "the token failed at something that it did not refuse", nextStep: "send us this report")
    }
}

extension Invocation {
    fileprivate func printReport(on token: TokenInfo, _ findings: [TokenSurvey.Finding]) throws {
        let checks: [JSON] = findings.map { finding in
            let microseconds = finding.duration.map { Int($0 / .microseconds(1)) }
            return [
                "check": JSON(finding.subject), "result": JSON(finding.outcome.rawValue),
                "milliseconds": microseconds.map { .numeral("\($0 / 1000).\($0 % 1000 / 100)") } ?? .null,
                "detail": JSON(finding.detail),
            ]
        }
        try report.details(
            [
                "keyhold": JSON(Help.version), "module": JSON(token.source.fileName),
                "library": JSON(
                    "\(token.libraryDescription) \(token.libraryVersion.major).\(token.libraryVersion.minor)"),
                "manufacturer": JSON(token.manufacturer), "model": JSON(token.model), "firmware": JSON(token.firmware),
                "profile": JSON(token.profile.name), "checks": .list(checks),
            ], omitting: ["checks"])
        guard !has(.json) else { return }
        try Report.print("\n")
        try report.list(checks, columns: ["check", "result", "milliseconds", "detail"], ifEmpty: "nothing was tried")
    }
}
