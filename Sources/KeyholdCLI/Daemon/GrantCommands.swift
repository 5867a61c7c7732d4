import Keyhold
import KeyholdDaemon

extension Option {
    fileprivate static let user: Option = Option("user", "USER", help: "A Unix user, by name or number")
    fileprivate static let unixGroup: Option = Option("unix-group", "GROUP", help: "The members of a Unix group")
    fileprivate static let grantedKey: Option = Option(
        "key", "NAME", letter: "k", help: "Only this key, in all its versions, and its certificates")
    fileprivate static let allow: Option = Option(
        "allow", "RIGHTS",
        help: "Some of use (sign, decrypt, agree), read (values, exports) and write, with commas between")
}

extension Command {
    static let grantAdd: Command = Command(
        name: "grant add", summary: "Let another user have an access group or one key, through the daemon",
        options: [.user, .unixGroup, .grantedKey, .allow], needs: [[.user, .unixGroup], [.allow]],
        example: "keyhold grant add --user www-data --key tls --allow use"
    ) { invocation in
        let (file, holder) = (try invocation.grantsFile(), try invocation.holder())
        guard
            let rights = Grant.Rights(
                names: try invocation.required(.allow).split(separator: ",").map { String($0).trimmed })
        else {
            throw invocation.usageError("--allow takes use, read or write, with commas between")
        }
        guard !invocation.has(.grantedKey) || !rights.contains(.write) else {
            throw invocation.usageError(
                "a grant of one key cannot allow write; give the key an access group of its own")
        }
        var grant = Grant(
            holder: holder, accessGroup: try invocation.accessGroup(), key: try invocation.grantedKey(), rights: rights)
        _ = try file.change(as: "add-grant") { grants in
            // The grant of an earlier key of that name is replaced, and leaves the new key none of its rights.
            for older in grants where older.concernsSame(as: grant) && older.sharesKey(with: grant) {
                grant.rights.formUnion(older.rights)
            }
            grants = grants.filter { !$0.concernsSame(as: grant) } + [grant]
            return grant
        }
        try invocation.report.done("\(grant.summary), from their next request on", JSON(grant))
    }

    static let grantList: Command = Command(
        name: "grant list", summary: "List what other users may do through the daemon", example: "keyhold grant list"
    ) { invocation in
        let grants = try invocation.grantsFile().read().filter {
            invocation[.group] ?? $0.accessGroup == $0.accessGroup
        }
        let keychain = try grants.contains { $0.key != nil } ? invocation.keychainToCheckGrants() : nil
        try invocation.report.list(
            grants.map { JSON($0, problem: $0.problem(in: keychain)) },
            columns: ["user", "unixGroup", "group", "key", "allow", "problem"],
            ifEmpty: "there are no grants")
    }

    static let grantRemove: Command = Command(
        name: "grant remove", summary: "Take back a grant, named as it was added",
        options: [.user, .unixGroup, .grantedKey], needs: [[.user, .unixGroup]],
        example: "keyhold grant remove --user www-data --key tls"
    ) { invocation in
        let key = invocation[.grantedKey].map { Grant.Key(name: $0, lineages: []) }
        let named = Grant(
            holder: try invocation.holder(), accessGroup: try invocation.accessGroup(), key: key, rights: [])
        var left: [Grant] = []
        let removed = try invocation.grantsFile().change(as: "remove-grant") { grants in
            guard let removed = grants.first(where: named.concernsSame) else {
                throw KeychainError(
                    .itemNotFound, "there is no such grant",
                    nextStep: "give the --group and --key that `keyhold grant list` shows for it")
            }
            grants.removeAll(where: named.concernsSame)
            left = grants.filter { $0.holder == named.holder }
            return removed
        }
        try invocation.report.done(
            (["removed the grant"] + left.map { "still, \($0.summary)" }).joined(separator: "; "), JSON(removed))
    }
}

extension Invocation {
    fileprivate func grantsFile() throws -> GrantsFile { GrantsFile(in: try daemonsHome(for: "granting")) }

    /// `nil` where it would take a prompt, since the grants can be listed without it.
    fileprivate func keychainToCheckGrants() throws -> Keychain? {
        let access = try KeychainAccess(self)
        guard try access.daemon() != nil || has(.pinFile) || has(.pinCommand) || PINSource.isPINInEnvironment() else {
            return nil
        }
        let keychain = try access.open(forListing: true).authenticated(with: Authentication(interaction: .fail))
        return try keychain.home == Home(self[.home]).path ? keychain : nil
    }

    fileprivate func accessGroup() throws -> String {
        guard self[.group] != "" else { throw usageError("--group is empty") }
        return self[.group] ?? Keychain.defaultAccessGroup
    }

    fileprivate func holder() throws -> Grant.Holder {
        if let user = self[.user].flatMap(UnixAccounts.user(named:)) { return .user(user) }
        if let group = self[.unixGroup].flatMap(UnixAccounts.group(named:)) { return .group(group) }
        throw KeychainError(
            .invalidInput,
            "this machine has no \(has(.user) ? "user" : "group") \((self[.user] ?? self[.unixGroup] ?? "").quoted)",
            nextStep: "check the name, or give its number")
    }

    fileprivate func grantedKey() throws -> Grant.Key? {
        guard let name = self[.grantedKey] else { return nil }
        guard !name.contains("@"), !name.contains(":") else {
            throw usageError("--key takes a name alone, since a grant covers all its versions")
        }
        let versions = try resolverOfDaemonsHome(for: "granting").keys(name, everyVersion: true)
        return Grant.Key(name: name, lineages: Set(versions.map(\.attributes.fields.lineage)))
    }
}

extension Grant {
    fileprivate func concernsSame(as other: Grant) -> Bool {
        holder == other.holder && accessGroup.utf8.elementsEqual(other.accessGroup.utf8)
            && key.map { Bytes($0.name.utf8) } == other.key.map { Bytes($0.name.utf8) }
    }

    fileprivate func sharesKey(with other: Grant) -> Bool {
        key?.lineages.isDisjoint(with: other.key?.lineages ?? []) != true
    }

    fileprivate func problem(in keychain: Keychain?) -> String? {
        guard let key else { return nil }
        let query = Query.privateKeys.named(key.name).accessGroup(accessGroup).includingRetired()
        guard let versions = try? keychain?.attributes(of: query) else {
            return "not checked, since the keychain is not open"
        }
        guard let newest = versions.last else { return "the key has been deleted" }
        return covers(newest.fields) ? nil : "the name now has another key; add the grant again"
    }

    fileprivate var userName: String? { if case .user(let id) = holder { UnixAccounts.name(ofUser: id) } else { nil } }
    fileprivate var groupName: String? {
        if case .group(let id) = holder { UnixAccounts.name(ofGroup: id) } else { nil }
    }

    fileprivate var summary: String {
        let who = userName.map { "the user \($0.quoted)" } ?? "the Unix group \((groupName ?? "").quoted)"
        let what = key.map { "the key \($0.name.quoted)" } ?? "everything"
        return "\(who) may \(rights.names.joined(separator: " and ")) \(what) in the access group \(accessGroup.quoted)"
    }
}

extension JSON {
    fileprivate init(_ grant: Grant, problem: String? = nil) {
        self = [
            "user": JSON(grant.userName), "unixGroup": JSON(grant.groupName), "group": JSON(grant.accessGroup),
            "key": JSON(grant.key?.name), "allow": JSON(grant.rights.names), "problem": JSON(problem),
        ]
    }
}
