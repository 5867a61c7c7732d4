import Keyhold

extension Destination {
    /// Hands over a signed document. With `--json`, the report also says what is in it.
    func deliver(_ text: String, about facts: [(name: String, value: JSON)]) throws {
        if path != nil || !report.isJSON { try write(Bytes(text.utf8)) }
        if report.isJSON { try report.details(.object([("output", JSON(path)), ("value", JSON(text))] + facts)) }
    }
}
