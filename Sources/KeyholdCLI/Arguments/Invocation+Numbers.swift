extension Option {
    static let validFor: Option = Option(
        "valid-for", "TIME", help: "How long it is valid, such as 90s, 15m, 8h, 30d or 52w")
}

extension Invocation {
    func number<Number: FixedWidthInteger>(_ option: Option, in range: ClosedRange<Number>) throws -> Number? {
        try self[option].map { text in
            guard let number = Number(text), range.contains(number) else {
                throw usageError("--\(option.name) takes a number from \(range.lowerBound) to \(range.upperBound)")
            }
            return number
        }
    }

    /// A number with a unit. Without one it is seconds.
    func duration(_ option: Option) throws -> Duration? {
        try self[option].map { text in
            let units: [Substring: Int] = ["": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800]
            let digits = text.prefix(while: \.isNumber)
            guard let count = UInt32(digits), let unit = units[text[digits.endIndex...]] else {
                throw usageError("--\(option.name) takes a whole number and s, m, h, d or w, such as 15m")
            }
            return .seconds(Int(count) * unit)
        }
    }
}
