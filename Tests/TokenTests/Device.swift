import Harness
import Keyhold
import Testing
import TokenSupport

/// A module that the conformance tests run on.
enum RealModule: Equatable, CustomTestStringConvertible {
    /// One that needs no namespaces.
    case plain(RealToken.Kind)
    case openCryptoki
    case ykcs11(VirtualCard.Firmware)
    case openSC

    /// Each test names its firmware, so that together they cover all four in little time.
    static func thatMakeKeys(on firmwares: VirtualCard.Firmware...) -> [RealModule] {
        RealToken.Kind.allCases.map(plain) + (Namespaces.shouldBeTried ? [.openCryptoki] + firmwares.map(ykcs11) : [])
    }

    static let thatOnlyUseKeys: [RealModule] = Namespaces.shouldBeTried ? [.openSC] : []

    var isCard: Bool {
        switch self {
        case .ykcs11, .openSC: true
        case .plain, .openCryptoki: false
        }
    }

    /// The software token of opencryptoki 3.8 has no curves.
    var usualKeyType: String { self == .openCryptoki ? "rsa2048" : "p256" }
    var usualSigning: [String] { self == .openCryptoki ? ["--algorithm", "rsaSignatureMessagePKCS1v15SHA256"] : [] }

    var testDescription: String {
        switch self {
        case .plain(let kind): kind.rawValue
        case .openCryptoki: "opencryptoki"
        case .ykcs11(let firmware): "ykcs11, firmware \(firmware.rawValue)"
        case .openSC: "OpenSC"
        }
    }
}

/// A new token on a real module, and what a program needs to reach it.
struct Device {
    let uri: String
    private let pin: String
    private(set) var environment: [String: String] = [:]
    private(set) var launcher: [String] = []
    private(set) var token: RealToken?
    private(set) var card: VirtualCard?
    private var openCryptoki: OpenCryptokiToken?

    init(_ module: RealModule) throws {
        switch module {
        case .plain(let kind):
            let token = try RealToken(kind)
            (uri, pin) = (token.uri, token.pin)
            (environment, self.token) = (token.environment, token)
        case .openCryptoki:
            let token = try OpenCryptokiToken()
            (uri, pin) = (token.uri, token.pin)
            (launcher, openCryptoki) = (token.launcher, token)
        case .ykcs11(let firmware):
            (uri, pin) = (try VirtualCard.ykcs11URI(), VirtualCard.pin)
            card = try VirtualCard(firmware)
        case .openSC:
            (uri, pin) = (VirtualCard.openSCURI, VirtualCard.pin)
            card = try VirtualCard()
        }
        if let card { (environment, launcher) = (card.environment, Workspace.timeLimit) }
    }

    func newUser() throws -> Workspace {
        if let card { return try Workspace(holding: card) }
        var user = try Workspace(environment: environment, pin: pin)
        user.launcher = launcher
        return user
    }

    func expectNoHarm(at: SourceLocation = #_sourceLocation) throws { try card?.expectNoHarm(at: at) }
}
