/// What a check of a whole keychain found.
public struct Diagnosis: Sendable {
    /// How much a check may change. Nothing that it does deletes a key.
    public struct Treatment: Hashable, Sendable {
        private let level: Int

        /// Only look.
        public static let reportOnly: Treatment = Treatment(level: 0)
        /// Also rebuild the indexes and tighten permissions, which loses nothing.
        public static let repair: Treatment = Treatment(level: 1)
        /// Also rebuild a damaged store from its whole records, and trust them as they stand. The damaged file is kept.
        public static let salvage: Treatment = Treatment(level: 2)
    }

    /// A part of a keychain that is checked. Later releases may add more.
    public struct Check: Hashable, Sendable, CustomStringConvertible {
        /// The name in the command line's reports.
        public let description: String

        /// The home and its settings.
        public static let settings: Check = Check(description: "settings")
        /// Who can read and write the files.
        public static let permissions: Check = Check(description: "permissions")
        /// The PKCS#11 module.
        public static let module: Check = Check(description: "module")
        /// The token's presence.
        public static let token: Check = Check(description: "token")
        /// The PIN and the count of wrong tries.
        public static let pin: Check = Check(description: "pin")
        /// The unlock slots.
        public static let slots: Check = Check(description: "slots")
        /// The store's file and every record in it.
        public static let records: Check = Check(description: "records")
        /// The indexes that look-ups go through.
        public static let indexes: Check = Check(description: "indexes")
        /// The record digest, which shows deleted and replayed rows.
        public static let digest: Check = Check(description: "digest")
        /// The keys on the token against those that the store lists.
        public static let catalogue: Check = Check(description: "catalogue")
    }

    /// One thing that a check found.
    public struct Finding: Hashable, Sendable {
        /// The check that found it.
        public let check: Check
        /// The error that it causes or would cause, or `nil` if it is only a note.
        public let problem: KeychainError.Code?
        /// What was found.
        public let message: String
        /// What to do about it.
        public let nextStep: String
    }

    /// The checks that ran. Those that depend on a failed one do not.
    public internal(set) var checks: [Check] = []
    /// What they found, after any mending.
    public internal(set) var findings: [Finding] = []
    /// What was mended.
    public internal(set) var repairs: [String] = []
    /// Whether the private token's PIN is stretched. It is `nil` for any other token, and if the keychain did not open.
    package internal(set) var isPINStretched: Bool?

    /// Whether there are only notes.
    public var isHealthy: Bool { findings.allSatisfy { $0.problem == nil } }

    mutating func ran(_ ran: Check...) { checks += ran.filter { !checks.contains($0) } }

    mutating func note(_ check: Check, _ message: String, nextStep: String) {
        ran(check)
        findings.append(Finding(check: check, problem: nil, message: message, nextStep: nextStep))
    }

    mutating func report(_ check: Check, _ error: KeychainError) {
        ran(check)
        findings.append(Finding(check: check, problem: error.code, message: error.reason, nextStep: error.nextStep))
    }
}
