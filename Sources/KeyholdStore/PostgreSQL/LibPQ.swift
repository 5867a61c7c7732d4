import Glibc
import KeyholdBase

/// PostgreSQL's client library, loaded at first use so that those who stay on SQLite need not have it or wait for it.
final class LibPQ: Sendable {
    typealias Texts = UnsafePointer<UnsafePointer<CChar>?>?
    typealias NoticeProcessor = @convention(c) (UnsafeMutableRawPointer?, UnsafePointer<CChar>?) -> Void

    private static let loaded: Result<LibPQ, any Error> = Result { try LibPQ() }

    static var shared: LibPQ {
        get throws { try loaded.get() }
    }

    let connect: @Sendable @convention(c) (Texts, Texts, Int32) -> OpaquePointer?
    let parseOptions:
        @Sendable @convention(c) (UnsafePointer<CChar>?, UnsafeMutableRawPointer?) -> UnsafeMutableRawPointer?
    let freeOptions: @Sendable @convention(c) (UnsafeMutableRawPointer?) -> Void
    let finish: @Sendable @convention(c) (OpaquePointer?) -> Void
    let status: @Sendable @convention(c) (OpaquePointer?) -> Int32
    let transactionStatus: @Sendable @convention(c) (OpaquePointer?) -> Int32
    let errorMessage: @Sendable @convention(c) (OpaquePointer?) -> UnsafePointer<CChar>?
    let socket: @Sendable @convention(c) (OpaquePointer?) -> Int32
    let setNonBlocking: @Sendable @convention(c) (OpaquePointer?, Int32) -> Int32
    let setNoticeProcessor:
        @Sendable @convention(c) (OpaquePointer?, NoticeProcessor, UnsafeMutableRawPointer?) -> UnsafeRawPointer?
    let sendQuery: @Sendable @convention(c) (OpaquePointer?, UnsafePointer<CChar>?) -> Int32
    let sendPrepare:
        @Sendable @convention(c) (
            OpaquePointer?, UnsafePointer<CChar>?, UnsafePointer<CChar>?, Int32, UnsafePointer<UInt32>?
        ) -> Int32
    let sendPrepared:
        @Sendable @convention(c) (
            OpaquePointer?, UnsafePointer<CChar>?, Int32, Texts, UnsafePointer<Int32>?, UnsafePointer<Int32>?, Int32
        ) -> Int32
    let flush: @Sendable @convention(c) (OpaquePointer?) -> Int32
    let consumeInput: @Sendable @convention(c) (OpaquePointer?) -> Int32
    let isBusy: @Sendable @convention(c) (OpaquePointer?) -> Int32
    let nextResult: @Sendable @convention(c) (OpaquePointer?) -> OpaquePointer?
    let resultStatus: @Sendable @convention(c) (OpaquePointer?) -> Int32
    let errorField: @Sendable @convention(c) (OpaquePointer?, Int32) -> UnsafePointer<CChar>?
    let rowCount: @Sendable @convention(c) (OpaquePointer?) -> Int32
    let columnCount: @Sendable @convention(c) (OpaquePointer?) -> Int32
    let isNull: @Sendable @convention(c) (OpaquePointer?, Int32, Int32) -> Int32
    let length: @Sendable @convention(c) (OpaquePointer?, Int32, Int32) -> Int32
    let value: @Sendable @convention(c) (OpaquePointer?, Int32, Int32) -> UnsafeRawPointer?
    let clear: @Sendable @convention(c) (OpaquePointer?) -> Void

    private init() throws {
        func missing() -> KeychainError {
            KeychainError(
                .storeUnavailable,
                "cannot load PostgreSQL's client library: \(dlerror().map { String(cString: $0).printable } ?? "libpq.so.5")",
                nextStep: "install it (`apt-get install libpq5`)")
        }
        guard let library = dlopen("libpq.so.5", RTLD_NOW | RTLD_LOCAL) else { throw missing() }
        func function<Function>(_ name: String) throws -> Function {
            guard let address = dlsym(library, name) else { throw missing() }
            return unsafeBitCast(address, to: Function.self)
        }
        connect = try function("PQconnectdbParams")
        parseOptions = try function("PQconninfoParse")
        freeOptions = try function("PQconninfoFree")
        finish = try function("PQfinish")
        status = try function("PQstatus")
        transactionStatus = try function("PQtransactionStatus")
        errorMessage = try function("PQerrorMessage")
        socket = try function("PQsocket")
        setNonBlocking = try function("PQsetnonblocking")
        setNoticeProcessor = try function("PQsetNoticeProcessor")
        sendQuery = try function("PQsendQuery")
        sendPrepare = try function("PQsendPrepare")
        sendPrepared = try function("PQsendQueryPrepared")
        flush = try function("PQflush")
        consumeInput = try function("PQconsumeInput")
        isBusy = try function("PQisBusy")
        nextResult = try function("PQgetResult")
        resultStatus = try function("PQresultStatus")
        errorField = try function("PQresultErrorField")
        rowCount = try function("PQntuples")
        columnCount = try function("PQnfields")
        isNull = try function("PQgetisnull")
        length = try function("PQgetlength")
        value = try function("PQgetvalue")
        clear = try function("PQclear")
    }
}
