internal import CPKCS11
import KeyholdBase

/// Attributes to search by, or to give a new object.
struct Template: Equatable {
    private struct Entry: Equatable {
        let type: CK_ATTRIBUTE_TYPE
        let value: Secret
    }

    /// The values are secrets, since those of an imported key are.
    private var entries: [Entry] = []

    subscript(type: CK_ATTRIBUTE_TYPE) -> Bytes? { entries.first { $0.type == type }.map { Bytes(copying: $0.value) } }

    func with(_ type: CK_ATTRIBUTE_TYPE, secret: Secret?) -> Template {
        var copy = self
        if let secret { copy.entries.append(Entry(type: type, value: secret)) }
        return copy
    }

    func with(_ type: CK_ATTRIBUTE_TYPE, _ value: Bytes?) -> Template { with(type, secret: value.map(Secret.init)) }

    func with(_ type: CK_ATTRIBUTE_TYPE, _ value: Bool?) -> Template { with(type, value.map { [$0 ? 1 : 0] as Bytes }) }

    func with(_ type: CK_ATTRIBUTE_TYPE, number: CK_ULONG?) -> Template {
        with(type, number.map { withUnsafeBytes(of: $0) { Bytes($0) } })
    }

    func adding(_ other: Template) -> Template { other.entries.reduce(self) { $0.with($1.type, secret: $1.value) } }

    func adding(_ form: TokenKeyForm, as objectClass: CK_OBJECT_CLASS) -> Template {
        with(CKA_CLASS, number: objectClass).with(CKA_KEY_TYPE, number: form.keyType).with(CKA_EC_PARAMS, form.curve)
    }

    func removing(_ types: CK_ATTRIBUTE_TYPE...) -> Template {
        var copy = self
        copy.entries.removeAll { types.contains($0.type) }
        return copy
    }

    func withAttributes<Result>(_ body: (UnsafeMutablePointer<CK_ATTRIBUTE>?, CK_ULONG) throws -> Result) rethrows
        -> Result
    {
        // A secret's bytes stay where they are for as long as it lives.
        defer { withExtendedLifetime(entries) {} }
        var attributes = entries.map { entry in
            CK_ATTRIBUTE(
                type: entry.type, pValue: entry.value.withPointer { UnsafeMutableRawPointer(mutating: $0) },
                ulValueLen: CK_ULONG(entry.value.count))
        }
        return try attributes.withUnsafeMutableBufferPointer { try body($0.baseAddress, CK_ULONG($0.count)) }
    }
}

extension TokenSession {
    func find(_ template: Template) throws -> [CK_OBJECT_HANDLE] {
        try ObjectDirectory.current?.objects(matching: template, on: self) ?? search(template)
    }

    /// Asks the token itself.
    func search(_ template: Template) throws -> [CK_OBJECT_HANDLE] {
        try module.lock.whileReading {
            try template.withAttributes { attributes, count in
                try call("C_FindObjectsInit") { $0.pointee.C_FindObjectsInit?(handle, attributes, count) }
            }
            defer { try? call("C_FindObjectsFinal") { $0.pointee.C_FindObjectsFinal?(handle) } }
            var found: [CK_OBJECT_HANDLE] = []
            var batch = [CK_OBJECT_HANDLE](repeating: 0, count: 64)
            while true {
                var count: CK_ULONG = 0
                try call("C_FindObjects") { $0.pointee.C_FindObjects?(handle, &batch, 64, &count) }
                if count == 0 { return found }
                found += batch.prefix(Int(clamping: count))
            }
        }
    }

    /// A search for objects that only a logged-in user sees. Logged out, it throws instead of finding nothing.
    func findPrivate(_ template: Template) throws -> [CK_OBJECT_HANDLE] {
        let found = try find(template)
        guard try !token.needsLogin || isLoggedIn() else {
            throw KeychainError(status: CKR_USER_NOT_LOGGED_IN, from: "C_FindObjects")
        }
        return found
    }

    /// `nil` if the object has no such attribute or hides it.
    func secret(_ type: CK_ATTRIBUTE_TYPE, of object: CK_OBJECT_HANDLE) throws -> Secret? {
        func length(readingInto buffer: UnsafeMutableRawPointer?, capacity: Int) throws -> Int? {
            var attribute = CK_ATTRIBUTE(type: type, pValue: buffer, ulValueLen: CK_ULONG(capacity))
            do {
                try call("C_GetAttributeValue") { $0.pointee.C_GetAttributeValue?(handle, object, &attribute, 1) }
            } catch let error as KeychainError
                where error.hasStatus(CKR_ATTRIBUTE_TYPE_INVALID, CKR_ATTRIBUTE_SENSITIVE)
            {
                return nil
            }
            return attribute.ulValueLen <= 1 << 20 ? Int(attribute.ulValueLen) : nil
        }
        guard let capacity = try length(readingInto: nil, capacity: 0) else { return nil }
        return try Secret(capacity: capacity) {
            capacity == 0 ? 0 : try length(readingInto: $0, capacity: capacity) ?? 0
        }
    }

    func bytes(_ type: CK_ATTRIBUTE_TYPE, of object: CK_OBJECT_HANDLE) throws -> Bytes? {
        try secret(type, of: object).map(Bytes.init(copying:))
    }

    func flag(_ type: CK_ATTRIBUTE_TYPE, of object: CK_OBJECT_HANDLE) throws -> Bool? {
        try bytes(type, of: object)?.first.map { $0 != 0 }
    }

    func number(_ type: CK_ATTRIBUTE_TYPE, of object: CK_OBJECT_HANDLE) throws -> CK_ULONG? {
        guard let bytes = try bytes(type, of: object), bytes.count == MemoryLayout<CK_ULONG>.size else { return nil }
        return bytes.withUnsafeBytes { $0.loadUnaligned(as: CK_ULONG.self) }
    }

    func destroy(_ object: CK_OBJECT_HANDLE) throws {
        try call("C_DestroyObject") { $0.pointee.C_DestroyObject?(handle, object) }
        ObjectDirectory.current?.noteDestruction(of: object)
    }

    /// Destroys an object that served one use of a key. No caller could act on a failure.
    func discard(_ object: CK_OBJECT_HANDLE) {
        try? destroy(object)
        module.renewal?.noteDestruction()
    }

    @discardableResult func create(_ template: Template) throws -> CK_OBJECT_HANDLE {
        var object = CK_OBJECT_HANDLE()
        try module.lock.whileChangingObjects {
            try template.withAttributes { attributes, count in
                try call("C_CreateObject") { $0.pointee.C_CreateObject?(handle, attributes, count, &object) }
            }
        }
        return object
    }

    func generateKey(_ type: CK_MECHANISM_TYPE, _ template: Template) throws -> CK_OBJECT_HANDLE {
        var mechanism = CK_MECHANISM(mechanism: type, pParameter: nil, ulParameterLen: 0)
        var key = CK_OBJECT_HANDLE()
        try module.lock.whileChangingObjects {
            try template.withAttributes { attributes, count in
                try call("C_GenerateKey") { $0.pointee.C_GenerateKey?(handle, &mechanism, attributes, count, &key) }
            }
        }
        return key
    }

    /// Gives the handle of the private half.
    func generateKeyPair(_ form: TokenKeyForm, publicHalf: Template, privateHalf: Template) throws -> CK_OBJECT_HANDLE {
        try module.lock.whileChangingObjects {
            try generateHalves(form, publicHalf: publicHalf, privateHalf: privateHalf).privateKey
        }
    }

    /// It takes no lock, and so by itself suits only a pair that is not kept on the token.
    func generateHalves(_ form: TokenKeyForm, publicHalf: Template, privateHalf: Template) throws -> (
        publicKey: CK_OBJECT_HANDLE, privateKey: CK_OBJECT_HANDLE
    ) {
        var mechanism = CK_MECHANISM(mechanism: form.generator, pParameter: nil, ulParameterLen: 0)
        var publicKey = CK_OBJECT_HANDLE()
        var privateKey = CK_OBJECT_HANDLE()
        try publicHalf.with(CKA_EC_PARAMS, form.curve).adding(form.size).withAttributes {
            publicAttributes, publicCount in
            try privateHalf.withAttributes { privateAttributes, privateCount in
                try call("C_GenerateKeyPair") {
                    $0.pointee.C_GenerateKeyPair?(
                        handle, &mechanism, publicAttributes, publicCount, privateAttributes, privateCount,
                        &publicKey, &privateKey)
                }
            }
        }
        return (publicKey, privateKey)
    }
}
