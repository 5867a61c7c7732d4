import FoundationEssentials

/// A password of either class, as files of secrets hold it.
package struct SecretRecord: Sendable, CustomStringConvertible {
    package var fields: Fields
    package var value: Secret

    package init<Item: PasswordItem>(_ attributes: ItemAttributes<Item>, value: Secret = "") {
        (fields, self.value) = (attributes.fields, value)
    }

    init(service: String = "", name: String, value: Secret) {
        self.init(GenericPassword(service: service, account: name, value: "").attributes, value: value)
    }

    /// An internet password with no name or value yet, if the text is a URL by which one can be found again.
    /// `isWhole` is false if the password cannot hold all of the URL, such as its query.
    static func site(_ text: String) -> (record: SecretRecord, isWhole: Bool)? {
        guard var parts = URLComponents(string: text) else { return nil }
        let isBare = [parts.percentEncodedUser, parts.percentEncodedQuery, parts.percentEncodedFragment]
            .allSatisfy { $0 == nil }
        (parts.user, parts.password) = (nil, nil)
        guard let url = parts.url, let site = try? InternetPassword(url: url, value: "").attributes,
            let shown = site.url, (try? InternetPassword(url: shown, value: ""))?.attributes == site,
            URLComponents(url: shown, resolvingAgainstBaseURL: false)?.host == parts.host?.lowercased()
        else { return nil }
        return (
            SecretRecord(site), isBare && ["/", shown.path(percentEncoded: true)].contains(parts.percentEncodedPath)
        )
    }

    package var name: String { fields[text: .account] ?? "" }

    /// `nil` for an internet password.
    package var service: String? { isForInternet ? nil : generic.service }

    /// `nil` for a generic password.
    package var url: String? { isForInternet ? internet.url?.absoluteString ?? internet.server : nil }

    package var description: String { Self.describe(name: name, service: service ?? "", url: url) }

    /// How messages name a secret.
    package static func describe(name: String, service: String, url: String?) -> String {
        name.quoted + (url.map { " for \($0.quoted)" } ?? (service.isEmpty ? "" : " of the service \(service.quoted)"))
    }

    var isForInternet: Bool { fields.recordClass == .internetPassword }

    var generic: GenericPassword { filling(GenericPassword(value: value)) }

    var internet: InternetPassword { filling(InternetPassword(server: "", value: value)) }

    private func filling<Item: PasswordItem>(_ blank: Item) -> Item {
        var item = blank
        item.attributes.fields = fields
        return item
    }
}
