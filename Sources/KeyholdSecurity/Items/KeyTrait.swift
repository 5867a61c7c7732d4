import Keyhold

/// One of Apple's numeric key attributes that is worked out from the record, and has no field of its own.
enum KeyTrait: String, CaseIterable {
    case canSign = "sign"
    case canVerify = "vrfy"
    case canEncrypt = "encr"
    case canDecrypt = "decr"
    case canDerive = "drve"
    case canWrap = "wrap"
    case canUnwrap = "unwp"
    case isExtractable = "extr"
    case isSensitive = "sens"
    case isPermanent = "perm"
    case keyClass = "kcls"
    case effectiveSize = "esiz"

    /// In the order of the bytes of `usageHints`, which is part of the format.
    private static let usages: [KeyTrait] = [
        .canSign, .canVerify, .canEncrypt, .canDecrypt, .canDerive, .canWrap, .canUnwrap,
    ]

    /// The use of a private key that this trait stands for. These are enforced; other usages are only remembered.
    var use: KeyUses? { [.canSign: .sign, .canDecrypt: .decrypt, .canDerive: .keyAgreement][self] }

    var isFlag: Bool { self != .keyClass && self != .effectiveSize }

    func value(in fields: Fields) -> Int {
        let keyClass = fields.keyClass
        if let use, keyClass == .private { return fields.keyUses.contains(use) ? 1 : 0 }
        if let position = Self.usages.firstIndex(of: self),
            let hint = fields[.usageHints]?.dropFirst(position).first, hint != 0
        {
            return hint == 1 ? 0 : 1
        }
        let holds: Bool
        switch self {
        case .keyClass: return keyClass.rawValue
        case .effectiveSize: return fields.keyType.bits
        case .canSign, .canDerive: holds = false
        case .canVerify: holds = keyClass == .public
        case .canEncrypt, .canWrap: holds = keyClass != .private
        case .canDecrypt: holds = keyClass == .symmetric || fields.keyType.decryptsDirectly
        case .canUnwrap: holds = keyClass != .public
        case .isExtractable: holds = !fields.isOnToken
        case .isSensitive: holds = fields.isOnToken
        case .isPermanent: holds = fields[.created] != nil
        }
        return holds ? 1 : 0
    }

    /// Records what the caller asked for, and throws if the key is not like that and cannot be made so.
    func write(_ wanted: Int, to fields: inout Fields) throws {
        let keyClass = fields.keyClass
        if let position = Self.usages.firstIndex(of: self), use == nil || keyClass != .private {
            var hints = fields[.usageHints] ?? []
            hints += Bytes(repeating: 0, count: max(Self.usages.count - hints.count, 0))
            hints[position] = wanted == 0 ? 1 : 2
            fields[.usageHints] = hints
        }
        guard value(in: fields) != wanted else { return }
        switch self {
        case .isPermanent, .effectiveSize: return
        case .canDerive where fields.keyType.decryptsDirectly: return
        case .isExtractable, .isSensitive:
            // These often come in a dictionary that serves both halves of a pair.
            guard keyClass != .public else { return }
            throw Failure(
                errSecUnimplemented, "token keys can never be exported, and all other keys can",
                nextStep: "leave out \(rawValue.quoted), and choose with kSecAttrTokenID")
        default:
            throw Failure.parameter("the key's \(rawValue.quoted) is fixed at another value", nextStep: "leave it out")
        }
    }
}

extension Fields {
    var keyClass: KeyClass {
        recordClass == .privateKey ? .private : (recordClass == .publicKey ? .public : .symmetric)
    }
}
