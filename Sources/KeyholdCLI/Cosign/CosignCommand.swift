import Keyhold

extension Command {
    static let cosign: Command = Command(
        name: "cosign", summary: "Sign for cosign, which runs this as sigstore-kms-keyhold",
        operands: ["PROTOCOL", "JSON"],
        example: #"keyhold cosign v1 '{"methodName":"publicKey","initOptions":{"keyResourceID":"release"}}'"#
    ) { invocation in
        var answer: JSON
        do {
            guard invocation.operands[0] == "v1" else {
                throw KeychainError(
                    .unsupported, "the plug-in protocol \(invocation.operands[0].quoted) is unknown",
                    nextStep: "use a cosign that speaks v1, or a newer Keyhold")
            }
            let request = try CosignRequest(Bytes(invocation.operands[1].utf8))
            let login = try CosignLogin(for: request, in: invocation)
            if let login, login.isKeeper { return try login.keep(keyNamed: request.keyName) }
            answer =
                try login?.answer(request, message: .standardInput)
                ?? CosignResponder(invocation).answer(request, message: .standardInput)
        } catch let error as KeychainError {
            answer = CosignResponder.answer(for: error)
        }
        try Report.print(answer.serialized + "\n")
        if answer.member("errorMessage") != nil { throw ChildStatus(status: 1) }
    }
}
