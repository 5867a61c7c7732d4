import Keyhold

// Adds as many passwords as its argument says to the default keychain, for scripts/scale.
let count: Int = CommandLine.arguments.dropFirst().first.flatMap { Int($0) } ?? 0
try Keychain.open().transaction { transaction in
    for number in 0..<count {
        try transaction.add(
            GenericPassword(
                service: "service-\(number % 100)", account: "account-\(number)", value: Secret("password-\(number)")))
    }
}
