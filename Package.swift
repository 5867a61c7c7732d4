// swift-tools-version: 6.1
import PackageDescription

// A module above Keyhold cannot reach the store or the token, even through a value that Keyhold hands it.
// `scripts/check/layers` refuses every import that is not listed here.
let aboveKeyhold: [SwiftSetting] = [.enableUpcomingFeature("MemberImportVisibility")]

let sources: [Target] = [
    .executableTarget(
        name: "KeyholdCLI", dependencies: ["Keyhold", "KeyholdFormats", "KeyholdDaemon", "CLinux"],
        swiftSettings: aboveKeyhold),
    .target(name: "KeyholdDaemon", dependencies: ["Keyhold", "KeyholdFormats"], swiftSettings: aboveKeyhold),
    .target(name: "KeyholdFormats", dependencies: ["Keyhold"], swiftSettings: aboveKeyhold),
    .target(name: "KeyholdSecurity", dependencies: ["Keyhold"], swiftSettings: aboveKeyhold),
    .target(name: "KeyholdTesting", dependencies: ["Keyhold", "KeyholdDaemon", "KeyholdPKCS11", "CFaultyToken"]),
    .target(
        name: "Keyhold", dependencies: ["KeyholdBase", "KeyholdCrypto", "KeyholdPKCS11", "KeyholdStore", "CLinux"]),
    .target(name: "KeyholdPKCS11", dependencies: ["KeyholdBase", "KeyholdCrypto", "CLinux", "CPKCS11"]),
    .target(name: "KeyholdStore", dependencies: ["KeyholdBase", "KeyholdCrypto", "CLinux", "CSQLite"]),
    .target(name: "KeyholdCrypto", dependencies: ["KeyholdBase", "COpenSSL"]),
    .target(name: "KeyholdBase", dependencies: ["CLinux", "COpenSSL"]),
    .target(name: "CFaultyToken", dependencies: ["CPKCS11"]),
    .target(name: "CLinux"),
    .systemLibrary(name: "COpenSSL", pkgConfig: "libcrypto", providers: [.apt(["libssl-dev"])]),
    .systemLibrary(name: "CPKCS11"),
    .systemLibrary(name: "CSQLite", pkgConfig: "sqlite3", providers: [.apt(["libsqlite3-dev"])]),
]

let tests: [Target] = [
    .testTarget(name: "KeyholdTests", dependencies: ["Keyhold", "KeyholdTesting", "Harness", "TestSupport"]),
    .testTarget(name: "CLITests", dependencies: ["KeyholdCLI", "KeyholdTesting", "Harness", "TestSupport"]),
    .testTarget(
        name: "DaemonTests",
        dependencies: [
            "Keyhold", "KeyholdDaemon", "KeyholdCLI", "KeyholdTesting", "Harness", "TestSupport", "TokenSupport",
        ], exclude: ["Module", "Users", "secret_clients.py"]),
    .testTarget(
        name: "TokenTests",
        dependencies: [
            "Keyhold", "KeyholdPKCS11", "KeyholdTesting", "CPKCS11", "Harness", "TestSupport", "TokenSupport",
        ]),
    .testTarget(
        name: "StoreTests", dependencies: ["Keyhold", "KeyholdCLI", "Harness", "TestSupport", "TokenSupport"],
        exclude: ["relay.py"]),
    .testTarget(
        name: "RecoveryTests",
        dependencies: ["Keyhold", "KeyholdCLI", "KeyholdTesting", "Harness", "TestSupport", "TokenSupport"],
        exclude: ["unwrap.py"]),
    .testTarget(
        name: "FormatTests", dependencies: ["KeyholdCLI", "Harness", "TestSupport"],
        exclude: ["Fixtures", "formats", "reader.py", "conversation.py", "make-additions"]),
    .testTarget(
        name: "InteropTests",
        dependencies: ["KeyholdFormats", "KeyholdCLI", "KeyholdTesting", "Harness", "TestSupport", "TokenSupport"],
        exclude: ["password_server.py"]),
    .testTarget(
        name: "SecurityTests",
        dependencies: ["KeyholdSecurity", "KeyholdTesting", "SecurityClient", "Harness", "TestSupport"]),
    .testTarget(name: "Fuzz", dependencies: ["KeyholdCLI", "KeyholdDaemon", "KeyholdFormats", "KeyholdTesting"]),
    // Apart from TestSupport, which a benchmark links, because this imports Swift Testing.
    .target(name: "Harness", dependencies: ["Keyhold", "KeyholdTesting", "TestSupport"], path: "Tests/Harness"),
    .target(name: "TestSupport", dependencies: ["KeyholdBase"], path: "Tests/TestSupport"),
    .target(
        name: "TokenSupport", dependencies: ["KeyholdBase", "KeyholdPKCS11", "CLinux", "TestSupport"],
        path: "Tests/TokenSupport", exclude: ["start-opencryptoki"]),
    .executableTarget(
        name: "SecurityClient", dependencies: ["Keyhold", "KeyholdSecurity"], path: "Tests/SecurityClient"),
    .executableTarget(name: "ServerExample", dependencies: ["Keyhold"], path: "Tests/ServerExample"),
    .executableTarget(name: "DaemonWriter", dependencies: ["Keyhold"], path: "Tests/DaemonWriter"),
]

let benchmarks: [Target] = [
    .executableTarget(name: "Contender", dependencies: ["Keyhold"], path: "Tests/Benchmarks/Contender"),
    .executableTarget(
        name: "TokenLoad", dependencies: ["Keyhold", "KeyholdTesting"], path: "Tests/Benchmarks/TokenLoad"),
    .executableTarget(
        name: "PostgreSQLLookUps", dependencies: ["Keyhold", "TestSupport"], path: "Tests/Benchmarks/PostgreSQLLookUps"),
]

let package = Package(
    name: "Keyhold",
    products: [
        .library(name: "Keyhold", targets: ["Keyhold"]),
        .library(name: "KeyholdFormats", targets: ["KeyholdFormats"]),
        .library(name: "KeyholdSecurity", targets: ["KeyholdSecurity"]),
        .library(name: "KeyholdTesting", targets: ["KeyholdTesting"]),
        .executable(name: "keyhold", targets: ["KeyholdCLI"]),
    ],
    targets: sources + tests + benchmarks,
    swiftLanguageModes: [.v6]
)
