/// The words that begin several commands, such as `key`. The group of all commands has none.
struct CommandGroup {
    let words: [String]

    static var all: [CommandGroup] {
        Command.all.flatMap { command in command.words.indices.map { Array(command.words[..<$0]) } }.withoutRepeats
            .map(CommandGroup.init)
    }

    var name: String { words.joined(separator: " ") }

    /// Each word that can come next, with what it does or, where it begins a smaller group, that group's words.
    var members: [(word: String, summary: String)] {
        nextWords.map { word in
            let command = Command.all.first { $0.words == words + [word] }
            return (word, command?.summary ?? CommandGroup(words: words + [word]).nextWords.joined(separator: ", "))
        }
    }

    var nextWords: [String] {
        Command.all.map(\.words).filter { $0.starts(with: words) }.compactMap { $0.dropFirst(words.count).first }
            .withoutRepeats
    }
}

extension Array where Element: Hashable {
    fileprivate var withoutRepeats: [Element] {
        var seen: Set<Element> = []
        return filter { seen.insert($0).inserted }
    }
}
