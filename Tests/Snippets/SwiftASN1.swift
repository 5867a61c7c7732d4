// The shape of what the examples use from swift-asn1, on which Keyhold does not depend.

public enum DER {
    public struct Serializer {}
}

public struct ASN1BitString {
    public init(bytes: ArraySlice<UInt8>) {}
}

public protocol PEMSerializable {
    static var defaultPEMDiscriminator: String { get }
    func serialize(into coder: inout DER.Serializer) throws
}
