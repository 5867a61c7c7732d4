import Glibc

let usage: String = """
    usage: TokenLoad throughput    signatures a second, with 5 ms of latency and 32 sessions
           TokenLoad soak          memory, descriptors and sessions over a million operations
           TokenLoad soak-without-ecdh
           TokenLoad wrapped       a wrapped key's rate of signatures, over a resident key's
           TokenLoad fill-wrapped COUNT    makes wrapped keys in the default keychain
           TokenLoad exit KEY      exits while 64 tasks sign with a key of the default keychain
    """

do {
    let arguments = Array(CommandLine.arguments.dropFirst())
    switch (arguments.first, arguments.count) {
    case ("throughput", 1): exit(try await Throughput.meetsTarget() ? 0 : 1)
    case ("soak", 1), ("soak-without-ecdh", 1):
        exit(try await Soak(agreesOnKeys: arguments == ["soak"]).staysFlat() ? 0 : 1)
    case ("wrapped", 1): exit(try WrappedKeyCost.meetsTarget() ? 0 : 1)
    case ("fill-wrapped", 2): try WrappedKeyCost.fill(count: max(Int(arguments[1]) ?? 0, 0))
    case ("exit", 2): try await exitWhileSigning(withKeyNamed: arguments[1])
    default:
        print(usage)
        exit(2)
    }
} catch {
    print(error)
    exit(1)
}
