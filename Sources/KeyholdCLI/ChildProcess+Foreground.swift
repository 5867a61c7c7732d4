import Glibc
import Keyhold

extension ChildProcess {
    /// Runs a program in this one's place: it gets our signals, and its status becomes ours.
    static func runInForeground(_ arguments: [String], environment: [String: String?], secrets: [String: Secret] = [:])
        throws
    {
        let status = try Signals.heldOff {
            try ChildProcess(arguments, environment: environment, secrets: secrets).waitRelayingSignals()
        }
        if status != 0 { throw ChildStatus(status: status) }
    }

    /// Waits for the end, and passes on the signals that are sent to this process meanwhile, which must be blocked.
    func waitRelayingSignals() -> Int32 {
        var signals = sigset_t()
        sigemptyset(&signals)
        for signal in [
            SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGALRM, SIGWINCH,
        ] {
            sigaddset(&signals, signal)
        }
        while true {
            var details = siginfo_t()
            let signal = sigwaitinfo(&signals, &details)
            if signal == SIGCHLD {
                // It may be about another child, which a shell left to this process.
                var end = siginfo_t()
                let status = waitid(P_PID, id_t(id), &end, WEXITED | WNOHANG | WNOWAIT)
                if status != 0 || end.si_signo == SIGCHLD { return wait() }
            } else if signal > 0 {
                // What the terminal sends has reached the child already, but its hang-up goes to a session's leader alone.
                if details.si_code != SI_KERNEL || ([SIGHUP, SIGCONT].contains(signal) && getsid(0) == getpid()) {
                    kill(id, signal)
                }
                if signal == SIGTSTP { raise(SIGSTOP) }
            }
        }
    }
}
