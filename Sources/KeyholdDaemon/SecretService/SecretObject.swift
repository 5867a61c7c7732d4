import FoundationEssentials
import Keyhold

/// What an object path of the Secret Service stands for, and what can be asked of it.
enum SecretObject {
    case service
    case collection
    case item(PersistentReference)
    case session(Int)
    case prompt(Int)

    /// The complete types of a method's arguments and of its results.
    typealias Method = (name: String, takes: [String], gives: [String])

    static let busName: String = "org.freedesktop.secrets"
    static let root: String = "/org/freedesktop/secrets"
    /// Stands for no prompt, and for no collection.
    static let nothing: BusValue = .path("/")
    /// The one collection has the name that GNOME Keyring's has, since some programs spell that out.
    static let aliases: [String] = ["default", "login"]
    static let collectionPaths: [String] = ["\(root)/collection/login"] + aliases.map { "\(root)/aliases/\($0)" }

    static func interface(_ name: String) -> String { "org.freedesktop.Secret.\(name)" }

    init?(path: String) {
        let last = path.split(separator: "/").last ?? ""
        let parent = String(path.dropLast(last.count + 1))
        if path == Self.root {
            self = .service
        } else if Self.collectionPaths.contains(path) {
            self = .collection
        } else if Self.collectionPaths.contains(parent), let bytes = Bytes(hex: last.utf8),
            let reference = try? PersistentReference(dataRepresentation: bytes)
        {
            self = .item(reference)
        } else if let number = Int(last), ["\(Self.root)/session", "\(Self.root)/prompt"].contains(parent) {
            self = parent.hasSuffix("session") ? .session(number) : .prompt(number)
        } else {
            return nil
        }
    }

    var path: String {
        switch self {
        case .service: Self.root
        case .collection: Self.collectionPaths[0]
        case .item(let reference): "\(Self.collectionPaths[0])/\(reference.dataRepresentation.hex)"
        case .session(let number): "\(Self.root)/session/\(number)"
        case .prompt(let number): "\(Self.root)/prompt/\(number)"
        }
    }

    var interface: String {
        switch self {
        case .service: Self.interface("Service")
        case .collection: Self.interface("Collection")
        case .item: Self.interface("Item")
        case .session: Self.interface("Session")
        case .prompt: Self.interface("Prompt")
        }
    }

    var properties: [(name: String, type: String)] {
        let common = [("Label", "s"), ("Locked", "b"), ("Created", "t"), ("Modified", "t")]
        switch self {
        case .service: return [("Collections", "ao")]
        case .collection: return [("Items", "ao")] + common
        case .item: return [("Attributes", "a{ss}")] + common
        case .session, .prompt: return []
        }
    }

    /// Its own interface first.
    var interfaces: [(name: String, methods: [Method])] {
        [
            (interface, methods),
            (
                Bus.properties,
                [("Get", ["s", "s"], ["v"]), ("GetAll", ["s"], ["a{sv}"]), ("Set", ["s", "s", "v"], [])]
            ),
            ("org.freedesktop.DBus.Introspectable", [("Introspect", [], ["s"])]),
        ]
    }

    /// Bindings for dynamic languages learn the types of arguments from this.
    var introspection: String {
        func arguments(_ types: [String], _ direction: String) -> String {
            types.map { "<arg type='\($0)' direction='\(direction)'/>" }.joined()
        }
        let own = properties.map { name, type in
            let isWritable = interface == Self.interface("Item") && ["Label", "Attributes"].contains(name)
            return "<property name='\(name)' type='\(type)' access='\(isWritable ? "readwrite" : "read")'/>"
        }
        let signalled = signals.map { name, types in
            "<signal name='\(name)'>\(types.map { "<arg type='\($0)'/>" }.joined())</signal>"
        }
        let described = interfaces.map { name, methods in
            let listed = methods.map {
                "<method name='\($0.name)'>\(arguments($0.takes, "in"))\(arguments($0.gives, "out"))</method>"
            }
            return
                "<interface name='\(name)'>\((listed + (name == interface ? own + signalled : [])).joined())</interface>"
        }
        return "<node>\(described.joined())</node>"
    }

    private var signals: [(name: String, types: [String])] {
        switch self {
        case .service: [("CollectionChanged", ["o"])]
        case .collection: [("ItemCreated", ["o"]), ("ItemChanged", ["o"]), ("ItemDeleted", ["o"])]
        case .prompt: [("Completed", ["b", "v"])]
        case .item, .session: []
        }
    }

    private var methods: [Method] {
        let secret = "(oayays)"
        switch self {
        case .service:
            return [
                ("OpenSession", ["s", "v"], ["v", "o"]), ("SearchItems", ["a{ss}"], ["ao", "ao"]),
                ("GetSecrets", ["ao", "o"], ["a{o\(secret)}"]), ("Unlock", ["ao"], ["ao", "o"]),
                ("Lock", ["ao"], ["ao", "o"]), ("ReadAlias", ["s"], ["o"]), ("SetAlias", ["s", "o"], []),
                ("CreateCollection", ["a{sv}", "s"], ["o", "o"]),
            ]
        case .collection:
            return [
                ("SearchItems", ["a{ss}"], ["ao"]), ("CreateItem", ["a{sv}", secret, "b"], ["o", "o"]),
                ("Delete", [], ["o"]),
            ]
        case .item: return [("GetSecret", ["o"], [secret]), ("SetSecret", [secret], []), ("Delete", [], ["o"])]
        case .session: return [("Close", [], [])]
        case .prompt: return [("Prompt", ["s"], []), ("Dismiss", [], [])]
        }
    }
}

extension BusError {
    static let noSuchObject: BusError = BusError(
        name: SecretObject.interface("Error.NoSuchObject"), message: "there is no such item, collection or prompt")

    /// No failure becomes one of the errors that clients take for an item's absence.
    init(_ error: any Error) {
        guard let failure = error as? KeychainError else {
            self = error as? BusError ?? .standard("Failed", "\(error)")
            return
        }
        let message = "keyhold: \(failure.reason) (\(failure.code)); \(failure.nextStep)"
        switch failure.code {
        case .keychainLocked, .promptCancelled, .incorrectPIN, .missingPIN, .pinLocked, .interactionNotAllowed:
            self.init(name: SecretObject.interface("Error.IsLocked"), message: message)
        case .invalidInput: self = .standard("InvalidArgs", message)
        default: self = .standard("Failed", message)
        }
    }
}
