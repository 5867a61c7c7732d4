extension DecodingError {
    /// Which member is at fault, as in `"database.port" is missing`. The error's own text is not used, since it quotes
    /// the value. Nor is a dictionary's key, which is part of the value too.
    package var faultyMember: String? {
        let (path, fault): ([any CodingKey], String) =
            switch self {
            case .keyNotFound(let key, let context): (context.codingPath + [key], "is missing")
            case .valueNotFound(_, let context): (context.codingPath, "is null")
            case .typeMismatch(_, let context): (context.codingPath, "is of another type")
            case .dataCorrupted(let context): (context.codingPath, "is not valid")
            @unknown default: ([], "")
            }
        // A type's own keys are a closed set, while a dictionary's can be made from any text.
        let names = path.map { key in
            type(of: key).init(stringValue: "\0") == nil ? key.stringValue : "*"
        }
        return path.isEmpty ? nil : "\(names.joined(separator: ".").quoted) \(fault)"
    }
}
