import Glibc
import KeyholdBase

/// PostgreSQL's client library, loaded at first use so that those who stay on SQLite need not have it or wait for it.
final class LibPQ: Sendable {
    typealias Texts = UnsafePointer<UnsafePointer<CChar>?>?
    typealias NoticeProcessor = @convention(c) (UnsafeMutableRawPointer?, UnsafePointer<CChar>?) -> Void

    /// libpq's `PQconninfoOption`.
    private struct Option {
        let keyword: UnsafePointer<CChar>?
        let variable: UnsafePointer<CChar>?
        let builtIn: UnsafePointer<CChar>?
        let value: UnsafePointer<CChar>?
        let label: UnsafePointer<CChar>?
        let display: UnsafePointer<CChar>?
        let displaySize: Int32
    }

    private static let loaded: Result<LibPQ, any Error> = Result { try LibPQ() }

    static var shared: LibPQ {
        get throws { try loaded.get() }
    }

    private let connectWithParameters: @Sendable @convention(c) (Texts, Texts, Int32) -> OpaquePointer?
    let options: @Sendable @convention(c) (OpaquePointer?) -> UnsafeMutableRawPointer?
    let serverProcess: @Sendable @convention(c) (OpaquePointer?) -> Int32
    let parseOptions:
        @Sendable @convention(c) (UnsafePointer<CChar>?, UnsafeMutableRawPointer?) -> UnsafeMutableRawPointer?
    private let freeOptions: @Sendable @convention(c) (UnsafeMutableRawPointer?) -> Void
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
    let sendUnprepared:
        @Sendable @convention(c) (
            OpaquePointer?, UnsafePointer<CChar>?, Int32, UnsafePointer<UInt32>?, Texts, UnsafePointer<Int32>?,
            UnsafePointer<Int32>?, Int32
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
        connectWithParameters = try library.function("PQconnectdbParams")
        options = try library.function("PQconninfo")
        serverProcess = try library.function("PQbackendPID")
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
        sendUnprepared = try library.function("PQsendQueryParams")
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

    /// Later parameters override earlier ones, and `dbname` may be a URL.
    func connect(_ parameters: [(keyword: String, value: String)]) -> OpaquePointer? {
        let keywords = parameters.map { UnsafePointer(strdup($0.keyword)) } + [nil]
        let values = parameters.map { UnsafePointer(strdup($0.value)) } + [nil]
        defer { for text in keywords + values { free(UnsafeMutablePointer(mutating: text)) } }
        return connectWithParameters(keywords, values, 1)
    }

    /// The options in one of libpq's lists that have a value, which is `nil` if it is a secret. It frees the list.
    func values(in list: UnsafeMutableRawPointer?) -> [String: String?] {
        defer { freeOptions(list) }
        var values: [String: String?] = [:]
        var cursor = list?.assumingMemoryBound(to: Option.self)
        while let option = cursor?.pointee, let keyword = option.keyword {
            // libpq marks the options that it would hide with a star.
            let isSecret = option.display?.pointee == CChar(UInt8(ascii: "*"))
            if let value = option.value {
                values.updateValue(isSecret ? nil : String(cString: value), forKey: String(cString: keyword))
            }
            cursor = cursor?.successor()
        }
        return values
    }
}
