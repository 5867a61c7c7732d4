import Glibc
import Keyhold

/// The functions of sd-bus, with the types that `systemd/sd-bus.h` declares. None is variadic, so Swift can call them.
struct LibSystemd: Sendable {
    typealias Handle = OpaquePointer?
    typealias Text = UnsafePointer<CChar>?
    typealias Out<Value> = UnsafeMutablePointer<Value>?

    let newBus: @convention(c) (Out<Handle>) -> Int32
    let setAddress: @convention(c) (Handle, Text) -> Int32
    let setBusClient: @convention(c) (Handle, Int32) -> Int32
    let start, descriptor, flush: @convention(c) (Handle) -> Int32
    let releaseBus, releaseMessage: @convention(c) (Handle) -> Handle
    let process: @convention(c) (Handle, Out<Handle>) -> Int32
    let send: @convention(c) (Handle, Handle, Out<UInt64>) -> Int32
    let call: @convention(c) (Handle, Handle, UInt64, UnsafeMutableRawPointer?, Out<Handle>) -> Int32
    let freeError: @convention(c) (UnsafeMutableRawPointer?) -> Void

    let newCall: @convention(c) (Handle, Out<Handle>, Text, Text, Text, Text) -> Int32
    let newSignal: @convention(c) (Handle, Out<Handle>, Text, Text, Text) -> Int32
    let newReturn: @convention(c) (Handle, Out<Handle>) -> Int32
    let newError: @convention(c) (Handle, Out<Handle>, UnsafeRawPointer?) -> Int32
    let setDestination: @convention(c) (Handle, Text) -> Int32
    /// Has a message wiped when it is freed. It came with systemd 245.
    let markSensitive: (@convention(c) (Handle) -> Int32)?

    let sender, path, interface, member: @convention(c) (Handle) -> Text
    let isCall: @convention(c) (Handle, Text, Text) -> Int32
    let expectsReply, closeContainer, exitContainer: @convention(c) (Handle) -> Int32
    let appendBasic: @convention(c) (Handle, CChar, UnsafeRawPointer?) -> Int32
    let appendArray: @convention(c) (Handle, CChar, UnsafeRawPointer?, Int) -> Int32
    let openContainer, enterContainer: @convention(c) (Handle, CChar, Text) -> Int32
    let peekType: @convention(c) (Handle, Out<CChar>, Out<Text>) -> Int32
    let readBasic: @convention(c) (Handle, CChar, UnsafeMutableRawPointer?) -> Int32
    let readArray: @convention(c) (Handle, CChar, Out<UnsafeRawPointer?>, Out<Int>) -> Int32

    init() throws {
        guard let library = SharedLibrary("libsystemd.so.0") ?? SharedLibrary("libelogind.so.0") else {
            throw KeychainError(
                .unsupported, "the Secret Service needs libsystemd.so.0, which is not installed",
                nextStep: "install libsystemd0 or libelogind0; systemd itself need not run")
        }
        func bus<Function>(_ name: String) throws -> Function { try library.function("sd_bus_\(name)") }
        func message<Function>(_ name: String) throws -> Function { try bus("message_\(name)") }
        newBus = try bus("new")
        setAddress = try bus("set_address")
        setBusClient = try bus("set_bus_client")
        start = try bus("start")
        descriptor = try bus("get_fd")
        flush = try bus("flush")
        releaseBus = try bus("flush_close_unref")
        releaseMessage = try message("unref")
        process = try bus("process")
        send = try bus("send")
        call = try bus("call")
        freeError = try bus("error_free")
        newCall = try message("new_method_call")
        newSignal = try message("new_signal")
        newReturn = try message("new_method_return")
        newError = try message("new_method_error")
        setDestination = try message("set_destination")
        markSensitive = try? message("sensitive") as @convention(c) (Handle) -> Int32
        sender = try message("get_sender")
        path = try message("get_path")
        interface = try message("get_interface")
        member = try message("get_member")
        isCall = try message("is_method_call")
        expectsReply = try message("get_expect_reply")
        closeContainer = try message("close_container")
        exitContainer = try message("exit_container")
        appendBasic = try message("append_basic")
        appendArray = try message("append_array")
        openContainer = try message("open_container")
        enterContainer = try message("enter_container")
        peekType = try message("peek_type")
        readBasic = try message("read_basic")
        readArray = try message("read_array")
    }

    /// sd-bus returns an error's number, negated.
    @discardableResult static func check(_ status: Int32, _ action: String) throws -> Int32 {
        guard status < 0 else { return status }
        throw KeychainError.system(action, errno: -status)
            .recoded(as: .daemonUnavailable, nextStep: "check that the bus of DBUS_SESSION_BUS_ADDRESS runs")
    }
}
