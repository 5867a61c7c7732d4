import Harness
import Keyhold
import KeyholdTesting
import TestSupport
import Testing

private typealias Model = KeychainModel

// Few enough values that items collide often.
extension Dice {
    fileprivate mutating func row() -> Model.Row {
        Model.Row(
            group: pick("default", "team"), isSynchronizable: roll(4) == 0, service: pick("", "db", "mail"),
            account: pick("", "ann", "bob", "db"), label: pick(nil, "old", "new"), value: "\(roll(1000))")
    }

    fileprivate mutating func filter() -> Model.Filter {
        let row = row()
        return Model.Filter(
            group: pick(nil, row.group), isSynchronizable: pick(nil, row.isSynchronizable),
            service: pick(nil, row.service),
            account: pick(nil, row.account), label: pick(nil, row.label), limit: pick(0, 1, 2, .max, .max, .max))
    }

    fileprivate mutating func write() -> Model.Write {
        let row = row()
        let change = Model.Change(account: pick(nil, row.account), label: row.label, value: row.value)
        return pick(
            .add(row), .add(row), .upsert(row), .update(filter(), change), .update(filter(), change), .delete(filter()))
    }
}

extension Model.Row {
    fileprivate init(_ password: GenericPassword) {
        self.init(
            group: password.accessGroup ?? "", isSynchronizable: password.isSynchronizable, service: password.service,
            account: password.account, label: password.label, value: password.value.revealString() ?? "")
    }
}

extension Model.Write {
    fileprivate func outcome(on keychain: Keychain) throws -> Model.Outcome {
        try outcome {
            switch self {
            case .add(let row): try [keychain.add(row.password)].count
            case .upsert(let row): try [keychain.upsert(row.password)].count
            case .update(let filter, let change): try keychain.update(filter.query, change.apply)
            case .delete(let filter): try keychain.delete(filter.query)
            }
        }
    }

    fileprivate func outcome(in transaction: borrowing KeychainTransaction) throws -> Model.Outcome {
        try outcome {
            switch self {
            case .add(let row): try [transaction.add(row.password)].count
            case .upsert(let row): try [transaction.upsert(row.password)].count
            case .update(let filter, let change): try transaction.update(filter.query, change.apply)
            case .delete(let filter): try transaction.delete(filter.query)
            }
        }
    }

    private func outcome(of write: () throws -> Int) throws -> Model.Outcome {
        do { return .wrote(try write()) } catch let error as KeychainError { return .refused(error.code) }
    }
}

/// Makes random writes and queries on an empty keychain, whatever its store, and stops where it leaves the model.
func checkAgainstModel(_ keychain: Keychain, seed: UInt64, steps: Int) throws {
    var (dice, model) = (Dice(state: seed), Model())
    for step in 0..<steps {
        if dice.roll(5) > 0 {
            let write = dice.write()
            let (actual, expected) = (try write.outcome(on: keychain), model.apply(write))
            try #require(actual == expected, "step \(step): \(write)")
        } else {
            try checkTransaction(on: keychain, model: &model, dice: &dice)
        }
        for filter in [dice.filter(), Model.Filter()] {
            let expected = model.all(filter)
            try #require(try keychain.all(filter.query).map(Model.Row.init) == expected, "step \(step): \(filter)")
            try #require(try keychain.count(filter.query) == expected.count)
            try #require(try keychain.first(filter.query).map(Model.Row.init) == expected.first)
        }
    }
    #expect(!model.rows.isEmpty)
}

private func checkTransaction(on keychain: Keychain, model: inout Model, dice: inout Dice) throws {
    let before = model
    do {
        try keychain.transaction { transaction in
            for _ in 0...dice.roll(4) {
                let (write, filter) = (dice.write(), dice.filter())
                let (actual, expected) = (try write.outcome(in: transaction), model.apply(write))
                try #require(actual == expected, "\(write)")
                let seen = try transaction.all(filter.query).map(Model.Row.init)
                try #require(seen == model.all(filter), "\(filter)")
            }
            if dice.roll(3) == 0 { throw CancellationError() }
        }
    } catch is CancellationError {
        model = before
    }
}

@Suite(.alsoThroughDaemon) struct ModelTests {
    @Test("Random writes, transactions and queries agree with a model", arguments: [1, 2, 3, 4] as [UInt64])
    func sqlite(seed: UInt64) throws { try withTestKeychain { try checkAgainstModel($0, seed: seed, steps: 150) } }

    @Test("They agree with it on PostgreSQL too", arguments: [1, 2] as [UInt64]) func postgreSQL(seed: UInt64) throws {
        let test = try TestKeychain()
        try Keychain.open(home: test.home, pin: .value(test.pin)).moveStore(to: StoreKind.postgreSQL.newStore())
        try checkAgainstModel(test.reopen(), seed: seed, steps: 150)
    }
}
