import Glibc

/// Tells the keys that this keychain's token made from those that another's did.
struct KeyProvenance {
    let core: OpenKeychain

    /// Names this copy of the home, where copies that share a store have nothing else to tell their tokens apart.
    var placeAmongTwins: String? {
        guard core.settings.mayHaveTwins else { return nil }
        var system = utsname()
        uname(&system)
        let host = withUnsafeBytes(of: system.nodename) { String(decoding: $0.prefix { $0 != 0 }, as: UTF8.self) }
        return "\(host):\(core.home.path)"
    }

    /// Why the token would not hold a key that the store lists, if the key was made on another.
    func otherToken(of place: KeyRecord.TokenPlace?) -> KeychainError? {
        let maker: String
        if let madeAt = place?.madeAt, madeAt != placeAmongTwins {
            maker = "the keychain in \(madeAt.quoted) made it, on a private token of its own"
        } else if place?.owner ?? core.owner != core.owner {
            maker = "it is on the token that the keychain had before a restore or a recovery, or on another machine's"
        } else {
            return nil
        }
        return KeychainError(
            .itemNotFound, "the key is stranded: \(maker)",
            nextStep:
                "use it where that token is; `keyhold key rotate` gives its name a new key here, and keeps this one")
    }
}
