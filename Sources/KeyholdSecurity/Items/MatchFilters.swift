import Keyhold

/// The conditions that the store cannot check, and that are tried on each item that it finds.
struct MatchFilters {
    private var tests: [(FoundItem) -> Bool] = []

    /// Takes the `kSecMatch…` entries other than the limit.
    init(taking arguments: inout Arguments, for securityClass: SecurityClass?) throws {
        _ = try arguments.take(kSecMatchCaseInsensitive)?.flag()
        func take(_ key: CFString, isAvailable: Bool) throws -> Argument? {
            guard let argument = arguments.take(key) else { return nil }
            guard isAvailable else { throw Self.unavailable(key) }
            return argument
        }
        if try arguments.take(kSecMatchTrustedOnly)?.flag() == true { throw Self.unavailable(kSecMatchTrustedOnly) }
        for key in [kSecMatchPolicy, kSecMatchEmailAddressIfPresent, kSecMatchItemList, kSecMatchSearchList] {
            _ = try take(key, isAvailable: false)
        }
        let hasCertificate = securityClass?.hasCertificate == true
        if let argument = try take(kSecMatchIssuers, isAvailable: hasCertificate) {
            let issuers = try argument.cast(to: [Data].self, "an array of data")
            tests.append { issuers.contains(Data($0.fields[.issuer] ?? [])) }
        }
        if let argument = try take(kSecMatchValidOnDate, isAvailable: hasCertificate) {
            let date = try argument.value is NSNull ? Date() : argument.cast(to: Date.self, "a date")
            tests.append { $0.certificate.map { $0.notValidBefore <= date && date <= $0.notValidAfter } ?? false }
        }
        if let text = try take(kSecMatchSubjectContains, isAvailable: hasCertificate)?.text() {
            tests.append { $0.certificate?.subjectName.contains(text) ?? false }
        }
        if let host = try take(kSecMatchHostOrSubdomainOfHost, isAvailable: securityClass == .internetPassword)?.text()
        {
            tests.append { ".\($0.fields[text: .server] ?? "")".hasSuffix(".\(host)") }
        }
    }

    var isEmpty: Bool { tests.isEmpty }

    mutating func require(_ trait: KeyTrait, toBe wanted: Int) {
        tests.append { $0.keyFields.map(trait.value) == wanted }
    }

    func admit(_ item: FoundItem) -> Bool { tests.allSatisfy { $0(item) } }

    private static func unavailable(_ key: CFString) -> Failure {
        Failure(
            errSecUnimplemented, "the filter \(key) is not available for this class",
            nextStep: "search without it, and filter the results")
    }
}
