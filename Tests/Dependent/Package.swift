// swift-tools-version: 6.1
import PackageDescription

func onLinux(_ product: String) -> Target.Dependency {
    .product(name: product, package: "Keyhold", condition: .when(platforms: [.linux]))
}

// Somebody else's package. scripts/check/dependent fills in the repository and its version.
let package = Package(
    name: "Dependent",
    dependencies: [.package(url: "@URL@", from: "@VERSION@")],
    targets: [
        .target(name: "Signer", dependencies: [onLinux("Keyhold")]),
        .executableTarget(name: "sign", dependencies: ["Signer"]),
        .target(name: "Security", dependencies: [onLinux("KeyholdSecurity")]),
        .target(name: "LocalAuthentication", dependencies: [onLinux("KeyholdSecurity")]),
        .target(name: "Vault", dependencies: ["Security", "LocalAuthentication"]),
        .testTarget(
            name: "SignerTests",
            dependencies: [
                "Signer", "Vault", "Security", onLinux("KeyholdFormats"), onLinux("KeyholdSecurity"),
                onLinux("KeyholdTesting"),
            ]),
    ]
)
