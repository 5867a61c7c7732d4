internal import CLinux
import Glibc

package enum Memory {
    /// Gives the system the freed pages that the C library would otherwise keep, between blocks that are still in use.
    package static func returnUnused() { keyhold_trim_memory() }

    /// Swift ends the process when an allocation fails, so a large one is tried here first.
    package static func require(_ count: Int, for subject: @autoclosure () -> String) throws {
        guard count > 1 << 20 else { return }
        // What comes afterwards, such as loading a token's module, needs some room too.
        let size = count + 32 << 20
        let trial = mmap(nil, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
        if trial != MAP_FAILED, munmap(trial, size) == 0 { return }
        throw KeychainError(
            .systemFailure, "there is not enough memory for \(subject()), which takes \(size >> 20) MiB more",
            nextStep: "raise the limit on memory (ulimit -v), or split the input"
        ).marked(.inputTooLarge)
    }
}
