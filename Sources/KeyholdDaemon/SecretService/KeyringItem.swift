import FoundationEssentials
import Keyhold

/// A generic password as the Secret Service sees it.
typealias KeyringItem = ItemAttributes<GenericPassword>

extension ItemAttributes<GenericPassword> {
    init(label: String, lookup: LookupAttributes, mediaType: String) {
        self = GenericPassword(value: "", label: label).attributes
        (self.lookup, self.mediaType) = (lookup, mediaType)
    }

    /// A password that was stored in another way gets the attributes that the keyring libraries look for.
    var lookup: LookupAttributes {
        get {
            fields[.lookupAttributes].flatMap(LookupAttributes.init(encoded:))
                ?? LookupAttributes([.init("service", service), .init("username", account)])
        }
        set { fields[.lookupAttributes] = newValue.encoded }
    }

    var mediaType: String {
        get { fields[text: .mediaType] ?? "text/plain" }
        set { fields[text: .mediaType] = newValue }
    }

    /// The service and the account that say most to a person.
    var naturalName: (service: String, account: String) {
        let lookup = lookup.identity
        return (
            lookup.first(of: ["service", "server", "application", "xdg:schema"]) ?? "",
            lookup.first(of: ["username", "account", "user"]) ?? (fields[flag: .label] ? label : nil) ?? "unnamed"
        )
    }

    /// The item under its natural name, with a mark if that is taken. Any number of items may have one natural name,
    /// so the mark comes from the attributes, and counting starts only among items that are alike.
    func named(avoiding isTaken: (KeyringItem) throws -> Bool) throws -> KeyringItem {
        var item = self
        (item.service, item.account) = naturalName
        let marked = "\(item.account) #\(try HashAlgorithm.sha256.digest(of: lookup.encoded).prefix(3).hex)"
        var attempts = 0
        while try isTaken(item) {
            attempts += 1
            item.account = attempts == 1 ? marked : "\(marked) (\(attempts))"
        }
        return item
    }

    func holding(_ value: Secret) -> GenericPassword {
        var password = GenericPassword(value: value)
        password.attributes = self
        return password
    }
}
