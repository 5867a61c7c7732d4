// Keyhold's side of scripts/measure/speed. It works on the default keychain, or through the daemon that
// KEYHOLD_DAEMON names. `Turns.swift` says how it is driven.

import FoundationEssentials
import Glibc
import Keyhold

func password(_ number: Int) -> GenericPassword {
    GenericPassword(
        service: "service-\(number % 100)", account: "account-\(number)", value: Secret("password-\(number)"))
}

func lookUp(_ number: Int, in keychain: Keychain) throws {
    let query = Query.genericPasswords.service("service-\(number % 100)").account("account-\(number)")
    guard try keychain.first(query) != nil else { fail("password \(number) is missing") }
}

func fail(_ reason: String) -> Never {
    print(reason)
    exit(2)
}

func run(_ job: String, size: Int, on keychain: Keychain) throws {
    let message = Data(repeating: 0x5A, count: 256)
    func signingKey() throws -> PrivateKey {
        guard let key = try keychain.first(.privateKeys.named("key-0")) else { fail("there is no key-0") }
        try key.publicKey.verify(key.sign(message), for: message)
        return key
    }
    switch job {
    case "make-passwords":
        try keychain.transaction { for number in 0..<size { try $0.add(password(number)) } }
    case "make-keys":
        for number in 0..<size { _ = try keychain.createKey(named: "key-\(number)") }
    case "sign-on-threads":
        let key = try signingKey()
        try takeTurns { count in onThreads(size) { for _ in 0..<count / size { _ = try key.sign(message) } } }
    case "sign-in-tasks":
        let key = try signingKey()
        try takeTurns { count in inTasks(size) { for _ in 0..<count / size { _ = try await key.sign(message) } } }
    case "look-up":
        var next = 0
        try takeTurns { count in
            for _ in 0..<count {
                // A step that shares no factor with the size visits every item, in an order that no cache foresees.
                next = (next + 611_953) % size
                try lookUp(next, in: keychain)
            }
        }
    case "add":
        var next = size
        try takeTurns { count in
            for number in next..<next + count { try keychain.add(password(number)) }
            next += count
        }
    default:
        fail("\(job) is not a job")
    }
}

guard CommandLine.arguments.count == 3, let size = Int(CommandLine.arguments[2]), size > 0 else {
    fail("usage: Contender JOB SIZE")
}
var options = Keychain.Options()
// Signing is measured as a server does it, under a deadline and with every event reported.
if CommandLine.arguments[1].hasPrefix("sign") {
    options.timeout = .seconds(30)
    options.onEvent = { if let failure = $0.failure { fail("\(failure)") } }
}
let keychain =
    try getenv("KEYHOLD_DAEMON") == nil ? Keychain.open(options: options) : Keychain.connect(options: options)
try run(CommandLine.arguments[1], size: size, on: keychain)
