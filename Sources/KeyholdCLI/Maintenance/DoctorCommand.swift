import Keyhold

extension Option {
    fileprivate static let repair: Option = Option("repair", help: "Mend what can be mended without loss")
    fileprivate static let salvage: Option = Option(
        "salvage", help: "Also rebuild a damaged store from its whole records, keeping the damaged file")
}

extension Command {
    static let doctor: Command = Command(
        name: "doctor", summary: "Check the module, the token and every record, and say what to do next",
        options: [.repair, .salvage], example: "keyhold doctor --repair"
    ) { invocation in
        let access = try KeychainAccess(invocation)
        let treatment: Diagnosis.Treatment =
            invocation.has(.salvage) ? .salvage : (invocation.has(.repair) ? .repair : .reportOnly)
        let diagnosis = try Keychain.diagnose(
            home: invocation[.home], pin: access.pin, options: access.options, treatment: treatment,
            progress: ProgressLine.showing("checked"))
        try Report.print(invocation.has(.json) ? JSON(diagnosis).serialized + "\n" : text(of: diagnosis))
        let problems = diagnosis.findings.compactMap(\.problem)
        guard let first = problems.first else { return }
        throw KeychainError(
            first, "the keychain has \(problems.count) problem\(problems.count == 1 ? "" : "s")",
            nextStep: "follow the steps in the report")
    }
}

private func text(of diagnosis: Diagnosis) -> String {
    var rows = diagnosis.repairs.map { ["repaired", "", $0] }
    for check in diagnosis.checks {
        let findings = diagnosis.findings.filter { $0.check == check }
        let remark = check == .pin ? diagnosis.isPINStretched.map { $0 ? "stretched" : "not stretched" } : nil
        if findings.isEmpty { rows.append(["ok", check.description, remark ?? ""]) }
        rows += findings.flatMap {
            [
                [$0.problem == nil ? "note" : "PROBLEM", check.description, $0.message],
                ["", "", "next: \($0.nextStep)"],
            ]
        }
    }
    return Table.lines(rows).map { $0 + "\n" }.joined()
}

extension JSON {
    fileprivate init(_ diagnosis: Diagnosis) {
        let findings: [JSON] = diagnosis.findings.map {
            [
                "check": JSON($0.check.description), "problem": JSON($0.problem?.name), "message": JSON($0.message),
                "nextStep": JSON($0.nextStep),
            ]
        }
        self = [
            "healthy": .bool(diagnosis.isHealthy), "checks": JSON(diagnosis.checks.map(\.description)),
            "findings": .list(findings), "repairs": JSON(diagnosis.repairs),
            "pinStretched": diagnosis.isPINStretched.map(JSON.bool) ?? .null,
        ]
    }
}
