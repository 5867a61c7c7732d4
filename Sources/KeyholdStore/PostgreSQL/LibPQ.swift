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
        guard let library = SharedLibrary("libpq.so.5") else {
            throw KeychainError(
                .storeUnavailable,
                "cannot load PostgreSQL's client library: \(dlerror().map { String(cString: $0).printable } ?? "libpq.so.5")",
                nextStep: "install it (`apt-get install libpq5`)")
        }
        connect = try library.function("PQconnectdbParams")
        parseOptions = try library.function("PQconninfoParse")
        freeOptions = try library.function("PQconninfoFree")
        finish = try library.function("PQfinish")
        status = try library.function("PQstatus")
        transactionStatus = try library.function("PQtransactionStatus")
        errorMessage = try library.function("PQerrorMessage")
        socket = try library.function("PQsocket")
        setNonBlocking = try library.function("PQsetnonblocking")
        setNoticeProcessor = try library.function("PQsetNoticeProcessor")
        sendQuery = try library.function("PQsendQuery")
        sendPrepare = try library.function("PQsendPrepare")
        sendPrepared = try library.function("PQsendQueryPrepared")
        flush = try library.function("PQflush")
        consumeInput = try library.function("PQconsumeInput")
        isBusy = try library.function("PQisBusy")
        nextResult = try library.function("PQgetResult")
        resultStatus = try library.function("PQresultStatus")
        errorField = try library.function("PQresultErrorField")
        rowCount = try library.function("PQntuples")
        columnCount = try library.function("PQnfields")
        isNull = try library.function("PQgetisnull")
        length = try library.function("PQgetlength")
        value = try library.function("PQgetvalue")
        clear = try library.function("PQclear")
    }
}
