import Foundation
import KeyholdBase
import KeyholdDaemon
import KeyholdFormats
import KeyholdTesting

@testable import Keyhold

extension FuzzTarget {
    /// One frame without its length, and all that the daemon reads out of one.
    static let frame: FuzzTarget = FuzzTarget(name: "frame", seeds: frameSeeds) { input in
        guard let message = try accepted({ try Message(encoded: Secret(input)) }) else { return false }
        try check(Bytes(copying: message.frame) == Bytes(bigEndian: UInt32(input.count)) + input, "it encodes back")
        let stage = try Stage.shared.get()
        _ = try accepted { try ClientRequest(message).caller(visiting: stage.stranger) }
        _ = try accepted { try ClientRequest(message).search() }
        _ = try accepted { try ClientRequest(message).drafts { stage.loose.handle } }
        _ = try accepted { try ClientRequest(message).keyRequest { stage.loose.handle } }
        _ = try accepted { try ClientRequest(message).algorithm() }
        _ = try accepted { try message.list(in: .list) }
        return true
    }

    /// All that another user says on one connection, to the handler of a real keychain.
    static let requests: FuzzTarget = FuzzTarget(name: "requests", seeds: requestSeeds) { input in
        let stage = try Stage.shared.get()
        let frames = FrameScript(samples: stage.samples).frames(in: input)
        let answers = try stage.serve(frames)
        for answer in answers {
            let frame = Data(Bytes(copying: answer.frame))
            try check(answer.kind != .ask, "another user is never asked")
            try check(
                stage.unseen.allSatisfy { frame.range(of: Data($0)) == nil }, "nothing leaves that was not granted")
            let texts = [answer[text: .cause], answer[text: .nextStep]].compactMap { $0 }
            try check(texts.allSatisfy { $0.printable == $0 }, "an error is safe to show")
        }
        // Nothing else changes the store, and looking takes longer than most inputs do.
        if frames.contains(where: { [.commit, .makeKey].contains(try? Message(encoded: Secret($0)).kind) }) {
            try stage.tidy()
        }
        return !answers.contains { $0.kind == .failure }
    }

    /// All that a daemon says to the library. The first byte picks the library's call.
    static let answers: FuzzTarget = FuzzTarget(name: "answers", seeds: answerSeeds) { input in
        let (stage, daemon) = try (Stage.shared.get(), ScriptedDaemon.shared.get())
        daemon.say(FrameScript(samples: stage.samples).frames(in: Bytes(input.dropFirst())))
        var options = Keychain.Options()
        options.reconnectTimeout = .zero
        let outcome: Void? = try accepted {
            let keychain = try Keychain.connect(to: daemon.socket, options: options)
            defer { keychain.close() }
            try call(Int(input.first ?? 0), on: keychain)
        }
        return outcome != nil
    }

    static let grants: FuzzTarget = FuzzTarget(name: "grants", seeds: grantSeeds) { input in
        let home = try Home(grantsHome.get().path)
        try OpenFile(path: home.grantsPath, flags: O_WRONLY | O_CREAT | O_TRUNC).write(input)
        let file = GrantsFile(in: home)
        guard let grants = try accepted(file.read) else { return false }
        try check(grants.allSatisfy { $0.key == nil || !$0.rights.contains(.write) }, "no grant of a key allows write")
        guard let first = grants.first else { return true }
        _ = try file.change(as: "grant") { _ in first }
        try check(file.read() == grants, "written grants read back")
        return true
    }

    private static let grantsHome: Result<TemporaryDirectory, any Error> = Result { try TemporaryDirectory() }

    private static func call(_ number: Int, on keychain: Keychain) throws {
        let passwords = Query.genericPasswords.service("s")
        let key = { try keychain.first(.privateKeys) }
        switch number % 14 {
        case 0: _ = try keychain.skippingDamagedItems { _ in }.all(passwords).map { "\($0)" }
        case 1: _ = try key()?.sign(Data([1]))
        case 2: _ = try keychain.all(.identities).map { "\($0)" }
        case 3: try keychain.add(GenericPassword(service: "s", account: "a", value: "v"))
        case 4: try keychain.update(passwords) { $0.comment = "c" }
        case 5: _ = try keychain.createKey().publicKey.export(as: .der)
        case 6: _ = try key()?.export()
        case 7: _ = try key().map { try $0.decrypt($0.publicKey.encrypt(Data([1]))) }
        case 8: _ = try key()?.attestation()
        case 9: try keychain.transaction { _ = try $0.delete(passwords) + $0.all(.publicKeys).count }
        case 10: _ = try keychain.attributes(of: .privateKeys).map { "\($0)" }
        case 11: _ = try keychain.all(.internetPasswords).map { "\($0)" } + keychain.all(.secretKeys).map { "\($0)" }
        case 12: _ = try key()?.handle.backEnd.exists()
        default: try keychain.update(.privateKeys.named("k")) { _ in }
        }
    }

    private static func frameSeeds() throws -> [Bytes] {
        let script = FrameScript(samples: try Stage.shared.get().samples)
        return requestSeeds().flatMap(script.frames)
    }

    private static func requestSeeds() -> [Bytes] {
        let own: [(Field, Bytes)] = [(.accessGroup, "own".bytes)]
        let password = FrameScript.fields(own + [(.recordClass, [1]), (.account, "a".bytes), (.label, "l".bytes)])
        let key = FrameScript.fields(own + [(.name, "k".bytes), (.keyFamily, "ec".bytes), (.keyBits, [1, 0])])
        let search: FrameScript.Parts = [(.recordClass, [1]), (.conditions, password)]
        let keys: FrameScript.Parts = [(.recordClass, [4]), (.conditions, key)]
        let material: FrameScript.Parts = [(.keyFamily, "ec".bytes), (.privateKey, Stage.Sample.privateKey.name)]
        let (granted, digest) = (Stage.Sample.grantedKey.name, Bytes(repeating: 1, count: 32))
        let (begin, commit) = (FrameScript.frame(.begin), FrameScript.frame(.commit))
        let scripts: [[Bytes]] = [
            [FrameScript.frame(.find, [(.recordClass, [3]), (.keyConditions, []), (.withValues, [1])])],
            [
                FrameScript.frame(.count, search + [(.interaction, [2]), (.limit, [1])]),
                FrameScript.frame(.checkHealth),
            ],
            [
                FrameScript.frame(
                    .sign, [(.key, granted), (.algorithm, "ecdsaSignatureDigestX962".bytes), (.value, digest)])
            ],
            [FrameScript.frame(.agree, [(.key, granted), (.peerKey, Stage.Sample.publicKey.name)])],
            [FrameScript.frame(.checkKeys, [(.list, [0, 0, 0, 17, 1] + Bytes(repeating: 0, count: 16))])],
            [
                begin, FrameScript.frame(.store, [(.attributes, password), (.value, [1]), (.replaces, [1])]),
                FrameScript.frame(.update, search), FrameScript.frame(.count, search + [(.isStep, [1])]),
                FrameScript.frame(.changed, [(.attributes, password)]), FrameScript.frame(.delete, search), commit,
            ],
            [
                FrameScript.frame(.begin, [(.mayRestart, [1])]),
                FrameScript.frame(
                    .store,
                    material + [
                        (.attributes, FrameScript.fields(own + [(.recordClass, [3])])), (.keyAttributes, key),
                        (.value, Stage.Sample.certificate.name),
                    ]),
                FrameScript.frame(.update, keys), FrameScript.frame(.changed, material + [(.keyAttributes, key)]),
                FrameScript.frame(.rollback),
            ],
            [
                FrameScript.frame(.makeKey, [(.source, "store".bytes), (.attributes, key), (.uses, [1])]),
                FrameScript.frame(.makeKey, [(.source, "rotate".bytes), (.attributes, key)]),
            ],
            [FrameScript.frame(.makeKey, material + [(.source, "import".bytes), (.attributes, key)])],
        ]
        return scripts.map { Bytes($0.joined()) }
    }

    private static func answerSeeds() -> [Bytes] {
        let done = FrameScript.frame(.done)
        let keyFields = FrameScript.fields([
            (.recordClass, [4]), (.nonce, Bytes(1...8)), (.keyFamily, "ec".bytes), (.keyBits, [1, 0]), (.keyUses, [7]),
            (.publicKey, Stage.Sample.publicKey.name), (.name, "k".bytes), (.version, [1]), (.created, [9]),
        ])
        let key: FrameScript.Parts = [(.recordID, [1]), (.keyRecordID, [1]), (.keyAttributes, keyFields)]
        let password: FrameScript.Parts = [
            (.recordID, [2]), (.attributes, FrameScript.fields([(.recordClass, [1]), (.modified, [9])])), (.value, [1]),
        ]
        let identity =
            key + [
                (.attributes, FrameScript.fields([(.recordClass, [3])])), (.value, Stage.Sample.certificate.name),
            ]
        let foundKey = FrameScript.frame(.item, key + [(.attributes, keyFields)]) + done
        let scripts: [(call: UInt8, frames: [Bytes])] = [
            (0, [FrameScript.frame(.item, password), FrameScript.frame(.damage, [(.code, "busy".bytes)]), done]),
            (
                1,
                [
                    foundKey, FrameScript.frame(.ask, [(.subject, "later".bytes)]),
                    FrameScript.frame(.done, [(.value, [1])]),
                ]
            ),
            (2, [FrameScript.frame(.item, identity), done]),
            (3, [done, FrameScript.frame(.restart), FrameScript.frame(.done, password), done]),
            (4, [done, FrameScript.frame(.change, password), FrameScript.frame(.done, [(.count, [1])]), done]),
            (5, [FrameScript.frame(.done, key + [(.attributes, keyFields)])]),
            (6, [foundKey, FrameScript.frame(.done, [(.value, Stage.Sample.privateKey.name)])]),
            (10, [foundKey]),
            (12, [foundKey, FrameScript.frame(.done, [(.list, [0, 0, 0, 0])])]),
        ]
        let greeting = FrameScript.frame(.done, [(.version, [1]), (.sizeLimit, [1, 0, 0])])
        return scripts.map { [$0.call] + greeting + $0.frames.joined() }
    }

    private static func grantSeeds() -> [Bytes] {
        let text = """
            {"format": 1, "grants": [{"user": 33, "group": "default", "allow": ["use", "read", "write"]},
            {"unixGroup": 4, "group": "\\u00e9", "allow": ["use"], "key": "tls", "lineages": ["0102030405060708"]}]}
            """
        return [text.bytes, text.wideBytes, #"{"format":1,"grants":[]}"#.bytes]
    }
}

/// Spells frames with separators in place of lengths, which nearly every mutation would otherwise break.
private struct FrameScript {
    typealias Parts = [(Message.Part, Bytes)]

    private static let frameEnd: UInt8 = 0xFB
    private static let partEnd: UInt8 = 0xFA
    private static let fieldEnd: UInt8 = 0xF9
    /// A value of this byte and a number stands for a sample, which no fuzzer would guess.
    static let sampleMark: UInt8 = 0xF8

    let samples: [Bytes]

    static func fields(_ fields: [(Field, Bytes)]) -> Bytes {
        fields.flatMap { [UInt8(clamping: $0.number)] + $1 + [fieldEnd] }
    }

    static func frame(_ kind: Message.Kind, _ parts: Parts = []) -> Bytes {
        let index = UInt8(Message.Kind.allCases.firstIndex(of: kind) ?? 0)
        return [index] + parts.flatMap { [UInt8(clamping: $0.rawValue)] + $1 + [partEnd] } + [frameEnd]
    }

    func frames(in script: Bytes) -> [Bytes] {
        script.split(separator: Self.frameEnd).prefix(40).map { frame in
            let kind = Message.Kind.allCases[Int(frame.first ?? 0) % Message.Kind.allCases.count]
            var parts = entries(in: frame.dropFirst(), endedBy: Self.partEnd)
            parts[.init(Message.Part.kind.rawValue)] = kind.rawValue.bytes
            return parts.encoded
        }
    }

    private func entries(in script: ArraySlice<UInt8>, endedBy end: UInt8) -> Fields {
        var entries = Fields()
        for entry in script.split(separator: end) {
            let value = entry.dropFirst()
            entries[Field(UInt16(max(entry.first ?? 1, 1)))] =
                if value.contains(Self.fieldEnd) {
                    self.entries(in: value, endedBy: Self.fieldEnd).encoded
                } else if value.count == 2, value.first == Self.sampleMark {
                    samples[Int(value.last ?? 0) % samples.count]
                } else {
                    Bytes(value)
                }
        }
        return entries
    }
}

/// A keychain where a stranger has all of the group "own", may use one key of "team", and has nothing in "vault".
private struct Stage: Sendable {
    enum Sample: UInt8 {
        case grantedKey, privateKey, publicKey, certificate

        var name: Bytes { [FrameScript.sampleMark, rawValue] }
    }

    static let shared: Result<Stage, any Error> = Result { try Stage() }

    let stranger: Visitor
    /// A key that the stranger brings.
    let loose: PrivateKey
    /// In the order of ``Sample``, and then references to hidden keys and the groups' names.
    let samples: [Bytes]
    /// What no answer may hold. It is random, so that the fuzzer cannot have it echoed by chance.
    let unseen: [Bytes]
    private let test: TestKeychain
    private let before: [Fields]

    private init() throws {
        test = try TestKeychain()
        loose = try PrivateKey(type: .p256)
        let (team, vault) = try (test.keychain.confined(to: ["team"]), test.keychain.confined(to: ["vault"]))
        let granted = try team.createKey(named: "granted", in: .store)
        try team.add(granted.selfSignedCertificate(subject: "CN=granted", names: []))
        let hidden = try [team.createKey(named: "k", in: .store), vault.createKey(named: "k")]
        for group in [team, vault] { try group.add(GenericPassword(service: "s", account: "a", value: test.pin)) }
        let key = Grant.Key(name: "granted", lineages: [granted.attributes.fields.lineage])
        var options = Keychain.Options()
        options.presencePrompt = { try Nobody().approve($0) }
        stranger = Visitor(
            .current,
            grants: [
                Grant(holder: .user(1), accessGroup: "own", key: nil, rights: [.use, .read, .write]),
                Grant(holder: .user(1), accessGroup: "team", key: key, rights: .use),
            ], options: options)
        func reference(_ key: PrivateKey) -> Bytes {
            Bytes(key.attributes.persistentReference?.dataRepresentation ?? Data())
        }
        func secret(_ key: PrivateKey) throws -> Bytes {
            Bytes(copying: try key.handle.export { try $0.privateBytes() })
        }
        samples =
            try [
                reference(granted), secret(loose), loose.handle.publicKey.publicBytes,
                Bytes(loose.selfSignedCertificate(subject: "CN=loose", names: []).derRepresentation),
            ] + hidden.map(reference) + ["own", "team", "vault"].map(\.bytes)
        let secrets = try [Bytes(copying: test.pin), Bytes(secret(granted).suffix(32))]
        unseen = secrets + hidden.map(\.handle.publicKey.publicBytes)
        before = try Self.records(in: test.keychain)
    }

    /// Does what the daemon does with a connection that has said hello, and returns all that it has sent.
    func serve(_ frames: [Bytes]) throws -> [Message] {
        let (ownEnd, end) = try SocketStream.pairOfSockets(blocking: true)
        let client = SocketStream(ownEnd)
        try client.write(frames.flatMap { Bytes(bigEndian: UInt32($0.count)) + $0 }, until: nil)
        client.stopWriting()
        let received = Monitor<[Message]?>(nil)
        let isReading = startThread {
            var messages: [Message] = []
            while let body = try? client.readFrame() {
                messages.append((try? Message(encoded: body)) ?? Message(.goodbye))
            }
            received.withLock { $0 = messages }
            received.wakeAll()
        }
        try check(isReading, "a thread can be started")
        let channel = Channel(end, sizeLimit: 1 << 20)
        let handler = try RequestHandler(
            channel: channel, keychain: test.keychain.visited(by: stranger), person: Nobody(),
            deletedKeys: DeletedKeys())
        do {
            while let request = try accepted({ try channel.receive(until: nil) }) {
                do {
                    try channel.send(handler.answer(request))
                } catch let error as KeychainError {
                    try channel.send(error.message())
                }
            }
        } catch is SocketStream.Failure {}
        channel.stream.stopWriting()
        let answers = try received.wait { $0 }
        try check(!answers.contains { $0.kind == .goodbye }, "every answer can be read")
        return answers
    }

    /// Whatever the stranger has stored, the owner can list and delete it, and all else is as it was.
    func tidy() throws {
        let own = try test.keychain.confined(to: ["own"])
        for search in try Self.searches() where try own.engine.count(search, for: own.caller) > 0 {
            _ = try own.engine.write(mayRestart: true, for: own.caller) { try $0.delete(search, reach: .broad) }
        }
        try check(Self.records(in: test.keychain) == before, "nothing changes that was not granted")
    }

    private static func searches() throws -> [Search] {
        try (1...6).map { number in try ClientRequest(Message(.find) { $0[number: .recordClass] = number }).search() }
    }

    private static func records(in keychain: Keychain) throws -> [Fields] {
        try searches().flatMap { try keychain.engine.find($0, withValues: false, for: Caller()) }.map(
            \.attributes.fields)
    }
}

/// Says the same frames to each client, whatever it asks.
private final class ScriptedDaemon: Sendable {
    static let shared: Result<ScriptedDaemon, any Error> = Result { try ScriptedDaemon() }

    private let directory: TemporaryDirectory
    private let listener: UnixListener
    private let output: Monitor<[Bytes]> = Monitor([])

    var socket: String { listener.path }

    private init() throws {
        directory = try TemporaryDirectory()
        listener = try UnixListener(path: "\(directory.path)/socket")
        try check(startThread { [self] in while true { try? serveOne() } }, "a thread can be started")
    }

    func say(_ frames: [Bytes]) {
        // A question with a subject would have the library ask on the terminal.
        let subject = Field(Message.Part.subject.rawValue)
        let frames = Terminal() == nil ? frames : frames.compactMap { Fields(encoded: $0)?.removing([subject]).encoded }
        output.withLock { $0 = frames }
    }

    private func serveOne() throws {
        try SocketStream(listener.file).awaitInput(until: nil)
        guard let stream = try listener.accept().map({ SocketStream($0.socket) }) else { return }
        // A new connection would start the script again, so this one stays open until the script is used up.
        var frames = output.withLock { $0 }[...]
        while !frames.isEmpty {
            // Replies to `ask` and `change` are no requests.
            let request = try Message(encoded: stream.readFrame())
            if [.changed, .answer, .decline, .pass].contains(request.kind) { continue }
            while let frame = frames.popFirst() {
                try stream.write(Bytes(bigEndian: UInt32(frame.count)) + frame, until: nil)
                let kind = try? Message(encoded: Secret(frame)).kind
                if [.done, .failure, .restart, .goodbye].contains(kind) { break }
            }
        }
        stream.stopWriting()
        while true { _ = try stream.readFrame() }
    }
}

extension SocketStream {
    fileprivate func readFrame() throws -> Secret {
        try read(Bytes(copying: read(4, until: nil)).reduce(0) { $0 << 8 | Int($1) }, until: nil)
    }
}
