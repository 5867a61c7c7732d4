import Keyhold

extension Command {
    static let logEnable: Command = Command(
        name: "log enable", summary: "Log each use of a key, each read of a secret and each change",
        example: "keyhold log enable"
    ) { invocation in
        let log = try invocation.wholeLog()
        let wasOff = try log.enable()
        try invocation.report.done(
            "the log is \(wasOff ? "now" : "already") on; it holds names in the clear, in \(log.path.quoted)",
            ["enabled": .bool(true), "path": JSON(log.path)])
    }

    static let logDisable: Command = Command(
        name: "log disable", summary: "Stop logging, and keep what has been logged", example: "keyhold log disable"
    ) { invocation in
        let log = try invocation.wholeLog()
        let (wasOn, unlogged) = try log.disable()
        try invocation.report.done(
            "the log is \(wasOn ? "now" : "already") off"
                + (unlogged.map { ", but does not say so: \($0.reason)" } ?? ""),
            ["enabled": .bool(false), "path": JSON(log.path)])
    }

    static let logShow: Command = Command(
        name: "log show", summary: "Show the log, or who signed a file", operands: ["[LOG-FILE...]"],
        options: LogFilter.options, example: "keyhold log show --file app.tar"
    ) { invocation in
        guard (invocation.operands + invocation.all(.signedFile)).count(where: { $0 == "-" }) <= 1 else {
            throw invocation.usageError("only one input can be standard input")
        }
        let reader =
            try invocation.operands.isEmpty
            ? LogReader(of: Home(invocation[.home])) : LogReader(files: invocation.operands.map(Input.open))
        let filter = try LogFilter(invocation)
        var listing = LogListing(isJSON: invocation.has(.json))
        let remarks = try reader.forEachEntry { entry in
            if let shown = filter.passing(entry) { try listing.add(shown) }
        }
        try listing.finish()
        if listing.isEmpty, !invocation.has(.json) { Report.note(filter.messageIfEmpty) }
        remarks.forEach(Report.note)
    }
}

extension Invocation {
    fileprivate func wholeLog() throws -> ActivityLog {
        guard !has(.group) else { throw usageError("the log covers every access group, so --group does not apply") }
        return try ActivityLog(Home(self[.home]))
    }
}
