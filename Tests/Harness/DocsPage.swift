import Foundation
import TestSupport
import Testing

/// A page of the docs, from which a test takes the examples that it runs.
package struct DocsPage {
    private let text: String

    /// The page `docs/NAME`, or only its section under a second-level heading.
    package init(_ name: String, section heading: String? = nil) throws {
        let page = try String(contentsOfFile: "\(repositoryRoot)/docs/\(name)", encoding: .utf8)
        guard let heading else {
            text = page
            return
        }
        let rest = try #require(page.components(separatedBy: "\n## \(heading)\n").dropFirst().first, "no \(heading)")
        text = rest.components(separatedBy: "\n## ")[0]
    }

    /// The code of each block in this language. There is at least one.
    package func blocks(_ language: String) throws -> [String] {
        let blocks = text.components(separatedBy: "```\(language)\n").dropFirst()
        try #require(!blocks.isEmpty, "no \(language) block")
        return blocks.map { $0.components(separatedBy: "```")[0] }
    }
}
