internal import CLinux
import Glibc
import Keyhold

keyhold_forbid_core_dumps()
// Past a file size limit, a write should fail like one to a full disk, not kill the process in the middle of it.
signal(SIGXFSZ, SIG_IGN)
// If the parent ignored this, no child's end or status would ever be reported.
signal(SIGCHLD, SIG_DFL)
// With a standard stream closed, the next file opened would take its place and get our messages written into it.
for descriptor in STDIN_FILENO...STDERR_FILENO where fcntl(descriptor, F_GETFD) < 0 { _ = open("/dev/null", O_RDONLY) }
Termination.includeSignals()
exit(ExitStatus.ofCommandLine())
