internal import CPKCS11
import Glibc
import KeyholdBase
import Synchronization

/// A started PKCS#11 module. The process has one for each source, shared by every keychain.
final class Module: Sendable {
    private struct State {
        var users: Int = 0
        /// False when another library started the module, which then is not ours to finalize.
        var didStart: Bool = false
        var tokens: [TokenURI: Token] = [:]
        /// The cards that have been sent a PIN since the module was started.
        var cardsLoggedIn: [TokenInfo] = []
        var logsOutAtExit: Bool = false
    }

    let source: ModuleSource
    let library: ModuleLibrary
    let lock: ModuleLock
    /// Only a private SoftHSM has one, since another library may be using any other module.
    let renewal: SoftHSMRenewal?
    private let copy: SoftHSMCopy?
    private let lifecycle: InterruptibleLock = InterruptibleLock()
    private let state: Mutex<State> = Mutex(State())

    /// Set once it has named itself as a module for smart cards, or has shown one, as a proxy may.
    private let isCardModule: Atomic<Bool> = Atomic(false)

    private static let open: Mutex<[ModuleSource: Module]> = Mutex([:])

    /// Each call is balanced by ``release()``.
    static func acquire(_ source: ModuleSource) throws -> Module {
        let module = try open.withLock { open in
            if let rival = open.keys.first(where: {
                $0.privateToken == nil && source.privateToken == nil && $0.file == source.file && $0 != source
            }) {
                throw KeychainError(
                    .moduleUnavailable, "the module \(rival.path.quoted) is in use with another x-init-reserved",
                    nextStep: "a module can be started only one way in a process, so use another process")
            }
            let module = try open[source] ?? Module(source)
            open[source] = module
            module.state.withLock { $0.users += 1 }
            return module
        }
        do {
            try module.startIfStopped()
        } catch {
            module.release()
            throw error
        }
        return module
    }

    private init(_ source: ModuleSource) throws {
        self.source = source
        lock = ModuleEnvironment.unchanged { ModuleLock(for: source) }
        renewal = source.privateToken == nil ? nil : SoftHSMRenewal(lock: lock)
        copy = try source.privateToken.map { _ in try SoftHSMCopy.take(of: source.file) }
        library =
            try copy?.library
            ?? ModuleLibrary(path: source.file, shownAs: source.path, mayUseSockets: !source.isLocalSoftHSM)
        library.wrap(in: source.privateToken?.wrapper)
    }

    /// A shared module stays started for good, because another library may have begun to use it.
    func release() {
        let isLast = Self.open.withLock { open in
            state.withLock { state in
                state.users -= 1
                let isFree = copy != nil || (!library.isRunning && state.tokens.isEmpty)
                guard state.users == 0, isFree else { return false }
                open[source] = nil
                state.tokens = [:]
                return true
            }
        }
        if isLast, let copy { copy.giveBack() }
    }

    func startIfStopped() throws {
        guard !library.isRunning else { return }
        try lifecycle.holding {
            guard !library.isRunning else { return }
            renewal?.notePIN()
            do {
                let didStart = try lock.whileStarting {
                    if let copy, let token = source.privateToken { return try copy.start(for: token) }
                    let start = { try self.library.start(initializationText: self.source.initializationText) }
                    // The installed SoftHSM must not read the variable while it points at a private token.
                    return try source.isLocalSoftHSM ? ModuleEnvironment.unchanged(start) : start()
                }
                // A module that could not be finalized says that it is started already, but is still ours.
                state.withLock { $0.didStart = $0.didStart || didStart }
                recognizeCardModule()
            } catch let error as KeychainError where error.tokenStatus != nil {
                let hint =
                    source.fileName.hasPrefix("libsoftokn")
                    ? "add x-init-reserved=configdir='sql:DIRECTORY' to the URI's query" : nil
                throw error.concerning("cannot start the module \(source.path.quoted)")
                    .recoded(
                        as: .moduleUnavailable,
                        nextStep: hint ?? "check the module's own configuration, and who may read it")
            }
        }
    }

    /// Starts the module afresh, unless another thread has done so since `generation`.
    func restart(after generation: Int) throws {
        try lifecycle.holding {
            guard library.generation == generation else { return }
            let stop = { _ = self.library.stop(finalizing: self.state.withLock { $0.didStart }) }
            // SoftHSM's copies share OpenSSL's engine table, so they stop and start in turn.
            if source.isLocalSoftHSM { ModuleEnvironment.unchanged(stop) } else { stop() }
        }
        try startIfStopped()
    }

    /// SoftHSM looks for tokens only as it starts. While it shows none, nobody can be using it.
    func restartIfBlankSoftHSM() throws {
        guard source.isLocalSoftHSM, try !tokens().contains(where: \.isInitialized) else { return }
        try restart(after: library.generation)
    }

    var usesCards: Bool { isCardModule.load(ordering: .relaxed) }

    /// Runs `body` while no other Keyhold thread or process uses a card. Other modules need no turns.
    func takingTurns<Result>(_ body: () throws -> Result) throws -> Result {
        try usesCards ? CardLock.shared.holding(body) : body()
    }

    func noteLogin(to token: TokenInfo) {
        guard usesCards else { return }
        let isFirst = state.withLock { state in
            state.cardsLoggedIn.append(token)
            return !exchange(&state.logsOutAtExit, with: true)
        }
        guard isFirst else { return }
        let owner = getpid()
        Termination.add { [self] in
            // The login belongs to the parent of a forked child.
            guard getpid() == owner else { return }
            try? CallControl.running(under: CallControl(timeout: .seconds(3))) {
                try takingTurns {
                    logCardsOut()
                    library.refuseFurtherCalls()
                }
            }
        }
    }

    func hasLoggedIn(to token: TokenInfo) -> Bool {
        state.withLock { $0.cardsLoggedIn.contains { $0.identity == token.identity } }
    }

    /// Makes the cards forget the PIN and the management key, and the module too, and lets other programs have them.
    ///
    /// `C_Logout` never reaches a card, and only a reset does this. The next use starts the module again. The caller
    /// is taking its turn. A module that another library started is left to that library.
    func logCardsOut() {
        guard usesCards else { return }
        let (cards, didStart) = state.withLock { (exchange(&$0.cardsLoggedIn, with: []), $0.didStart) }
        guard didStart else { return }
        let wasStopped = try? CallControl.uninterrupted {
            try lifecycle.holding { library.isRunning && library.stop(finalizing: true) }
        }
        guard wasStopped == true else { return }
        for card in cards where !card.isThroughYKCS11 { try? CardReader(of: card)?.reset() }
    }

    private func recognizeCardModule() {
        var info = CK_INFO()
        guard !source.isLocalSoftHSM,
            library.status(in: library.generation, of: { $0.pointee.C_GetInfo?(&info) }) == CKR_OK,
            DeviceProfile.CardModule(rawValue: String(decoding: unpadded(info.libraryDescription), as: UTF8.self))
                != nil
        else { return }
        isCardModule.store(true, ordering: .relaxed)
    }

    /// The tokens that are present, blank ones included.
    func tokens() throws -> [TokenInfo] { try takingTurns(listTokens) }

    private func listTokens() throws -> [TokenInfo] {
        try startIfStopped()
        let generation = library.generation
        do {
            let tokens = try scan(in: generation)
            // A network module that started without its server lists nothing until it is started again.
            if !tokens.isEmpty || !state.withLock({ $0.didStart }) { return tokens }
        } catch let error as KeychainError where error.code == .tokenAbsent {
            // A module that has lost its server answers the same way until it is started again.
        }
        try restart(after: generation)
        return try scan(in: library.generation)
    }

    func token(for info: TokenInfo) -> Token {
        state.withLock { state in
            let token = state.tokens[info.identity] ?? Token(module: self, info: info)
            state.tokens[info.identity] = token
            return token
        }
    }

    func call(_ name: StaticString, in generation: Int, _ body: (ModuleLibrary.Functions) -> CK_RV?) throws {
        let status = library.status(in: generation, of: body)
        guard status == CKR_OK else { throw KeychainError(status: status, from: name) }
    }

    /// Asks for a list's length and then for the list, again if it has grown in between.
    func list(
        _ name: StaticString, in generation: Int,
        _ body: (ModuleLibrary.Functions, UnsafeMutablePointer<CK_ULONG>?, UnsafeMutablePointer<CK_ULONG>) -> CK_RV?
    ) throws -> [CK_ULONG] {
        for _ in 0..<8 {
            var count: CK_ULONG = 0
            try call(name, in: generation) { body($0, nil, &count) }
            var items = [CK_ULONG](repeating: 0, count: Int(min(count, 1 << 16)) + 1)
            count = CK_ULONG(items.count)
            let status = library.status(in: generation) { body($0, &items, &count) }
            if status == CKR_OK { return Array(items.prefix(Int(clamping: count))) }
            guard status == CKR_BUFFER_TOO_SMALL else { throw KeychainError(status: status, from: name) }
        }
        throw KeychainError(status: CKR_BUFFER_TOO_SMALL, from: name)
    }

    func info(ofSlot slot: CK_SLOT_ID, in generation: Int) throws -> TokenInfo {
        var library = CK_INFO()
        var slotInfo = CK_SLOT_INFO()
        var token = CK_TOKEN_INFO()
        try call("C_GetInfo", in: generation) { $0.pointee.C_GetInfo?(&library) }
        try call("C_GetSlotInfo", in: generation) { $0.pointee.C_GetSlotInfo?(slot, &slotInfo) }
        try call("C_GetTokenInfo", in: generation) { $0.pointee.C_GetTokenInfo?(slot, &token) }
        return TokenInfo(
            source: source, generation: generation, library: library, slot: slot, slotInfo: slotInfo, token: token)
    }

    private func scan(in generation: Int) throws -> [TokenInfo] {
        try lock.whileReading {
            let slots = try list("C_GetSlotList", in: generation) { $0.pointee.C_GetSlotList?(1, $1, $2) }
            return try slots.compactMap { slot in
                do {
                    let token = try info(ofSlot: slot, in: generation)
                    if token.profile.isPIVCard { isCardModule.store(true, ordering: .relaxed) }
                    return token
                } catch let error as KeychainError where error.isRefusal || error.hasStatus(CKR_TOKEN_NOT_PRESENT) {
                    // One unreadable card must not hide the tokens beside it.
                    return nil
                }
            }
        }
    }
}
