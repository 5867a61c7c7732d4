// What the examples in the docs take for granted. An example's own names hide these. They are compiled and never run.
import Foundation
import Keyhold
import NIOSSL

public var keychain: Keychain { fatalError() }
public var key: PrivateKey { fatalError() }
public var web: PrivateKey { fatalError() }
public var chain: [NIOSSLCertificateSource] { fatalError() }

public let message: Data = Data()
public let path: String = ""
public let paths: [String] = []
public let pinPath: String = ""
public let newPINPath: String = ""
public let newHome: String = ""
public let codeText: Secret = ""

public struct Claims: Decodable {}

public func saveToken() throws {}
public func loadToken() -> String? { nil }
public func saveSomewhereSafe(_ text: Secret) throws {}
public func log(_ values: Any?...) {}
