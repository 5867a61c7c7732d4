import Keyhold

extension Command {
    static let keyRotate: Command = Command(
        name: "key rotate", summary: "Point a name at a new key; older versions still verify and decrypt",
        operands: ["NAME"], example: "keyhold key rotate release"
    ) { invocation in
        let key = try invocation.openKeychain().rotateKey(named: invocation.operands[0])
        try invocation.report.done(
            "\(invocation.operands[0].quoted) is now version \(key.version ?? 1), a new \(key.type) key \(key.placeInWords)",
            JSON(key))
    }
}
