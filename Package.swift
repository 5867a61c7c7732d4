// swift-tools-version: 6.1
import PackageDescription

let package = Package(
    name: "Keyhold",
    products: [
        .library(name: "Keyhold", targets: ["Keyhold"]),
        .library(name: "KeyholdTesting", targets: ["KeyholdTesting"]),
        .executable(name: "keyhold", targets: ["KeyholdCLI"]),
    ],
    targets: [
        .executableTarget(name: "KeyholdCLI", dependencies: ["Keyhold", "KeyholdPKCS11", "CLinux"]),
        .target(name: "KeyholdTesting", dependencies: ["Keyhold", "KeyholdPKCS11", "CFaultyToken"]),
        .target(name: "CFaultyToken", dependencies: ["CPKCS11"]),
        .target(
            name: "Keyhold", dependencies: ["KeyholdBase", "KeyholdCrypto", "KeyholdPKCS11", "KeyholdStore", "CLinux"]),
        .target(name: "KeyholdStore", dependencies: ["KeyholdBase", "KeyholdCrypto", "CLinux", "CSQLite"]),
        .target(name: "KeyholdPKCS11", dependencies: ["KeyholdBase", "KeyholdCrypto", "CLinux", "CPKCS11"]),
        .target(name: "KeyholdCrypto", dependencies: ["KeyholdBase", "COpenSSL"]),
        .target(name: "KeyholdBase", dependencies: ["CLinux", "COpenSSL"]),
        .target(name: "CLinux"),
        .systemLibrary(name: "COpenSSL", pkgConfig: "libcrypto", providers: [.apt(["libssl-dev"])]),
        .systemLibrary(name: "CPKCS11", pkgConfig: "p11-kit-1", providers: [.apt(["libp11-kit-dev"])]),
        .systemLibrary(name: "CSQLite", pkgConfig: "sqlite3", providers: [.apt(["libsqlite3-dev"])]),
        .target(name: "TestSupport", dependencies: ["KeyholdBase"], path: "Tests/TestSupport"),
        .target(
            name: "TokenSupport", dependencies: ["KeyholdBase", "KeyholdPKCS11", "CLinux", "TestSupport"],
            path: "Tests/TokenSupport"),
        .executableTarget(name: "ServerExample", dependencies: ["Keyhold"], path: "Tests/ServerExample"),
        .executableTarget(
            name: "TokenLoad", dependencies: ["Keyhold", "KeyholdTesting"], path: "Tests/Benchmarks/TokenLoad"),
        .testTarget(
            name: "TokenTests",
            dependencies: ["Keyhold", "KeyholdPKCS11", "KeyholdTesting", "CPKCS11", "TestSupport", "TokenSupport"]),
        .executableTarget(
            name: "SigningBenchmark", dependencies: ["CSigningLoop", "Keyhold", "KeyholdPKCS11", "KeyholdTesting"],
            path: "Tests/Benchmarks/SigningBenchmark"),
        .target(name: "CSigningLoop", dependencies: ["COpenSSL", "CPKCS11"], path: "Tests/Benchmarks/CSigningLoop"),
        .testTarget(
            name: "RecoveryTests",
            dependencies: ["Keyhold", "KeyholdCLI", "KeyholdTesting", "TestSupport", "TokenSupport"]),
        .executableTarget(name: "FillKeychain", dependencies: ["Keyhold"], path: "Tests/FillKeychain"),
        .testTarget(
            name: "FormatTests", dependencies: ["KeyholdCLI", "TestSupport"], exclude: ["Fixtures", "reader.py"]),
        .testTarget(name: "Fuzz", dependencies: ["KeyholdCLI", "KeyholdTesting"]),
        .testTarget(name: "KeyholdTests", dependencies: ["Keyhold", "KeyholdTesting", "TestSupport"]),
        .testTarget(name: "CLITests", dependencies: ["KeyholdCLI", "KeyholdTesting", "TestSupport"]),
    ],
    swiftLanguageModes: [.v6]
)
