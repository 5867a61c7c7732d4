// Shows Thread Sanitizer the one part of Swift's Mutex that it cannot see. scripts/check/races preloads this.
//
// A contended Mutex changes hands inside the kernel, from the uninstrumented Swift runtime, so every such hand-over
// would be reported as a race. These wrappers record the ordering that the lock really gives, and hide nothing else.
#define _GNU_SOURCE
#include <dlfcn.h>

#define LOCK "$s15Synchronization12_MutexHandleV9_lockSlowyys6UInt32VF"
#define UNLOCK "$s15Synchronization12_MutexHandleV11_unlockSlowyyF"
#define SWIFT __attribute__((swiftcall))
#define SELF __attribute__((swift_context))

// Weak, because the programs that the tests start inherit this library, and have no sanitizer.
__attribute__((weak)) void __tsan_acquire(void *address);
__attribute__((weak)) void __tsan_release(void *address);

SWIFT void lockSlowly(unsigned thread, SELF void *mutex) __asm__(LOCK);
SWIFT void unlockSlowly(SELF void *mutex) __asm__(UNLOCK);

static __typeof__(lockSlowly) *runtimeLock;
static __typeof__(unlockSlowly) *runtimeUnlock;

__attribute__((constructor)) static void findRuntime(void) {
    runtimeLock = dlsym(RTLD_NEXT, LOCK);
    runtimeUnlock = dlsym(RTLD_NEXT, UNLOCK);
}

SWIFT void lockSlowly(unsigned thread, SELF void *mutex) {
    runtimeLock(thread, mutex);
    if (__tsan_acquire) __tsan_acquire(mutex);
}

SWIFT void unlockSlowly(SELF void *mutex) {
    if (__tsan_release) __tsan_release(mutex);
    runtimeUnlock(mutex);
}
