internal import CLinux
import Glibc
import Synchronization

/// Work that must be done before the process ends, such as logging a card out.
package enum Termination {
    private struct State {
        var tasks: [@Sendable () -> Void] = []
        var mayCatchSignals: Bool = false
        var isPrepared: Bool = false
    }

    private static let state: Mutex<State> = Mutex(State())
    /// Held while the tasks run, so that an exit waits for the work that a signal has begun.
    private static let running: Mutex<Void> = Mutex(())
    /// The pipe on which a signal handler, which may do next to nothing itself, wakes the thread that does the work.
    private static let signalPipe: Atomic<Int32> = Atomic(-1)

    /// Has the tasks also run when a signal ends the process. Signals belong to the program, so no library calls this.
    package static func includeSignals() { state.withLock { $0.mayCatchSignals = true } }

    package static func add(_ task: @escaping @Sendable () -> Void) {
        state.withLock { state in
            state.tasks.append(task)
            // Exit handlers run in reverse, so a new one comes before those of whatever the task is about to use.
            atexit { Termination.runTasks() }
        }
        prepareForSignals()
    }

    /// From now on, a signal that ends the process first runs the tasks and removes the temporary directories.
    static func prepareForSignals() {
        state.withLock { state in
            guard state.mayCatchSignals, !state.isPrepared else { return }
            state.isPrepared = true
            catchSignals()
        }
    }

    /// Runs each task that has not run yet.
    package static func runTasks(then finish: () -> Void = {}) {
        running.withLock { _ in
            while let task = state.withLock({ $0.tasks.popLast() }) { task() }
            finish()
        }
    }

    private static func catchSignals() {
        var ends: [Int32] = [0, 0]
        guard keyhold_pipe(&ends) == 0 else { return }
        let reader = ends[0]
        signalPipe.store(ends[1], ordering: .releasing)
        // The thread inherits the blocked signals, and so never takes one that another thread is waiting for.
        guard Signals.heldOff({ startThread { waitForSignal(on: reader) } }) else { return }
        for number in [SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM] {
            let previous = signal(number) { number in
                var byte = UInt8(truncatingIfNeeded: number)
                _ = write(Termination.signalPipe.load(ordering: .acquiring), &byte, 1)
            }
            // A signal that is ignored or handled already does not end the process.
            if previous != nil { signal(number, previous) }
        }
    }

    private static func waitForSignal(on descriptor: Int32) {
        var byte: UInt8 = 0
        guard retryingInterruptions({ read(descriptor, &byte, 1) }) == 1 else { return }
        runTasks {
            TemporaryDirectory.removeAll {
                var none = sigset_t()
                sigemptyset(&none)
                signal(Int32(byte), SIG_DFL)
                pthread_sigmask(SIG_SETMASK, &none, nil)
                raise(Int32(byte))
            }
        }
    }
}
