// Preloaded into a program, this spoils its Nth change to the files under one directory.
//
//   DISK_FAULT_ROOT    the directory
//   DISK_FAULT_AT      N, from 1
//   DISK_FAULT         "kill"; "io", which fails that call; or "full", which fails all that need space from then on
//   DISK_FAULT_MARKER  a directory that is made when the fault strikes

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static atomic_long changes;

static bool fails_at_path(const char *path, bool needs_space) {
    const char *root = getenv("DISK_FAULT_ROOT"), *fault = getenv("DISK_FAULT");
    bool is_full = strcmp(fault, "full") == 0;
    if (strncmp(path, root, strlen(root)) != 0 || (is_full && !needs_space)) return false;
    long number = ++changes, at = atol(getenv("DISK_FAULT_AT"));
    if (number < at || (number > at && !is_full)) return false;
    mkdirat(AT_FDCWD, getenv("DISK_FAULT_MARKER"), 0700);
    if (strcmp(fault, "kill") == 0) raise(SIGKILL);
    errno = is_full ? ENOSPC : EIO;
    return true;
}

static bool fails(int file, bool needs_space) {
    char name[64], path[PATH_MAX] = {0};
    snprintf(name, sizeof name, "/proc/self/fd/%d", file);
    return readlink(name, path, sizeof path - 1) > 0 && fails_at_path(path, needs_space);
}

ssize_t write(int file, const void *bytes, size_t count) {
    return fails(file, true) ? -1 : REAL(write)(file, bytes, count);
}

ssize_t pwrite(int file, const void *bytes, size_t count, off_t offset) {
    return fails(file, true) ? -1 : REAL(pwrite)(file, bytes, count, offset);
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    return fails(file, true) ? -1 : REAL(pwrite64)(file, bytes, count, offset);
}

// SoftHSM writes through stdio, whose own calls of write cannot be replaced.
int fflush(FILE *stream) {
    if (!stream || __fpending(stream) == 0 || !fails(fileno(stream), true)) return REAL(fflush)(stream);
    __fpurge(stream);
    return EOF;
}

int fsync(int file) { return fails(file, false) ? -1 : REAL(fsync)(file); }

int fdatasync(int file) { return fails(file, false) ? -1 : REAL(fdatasync)(file); }

int rename(const char *from, const char *to) { return fails_at_path(to, true) ? -1 : REAL(rename)(from, to); }

int link(const char *from, const char *to) { return fails_at_path(to, true) ? -1 : REAL(link)(from, to); }

int mkdir(const char *path, mode_t mode) { return fails_at_path(path, true) ? -1 : REAL(mkdir)(path, mode); }

int unlink(const char *path) { return fails_at_path(path, false) ? -1 : REAL(unlink)(path); }

int remove(const char *path) { return fails_at_path(path, false) ? -1 : REAL(remove)(path); }
