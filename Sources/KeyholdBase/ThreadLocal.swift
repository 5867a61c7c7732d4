import Glibc

/// A value that a blocking call carries with it, for all that it calls on the same thread.
///
/// A task-local value would do the same at several times the cost, and would leak into tasks that a callback starts.
/// It is inlined because every call passes it, and working out `Value` at run time costs more than the rest.
@usableFromInline package struct ThreadLocal<Value: AnyObject>: Sendable {
    @usableFromInline let key: pthread_key_t

    package init() {
        var key = pthread_key_t()
        let status = pthread_key_create(&key, nil)
        precondition(status == 0, "the process has no thread-local keys left")
        self.key = key
    }

    @inlinable package var value: Value? {
        pthread_getspecific(key).map { Unmanaged<Value>.fromOpaque($0).takeUnretainedValue() }
    }

    @inlinable @inline(__always) package func holding<Result>(_ value: Value?, _ body: () throws -> Result) rethrows
        -> Result
    {
        let outer = pthread_getspecific(key)
        pthread_setspecific(key, value.map { Unmanaged.passUnretained($0).toOpaque() })
        defer { withExtendedLifetime(value) { _ = pthread_setspecific(key, outer) } }
        return try body()
    }
}
