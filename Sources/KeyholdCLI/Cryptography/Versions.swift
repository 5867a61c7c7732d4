import Keyhold

// Trying the versions of a name, which need not be of one type.
extension Array {
    /// Those that fit. If none does, the first alone, so that trying it tells why.
    func preferring(_ fits: (Element) throws -> Bool) -> [Element] {
        let fitting = filter { (try? fits($0)) == true }
        return fitting.isEmpty ? Array(prefix(1)) : fitting
    }

    /// The first result of `attempt`. It goes on after a failure with `code`, and past a key that the token has lost.
    func firstSuccess<Result>(passingOver code: KeychainError.Code, _ attempt: (Element) throws -> Result) throws
        -> Result
    {
        var failures: [KeychainError] = []
        for element in self {
            do {
                return try attempt(element)
            } catch let error as KeychainError where error.code == code || error.code == .itemNotFound {
                failures.append(error)
            }
        }
        // A version that could not be tried, or that nearly fitted, says more than one that is simply wrong.
        throw failures.first { $0.code != code || $0.mark == .otherPadding } ?? failures.first
            ?? KeychainError(.itemNotFound, "there is no key to try", nextStep: "name one with --key")
    }
}
