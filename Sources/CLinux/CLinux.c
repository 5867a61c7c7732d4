#define _GNU_SOURCE

#include "CLinux.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <unistd.h>

int keyhold_memory_file(const char *name) { return memfd_create(name, MFD_CLOEXEC); }

int keyhold_unnamed_file(const char *directory, uint32_t mode) {
    return open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
}

int keyhold_start_sync(int descriptor) { return sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE); }

int keyhold_lock_byte(int descriptor, int64_t offset) {
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
    return fcntl(descriptor, F_OFD_SETLK, &range);
}

int keyhold_pipe(int *descriptors) { return pipe2(descriptors, O_CLOEXEC); }

int keyhold_accept(int listener) { return accept4(listener, 0, 0, SOCK_CLOEXEC | SOCK_NONBLOCK); }

int keyhold_pseudo_terminal_number(int descriptor) {
    const unsigned pseudo_terminals = 136;
    unsigned device;
    return ioctl(descriptor, TIOCGDEV, &device) == 0 && major(device) == pseudo_terminals ? (int)minor(device) : -1;
}

static char **arguments;

// Swift looks for the arguments beside the environment table, and finds none once a preloaded library has set a
// variable. The C library hands them to each constructor.
__attribute__((constructor)) static void keep_arguments(int count, char **values) {
    (void)count;
    arguments = values;
}

char **keyhold_arguments(void) { return arguments; }

char **keyhold_environment(void) { return __atomic_load_n(&environ, __ATOMIC_ACQUIRE); }

void keyhold_replace_environment(char **table) { __atomic_store_n(&environ, table, __ATOMIC_RELEASE); }

// Unlike a zero RLIMIT_CORE, this also stops dumps that the kernel pipes to a collector.
void keyhold_forbid_core_dumps(void) { prctl(PR_SET_DUMPABLE, 0, 0, 0, 0); }

void keyhold_trim_memory(void) { malloc_trim(0); }

int keyhold_avoid_this_core(void *attributes) {
    cpu_set_t cores;
    int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof cores, &cores) != 0) return -1;
    CPU_CLR(here, &cores);
    return CPU_COUNT(&cores) == 0 ? -1 : pthread_attr_setaffinity_np(attributes, sizeof cores, &cores);
}
