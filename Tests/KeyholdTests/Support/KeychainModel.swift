import Keyhold

/// What a keychain should do with generic passwords, kept in an array.
struct KeychainModel {
    struct Row: Equatable {
        var group: String
        var isSynchronizable: Bool
        var service: String
        var account: String
        var label: String?
        var value: String

        var primaryKey: [String] { [group, "\(isSynchronizable)", service, account] }

        var password: GenericPassword {
            GenericPassword(service: service, account: account, value: Secret(value), label: label).with {
                ($0.accessGroup, $0.isSynchronizable) = (group, isSynchronizable)
            }
        }
    }

    /// Each `nil` matches anything.
    struct Filter {
        var group: String?
        var isSynchronizable: Bool?
        var service: String?
        var account: String?
        var label: String?
        var limit: Int = .max

        var coversWholeClass: Bool { service == nil && account == nil && label == nil }

        var query: Query<GenericPassword> {
            var query = Query.genericPasswords.isSynchronizable(isSynchronizable).limit(limit)
            if let group { query = query.accessGroup(group) }
            if let service { query = query.service(service) }
            if let account { query = query.account(account) }
            if let label { query = query.label(label) }
            return query
        }

        func matches(_ row: Row) -> Bool {
            [(group, row.group), (service, row.service), (account, row.account), (label, row.label)]
                .allSatisfy { (wanted: String?, actual: String?) in wanted == nil || wanted == actual }
                && (isSynchronizable ?? row.isSynchronizable) == row.isSynchronizable
        }
    }

    struct Change {
        var account: String?
        var label: String?
        var value: String

        func apply(to password: inout GenericPassword) {
            (password.account, password.label, password.value) = (account ?? password.account, label, Secret(value))
        }
    }

    enum Write {
        case add(Row)
        case upsert(Row)
        case update(Filter, Change)
        case delete(Filter)
    }

    enum Outcome: Equatable {
        case wrote(Int)
        case refused(KeychainError.Code)
    }

    private(set) var rows: [Row] = []

    func all(_ filter: Filter) -> [Row] { positions(filter).map { rows[$0] } }

    mutating func apply(_ write: Write) -> Outcome {
        var next = rows
        var count = 1
        switch write {
        case .add(let row):
            next.append(row)
        case .upsert(var row):
            let position = rows.firstIndex { $0.primaryKey == row.primaryKey }
            row.label = row.label ?? position.flatMap { rows[$0].label }
            if let position { next[position] = row } else { next.append(row) }
        case .update(let filter, let change):
            guard !filter.coversWholeClass else { return .refused(.notPermitted) }
            for position in positions(filter) {
                next[position].account = change.account ?? next[position].account
                (next[position].label, next[position].value) = (change.label, change.value)
            }
            count = positions(filter).count
        case .delete(let filter):
            guard !filter.coversWholeClass else { return .refused(.notPermitted) }
            for position in positions(filter).reversed() { next.remove(at: position) }
            count = rows.count - next.count
        }
        guard Set(next.map(\.primaryKey)).count == next.count else { return .refused(.duplicateItem) }
        rows = next
        return .wrote(count)
    }

    private func positions(_ filter: Filter) -> [Int] {
        Array(rows.indices.filter { filter.matches(rows[$0]) }.prefix(filter.limit))
    }
}
