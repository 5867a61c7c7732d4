internal import CPKCS11
import KeyholdCrypto

/// A PKCS#11 mechanism with its parameters, in memory that stays put for as long as this object lives.
/// That memory is written only as the object is made.
final class Mechanism: @unchecked Sendable {
    static let ecdsa: Mechanism = .plain(CKM_ECDSA)

    let pointer: UnsafeMutablePointer<CK_MECHANISM> = .allocate(capacity: 1)

    private init(_ type: CK_MECHANISM_TYPE) {
        pointer.initialize(to: CK_MECHANISM(mechanism: type, pParameter: nil, ulParameterLen: 0))
    }

    convenience init<Parameters: BitwiseCopyable>(_ type: CK_MECHANISM_TYPE, _ parameters: Parameters) {
        self.init(type)
        let copy = UnsafeMutablePointer<Parameters>.allocate(capacity: 1)
        copy.initialize(to: parameters)
        pointer.pointee.pParameter = UnsafeMutableRawPointer(copy)
        pointer.pointee.ulParameterLen = CK_ULONG(MemoryLayout<Parameters>.size)
    }

    deinit {
        pointer.pointee.pParameter?.deallocate()
        pointer.deallocate()
    }

    static func plain(_ type: CK_MECHANISM_TYPE) -> Mechanism { Mechanism(type) }

    static func pss(_ hash: HashAlgorithm) -> Mechanism {
        let (digest, mask) = identifiers(of: hash)
        return Mechanism(
            CKM_RSA_PKCS_PSS, CK_RSA_PKCS_PSS_PARAMS(hashAlg: digest, mgf: mask, sLen: CK_ULONG(hash.digestSize)))
    }

    static func oaep(_ hash: HashAlgorithm) -> Mechanism {
        let (digest, mask) = identifiers(of: hash)
        return Mechanism(
            CKM_RSA_PKCS_OAEP,
            CK_RSA_PKCS_OAEP_PARAMS(
                hashAlg: digest, mgf: mask, source: CKZ_DATA_SPECIFIED, pSourceData: nil, ulSourceDataLen: 0))
    }

    private static func identifiers(of hash: HashAlgorithm) -> (CK_MECHANISM_TYPE, CK_RSA_PKCS_MGF_TYPE) {
        switch hash {
        case .sha1: (CKM_SHA_1, CKG_MGF1_SHA1)
        case .sha224: (CKM_SHA224, CKG_MGF1_SHA224)
        case .sha384: (CKM_SHA384, CKG_MGF1_SHA384)
        case .sha512: (CKM_SHA512, CKG_MGF1_SHA512)
        default: (CKM_SHA256, CKG_MGF1_SHA256)
        }
    }
}
