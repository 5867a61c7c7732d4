/// Finds what a mistyped command or option was most likely meant to be.
enum Suggestions {
    /// Words that other programs use for one job.
    private static let commandSynonyms: [[String]] = [
        ["list", "ls"], ["delete", "remove", "rm", "del", "destroy"], ["show", "get", "info", "cat", "read"],
        ["create", "add", "new", "make", "generate", "gen"], ["set", "add", "put", "store", "insert", "create", "new"],
        ["rename", "move", "mv"], ["public", "pubkey"], ["request", "csr"], ["init", "initialize", "setup"],
        ["exec", "run"], ["unlock", "login"], ["lock", "logout", "stop"], ["verify", "check"],
        ["doctor", "check", "repair"],
        ["secret", "password", "passwords", "pass"], ["cert", "certificate", "certificates", "x509"],
        ["pgp", "gpg", "openpgp"],
    ]

    private static let optionSynonyms: [[String]] = [
        ["yes", "force"], ["replace", "force", "overwrite"], ["name", "account", "user", "username"],
        ["valid-for", "for", "lock-after", "ttl", "expires", "timeout"], ["public-key", "pubkey"],
        ["passphrase-file", "password-file"], ["home", "dir"], ["key", "name"],
    ]

    /// The names of the commands, or else of the groups, that are nearest to `word` after the words of `group`.
    /// `next` is the argument that follows it.
    static func commands(near word: String, in group: [String], before next: String?) -> [String] {
        let halves = word.split(separator: "-").map(String.init)
        var pairs: [[String]] = [group + [word] + (next.map { [$0] } ?? [])]
        if group.isEmpty, halves.count == 2 { pairs.append(halves) }
        if word == "keygen" { pairs.append(["key", "create"]) }
        pairs = pairs.filter { $0.count >= 2 }.flatMap { [[$0[0], $0[1]], [$0[1], $0[0]]] }

        func gap(_ typed: String, _ ours: String) -> Int? { self.gap(typed, ours, synonyms: commandSynonyms) }
        let whole = nearest(Command.all.map(\.words)) { words in
            // Two words that fit say more than one does, so a command of one word starts behind.
            guard words.count == 2 else { return gap(word, words[0]).map { $0 + 2 } }
            return pairs.compactMap { pair in
                gap(pair[0], words[0]).flatMap { a in gap(pair[1], words[1]).map { a + $0 } }
            }
            .min()
        }
        guard whole.isEmpty, group.isEmpty else { return whole.map { $0.joined(separator: " ") } }
        // It may be a group alone, or a command without its group.
        let parts = CommandGroup.all.map(\.words) + Command.all.map(\.words)
        return nearest(parts) { $0.last.flatMap { gap(word, $0) } }.map { $0.joined(separator: " ") }
    }

    /// The options among `names` that are nearest to `spelling`, which has its dashes.
    static func options(near spelling: String, among names: [String]) -> [String] {
        let typed = String(spelling.drop { $0 == "-" })
        return nearest(names) { name in
            typed.count == 1 && name.hasPrefix(typed.lowercased()) ? 1 : gap(typed, name, synonyms: optionSynonyms)
        }.map { "--\($0)" }
    }

    /// `nil` if there is nothing to suggest.
    static func question(_ guesses: [String]) -> String? {
        guesses.isEmpty ? nil : "did you mean \(guesses.map { "`\($0)`" }.joined(separator: " or "))?"
    }

    private static func nearest<Candidate>(_ candidates: [Candidate], by gap: (Candidate) -> Int?) -> [Candidate] {
        let gaps = candidates.map(gap)
        guard let least = gaps.compactMap({ $0 }).min() else { return [] }
        return zip(candidates, gaps).filter { $1 == least }.prefix(3).map(\.0)
    }

    /// How far `typed` is from our word, or `nil` if it is something else. Whatever is near is safe to show again.
    private static func gap(_ typed: String, _ ours: String, synonyms: [[String]]) -> Int? {
        let typed = typed.lowercased()
        if typed == ours { return 0 }
        if synonyms.contains(where: { $0.contains(typed) && $0.contains(ours) }) { return 1 }
        if typed.count >= 3, ours.hasPrefix(typed) { return 1 }
        // Only what looks like a word, so that `key42` is not taken for a slip.
        guard typed.count <= ours.count + 2, typed.allSatisfy({ $0.isLetter || "-_".contains($0) }) else { return nil }
        let slips = slips(Array(typed), Array(ours))
        return slips <= (ours.count < 6 ? 1 : 2) ? slips + 1 : nil
    }

    /// How many letters must be added, dropped, changed, or swapped with their neighbour.
    private static func slips(_ typed: [Character], _ ours: [Character]) -> Int {
        var rows: [[Int]] = [Array(0...ours.count)]
        for i in typed.indices {
            var row = [i + 1]
            for j in ours.indices {
                var least = min(rows[i][j + 1] + 1, row[j] + 1, rows[i][j] + (typed[i] == ours[j] ? 0 : 1))
                if i > 0, j > 0, typed[i] == ours[j - 1], typed[i - 1] == ours[j] {
                    least = min(least, rows[i - 1][j - 1] + 1)
                }
                row.append(least)
            }
            rows.append(row)
        }
        return rows[typed.count][ours.count]
    }
}
