import Foundation
import Keyhold
import Signer

let signer = try ReleaseSigner(keychain: Keychain.create())
try signer.signature(for: Data(contentsOf: URL(filePath: "release"))).write(to: URL(filePath: "release.sig"))
try signer.key.publicKey.export(as: .pem).write(to: URL(filePath: "release.pem"))
