import Glibc

/// Changes to the calling thread's signal mask that last for one closure.
package enum Signals {
    /// Delays every signal that can be delayed, so that Ctrl-C cannot cut `body` short.
    package static func heldOff<Result>(_ body: () throws -> Result) rethrows -> Result {
        var all = sigset_t()
        var previous = sigset_t()
        sigfillset(&all)
        pthread_sigmask(SIG_BLOCK, &all, &previous)
        defer { pthread_sigmask(SIG_SETMASK, &previous, nil) }
        return try body()
    }

    /// Keeps a write to a dead socket from killing the process, without changing how the program handles SIGPIPE.
    package static func discardingBrokenPipe<Result>(_ body: () -> Result) -> Result {
        var brokenPipe = sigset_t()
        var previous = sigset_t()
        sigemptyset(&brokenPipe)
        sigaddset(&brokenPipe, SIGPIPE)
        pthread_sigmask(SIG_BLOCK, &brokenPipe, &previous)
        defer {
            var immediately = timespec()
            sigtimedwait(&brokenPipe, nil, &immediately)
            pthread_sigmask(SIG_SETMASK, &previous, nil)
        }
        return body()
    }
}
