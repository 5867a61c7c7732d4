internal import CLinux
import Glibc

private final class ThreadBody {
    let run: @Sendable () -> Void
    init(_ run: @escaping @Sendable () -> Void) { self.run = run }
}

/// Runs `body` on a new thread that nobody waits for. Returns false if there is none to be had.
///
/// Some kernels keep a new thread on its parent's core for its first milliseconds. `onAnotherCore` is for work that is
/// over by then, and is of use only beside the caller's. Then a process with one core gets no thread.
package func startThread(onAnotherCore: Bool = false, _ body: @escaping @Sendable () -> Void) -> Bool {
    var attributes = pthread_attr_t()
    pthread_attr_init(&attributes)
    defer { pthread_attr_destroy(&attributes) }
    guard !onAnotherCore || keyhold_avoid_this_core(&attributes) == 0 else { return false }
    let argument = Unmanaged.passRetained(ThreadBody(body))
    var thread = pthread_t()
    let status = pthread_create(
        &thread, &attributes,
        { argument in
            if let argument { Unmanaged<ThreadBody>.fromOpaque(argument).takeRetainedValue().run() }
            return nil
        }, argument.toOpaque())
    guard status == 0 else {
        argument.release()
        return false
    }
    pthread_detach(thread)
    return true
}
