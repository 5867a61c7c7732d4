import KeyholdPKCS11

/// The list of a token's objects, which SoftHSM would otherwise read whole for each key that is looked for.
package enum TokenListing {
    /// Runs a job that uses or destroys many keys, such as the versions of a name, with one listing for all of them.
    package static func shared<Result>(by job: () throws -> Result) rethrows -> Result {
        try ObjectDirectory.kept(during: job)
    }
}
