import FoundationEssentials
import KeyholdFormats

/// Every item of whichever program is the session's Secret Service, for an import.
package struct RunningKeyring {
    private struct Found {
        let place: String
        /// Higher for the item that a search should find first.
        let rank: (isInDefault: Int, modified: UInt64)
        let item: KeyringItem
        let value: Secret
    }

    /// What the comment of an imported item starts with. A later import pairs items by their stored comments, so
    /// this and a collection's title must keep their wording.
    private static let origin: String = "imported from "
    private static let promptPatience: Duration = .seconds(120)

    package let owner: Peer
    private let bus: Bus
    /// The owner's unique name, so that no call starts another keyring, or goes to one that has taken over.
    private let name: String
    private let isPartial: Bool
    private var found: [Found] = []
    private var omissions: [String] = []

    /// With `isPartial`, what cannot be read is left out and named. Otherwise it throws.
    package init(at address: BusAddress, isPartial: Bool) throws {
        (bus, self.isPartial) = (try Bus(at: address), isPartial)
        guard let name = try? bus.askDriver("GetNameOwner", .text(SecretObject.busName))?.string,
            let owner = try? bus.peer(named: name)
        else {
            throw KeychainError(
                .daemonUnavailable, "no keyring is running on the session bus",
                nextStep: "start it, as `secret-tool search any thing` does, and try again")
        }
        (self.name, self.owner) = (name, owner)
        do {
            try readCollections()
        } catch let error as BusError {
            throw KeychainError(
                .daemonUnavailable, "nothing was imported, since \(owner.summary) says: \(error.message.printable)",
                nextStep: "check that `secret-tool` can use that keyring")
        }
    }

    /// The items as the secrets of `keychain`. One that is there already, by its attributes, gets the name that it has.
    package func secretsFile(for keychain: Keychain) throws -> SecretsFile {
        let stored = try keychain.attributes(of: .genericPasswords.isSynchronizable(nil))
        var counterparts = Dictionary(grouping: stored, by: \.lookup.identity)
        func key(_ item: KeyringItem) -> [Bytes] { [Bytes(item.service.utf8), Bytes(item.account.utf8)] }
        var taken = Set(stored.map(key))
        // The last to be stored wins a search. Most programs look only in the default collection, so its items go last.
        let records = try found.sorted { $0.rank < $1.rank }.map { found in
            var item = found.item
            let alike = counterparts[item.lookup.identity] ?? []
            // One that came from another collection is another item, which `--replace` must not overwrite.
            if let position = alike.firstIndex(where: { $0.comment == item.comment && $0.label == item.label })
                ?? alike.firstIndex(where: { $0.comment == item.comment || $0.comment?.hasPrefix(Self.origin) != true })
            {
                let old = alike[position]
                counterparts[item.lookup.identity]?.remove(at: position)
                (item.service, item.account, item.lookup) = (old.service, old.account, old.lookup)
            } else {
                item = try item.named { !taken.insert(key($0)).inserted }
            }
            return (place: found.place, record: SecretRecord(item, value: found.value))
        }
        return SecretsFile(records: records, omissions: omissions)
    }

    private mutating func readCollections() throws {
        let session = try call(SecretObject.root, "Service", "OpenSession", .text("plain"), .variant(.text(""))).last
        let usual = try call(SecretObject.root, "Service", "ReadAlias", .text("default")).first?.string
        for path in try paths("Collections", of: properties(of: SecretObject.root, "Service")) {
            var title = "the collection \(path.quoted)"
            do {
                var collection = try properties(of: path, "Collection")
                let label = collection["Label"]?.string.flatMap { $0.isEmpty ? nil : $0 }
                title = "the collection \((label ?? String(path.split(separator: "/").last ?? "")).quoted)"
                if collection["Locked"]?.bool != false { collection = try unlock(path, "Collection") }
                // Keyrings list items in no fixed order, and a second import must pair them as the first did.
                for item in try paths("Items", of: collection).sorted(by: { ($0.count, $0) < ($1.count, $1) }) {
                    try read(item, in: title, isDefault: path == usual, session: session ?? SecretObject.nothing)
                }
            } catch let error as BusError {
                try omit(title, because: error)
            }
        }
    }

    private mutating func read(_ path: String, in collection: String, isDefault: Bool, session: BusValue) throws {
        var place = "the item \(path.quoted)"
        do {
            var details = try properties(of: path, "Item")
            if details["Locked"]?.bool == true { details = try unlock(path, "Item") }
            let label = details["Label"]?.string ?? ""
            place = "\(label.quoted) in \(collection)"
            let secret = try call(path, "Item", "GetSecret", session).first?.parts ?? []
            guard let lookup = details["Attributes"].flatMap({ LookupAttributes($0) }), secret.signature == "oayays",
                let value = secret[2].bytes, let mediaType = secret[3].string
            else { throw BusError.standard("Failed", "it has no attributes or no value") }
            var item = KeyringItem(label: label, lookup: lookup, mediaType: mediaType)
            item.comment = Self.origin + collection
            guard Limits.admits(item.fields, valueSize: value.count) else {
                throw BusError.standard("LimitsExceeded", "it is larger than a secret can be")
            }
            found.append(
                Found(
                    place: place, rank: (isDefault ? 1 : 0, details["Modified"]?.number ?? 0), item: item, value: value)
            )
        } catch let error as BusError {
            try omit(place, because: error)
        }
    }

    /// Has the keyring show its own prompt, and returns the object's properties as they are then.
    private func unlock(_ path: String, _ interface: String) throws -> BusValue {
        if let prompt = try call(SecretObject.root, "Service", "Unlock", .paths([path])).last?.string, prompt != "/" {
            try bus.askDriver("AddMatch", .text("type='signal',sender='\(name)',path='\(prompt)'"))
            try bus.askDriver("AddMatch", .text("type='signal',member='NameOwnerChanged',arg0='\(name)'"))
            _ = try call(prompt, "Prompt", "Prompt", .text(""))
            let deadline = .sinceBoot + Self.promptPatience
            while let signal = try bus.receive(until: deadline), signal.member != "NameOwnerChanged",
                (signal.path, signal.member) != (prompt, "Completed")
            {}
        }
        let unlocked = try properties(of: path, interface)
        guard unlocked["Locked"]?.bool == false else { throw BusError.standard("AccessDenied", "it is locked") }
        return unlocked
    }

    private mutating func omit(_ subject: String, because error: BusError) throws {
        let omission = "\(subject), which cannot be read: \(error.message.printable)"
        guard isPartial else {
            throw KeychainError(
                .notExportable, "nothing was imported, since this would be left out: \(omission)",
                nextStep: "unlock or mend it in its own keyring, or add --partial to import the rest")
        }
        omissions.append(omission)
    }

    private func paths(_ name: String, of properties: BusValue) throws -> [String] {
        guard let list = properties[name], list.signature == "ao" else {
            throw BusError.standard("Failed", "it does not list its \(name.lowercased())")
        }
        return list.parts.compactMap(\.string)
    }

    private func properties(of path: String, _ interface: String) throws -> BusValue {
        try bus.call(name, path, Bus.properties, "GetAll", [.text(SecretObject.interface(interface))]).first
            ?? .properties([])
    }

    private func call(_ path: String, _ interface: String, _ member: String, _ arguments: BusValue...) throws
        -> [BusValue]
    { try bus.call(name, path, SecretObject.interface(interface), member, arguments) }
}
