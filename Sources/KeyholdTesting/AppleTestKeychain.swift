import Keyhold

/// Gives the calls of `KeyholdSecurity` inside `body` a keychain of their own, and removes it afterwards.
///
/// Tests may run in parallel, since the keychain belongs to the calling task and its children. From now on, a call
/// outside any such scope fails instead of opening the user's default keychain.
public func withAppleTestKeychain<Result>(
    accessGroups: [String]? = nil, options: Keychain.Options = Keychain.Options(),
    _ body: (TestKeychain) throws -> Result
) throws -> Result {
    AppleKeychain.forbidOpeningDefault()
    let test = try TestKeychain(options: options)
    defer { test.remove() }
    return try AppleKeychain.using(test.keychain, accessGroups: accessGroups) { try body(test) }
}

/// Gives the calls of `KeyholdSecurity` inside `body` a keychain of their own, and removes it afterwards.
public func withAppleTestKeychain<Result>(
    accessGroups: [String]? = nil, options: Keychain.Options = Keychain.Options(),
    isolation: isolated (any Actor)? = #isolation, _ body: (TestKeychain) async throws -> Result
) async throws -> Result {
    AppleKeychain.forbidOpeningDefault()
    let test = try await TestKeychain.make(options: options)
    defer { test.remove() }
    return try await AppleKeychain.using(test.keychain, accessGroups: accessGroups) { try await body(test) }
}
