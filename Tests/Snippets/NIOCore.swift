// The shape of what the examples use from swift-nio, on which Keyhold does not depend.

public struct ByteBuffer: Sendable {
    public init(bytes: some Sequence<UInt8>) {}
    public var readableBytesView: some RandomAccessCollection<UInt8> { [UInt8]() }
}

public final class EventLoopFuture<Value> {}

public protocol EventLoop: Sendable {
    func makeFutureWithTask<Value: Sendable>(_ body: @escaping @Sendable () async throws -> Value)
        -> EventLoopFuture<Value>
    func makeFailedFuture<Value>(_ error: any Error) -> EventLoopFuture<Value>
}

public protocol Channel: Sendable {
    var eventLoop: any EventLoop { get }
}

public enum ChannelError: Error {
    case operationUnsupported
}
