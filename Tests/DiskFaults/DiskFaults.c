// Preloaded into a program, this spoils its Nth change to the files under one directory, and records what it syncs.
//
//   DISK_FAULT_ROOT     the directory
//   DISK_FAULT_AT       N, from 1. Without it, nothing is spoiled
//   DISK_FAULT          "io", which fails that call; "full", which fails all that need space from then on; "kill"; or
//                       "signal", which sends SIGINT, SIGTERM or SIGHUP
//   DISK_FAULT_MARKER   a directory that is made when the fault strikes
//   DISK_FAULT_RECORD   a directory, on the same file system, for what has been synced. PowerCut.swift reads it
//   DISK_FAULT_IGNORED  syncs of paths that start with this are not recorded, as if the program had left them out

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

typedef struct {
    char text[PATH_MAX];
} Path;

__attribute__((format(printf, 1, 2))) static Path format(const char *pattern, ...) {
    Path path;
    va_list values;
    va_start(values, pattern);
    vsnprintf(path.text, sizeof path.text, pattern, values);
    va_end(values);
    return path;
}

static Path path_of(int file) {
    Path path = {0};
    if (readlink(format("/proc/self/fd/%d", file).text, path.text, sizeof path.text - 1) < 0) path.text[0] = 0;
    return path;
}

static bool is_under(const char *variable, const char *path) {
    const char *start = getenv(variable);
    return start && strncmp(path, start, strlen(start)) == 0;
}

// MARK: Faults

static atomic_long changes;

static bool fails_at_path(const char *path, bool needs_space) {
    const char *fault = getenv("DISK_FAULT"), *position = getenv("DISK_FAULT_AT");
    Path directory;
    if (!position) return false;
    if (!is_under("DISK_FAULT_ROOT", path[0] == '/' ? path : getcwd(directory.text, PATH_MAX))) return false;
    bool is_full = strcmp(fault, "full") == 0;
    if (is_full && !needs_space) return false;
    long number = ++changes, at = atol(position);
    if (number < at || (number > at && !is_full)) return false;
    mkdirat(AT_FDCWD, getenv("DISK_FAULT_MARKER"), 0700);
    if (strcmp(fault, "kill") == 0) raise(SIGKILL);
    if (strcmp(fault, "signal") == 0) {
        kill(getpid(), (int[]){SIGINT, SIGTERM, SIGHUP}[at % 3]);
        // Gives a thread that deals with the signal the time to end the program here.
        usleep(5000);
        return false;
    }
    errno = is_full ? ENOSPC : EIO;
    return true;
}

static bool fails(int file, bool needs_space) {
    Path path = path_of(file);
    return path.text[0] == '/' && fails_at_path(path.text, needs_space);
}

// MARK: The record
//
// It is taken from the files themselves at each sync, so it does not matter by which calls they were written. ID holds
// a file's contents, or a directory's entries, each "ID MODE NAME" and a zero byte. ID.truncated is as long as the
// shortest that the file has been since.

static Path identify(int directory, const char *name, mode_t *mode) {
    struct statx status;
    if (statx(directory, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status)) abort();
    *mode = status.stx_mode;
    if (S_ISDIR(*mode)) {
        struct stat root;
        if (stat(getenv("DISK_FAULT_ROOT"), &root) == 0 && root.st_ino == status.stx_ino) return format("root");
        return format("%llu-%lld-%u", status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
    }
    // A second link keeps the number from passing to another file.
    Path source = format(*name ? "/proc/self/fd/%d/%s" : "/proc/self/fd/%d%s", directory, name);
    Path pin = format("%s/%llu.pin", getenv("DISK_FAULT_RECORD"), status.stx_ino);
    // A file that has had a name and lost it cannot be given another, so one that has none yet is left alone.
    if (S_ISREG(*mode) && status.stx_nlink) REAL(linkat)(AT_FDCWD, source.text, AT_FDCWD, pin.text, AT_SYMLINK_FOLLOW);
    return format("%llu", status.stx_ino);
}

static bool is_recorded(int file) { return getenv("DISK_FAULT_RECORD") && is_under("DISK_FAULT_ROOT", path_of(file).text); }

static int record_sync(int file) {
    if (is_under("DISK_FAULT_IGNORED", path_of(file).text)) return 0;
    mode_t mode;
    Path record = format("%s/%s", getenv("DISK_FAULT_RECORD"), identify(file, "", &mode).text);
    int target = REAL(open)(record.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    // This is never closed for a file, since that would drop the program's locks on it.
    int source = REAL(open)(format("/proc/self/fd/%d", file).text, O_RDONLY | O_CLOEXEC);
    if (target < 0 || source < 0) abort();
    if (S_ISDIR(mode)) {
        DIR *directory = fdopendir(source);
        for (struct dirent *entry; (entry = readdir(directory));) {
            if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
            Path id = identify(source, entry->d_name, &mode);
            if (S_ISDIR(mode) || S_ISREG(mode)) dprintf(target, "%s %u %s%c", id.text, mode, entry->d_name, 0);
        }
        closedir(directory);
    } else {
        char buffer[1 << 14];
        for (ssize_t count; (count = read(source, buffer, sizeof buffer)) > 0;) {
            if (REAL(write)(target, buffer, count) != count) abort();
        }
        REAL(unlink)(format("%s.truncated", record.text).text);
    }
    return close(target);
}

static void record_truncation(int file, off_t length) {
    if (!is_recorded(file)) return;
    mode_t mode;
    struct stat earlier;
    Path record = format("%s/%s.truncated", getenv("DISK_FAULT_RECORD"), identify(file, "", &mode).text);
    if (stat(record.text, &earlier) == 0 && earlier.st_size < length) return;
    int target = REAL(open)(record.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (target < 0 || REAL(ftruncate)(target, length) != 0) abort();
    close(target);
}

// MARK: The calls

static int open_file(const char *path, int flags, va_list rest) {
    bool is_unnamed = (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = flags & O_CREAT || is_unnamed ? va_arg(rest, mode_t) : 0;
    if ((is_unnamed || (flags & O_CREAT && access(path, F_OK) != 0)) && fails_at_path(path, true)) return -1;
    int file = REAL(open)(path, flags, mode);
    if (file >= 0 && flags & O_TRUNC) record_truncation(file, 0);
    return file;
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int file = open_file(path, flags, rest);
    va_end(rest);
    return file;
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));

ssize_t write(int file, const void *bytes, size_t count) {
    return fails(file, true) ? -1 : REAL(write)(file, bytes, count);
}

ssize_t pwrite(int file, const void *bytes, size_t count, off_t offset) {
    return fails(file, true) ? -1 : REAL(pwrite)(file, bytes, count, offset);
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) { return pwrite(file, bytes, count, offset); }

// SoftHSM writes through stdio, whose own calls of write cannot be replaced.
int fflush(FILE *stream) {
    if (!stream || __fpending(stream) == 0 || !fails(fileno(stream), true)) return REAL(fflush)(stream);
    __fpurge(stream);
    return EOF;
}

int fclose(FILE *stream) {
    int flushed = __fpending(stream) > 0 ? fflush(stream) : 0;
    int closed = REAL(fclose)(stream);
    return flushed == 0 ? closed : EOF;
}

int ftruncate(int file, off_t length) {
    if (fails(file, false)) return -1;
    record_truncation(file, length);
    return REAL(ftruncate)(file, length);
}

int ftruncate64(int file, off64_t length) { return ftruncate(file, length); }

int fsync(int file) { return fails(file, false) ? -1 : is_recorded(file) ? record_sync(file) : REAL(fsync)(file); }

int fdatasync(int file) { return fsync(file); }

int rename(const char *from, const char *to) { return fails_at_path(to, true) ? -1 : REAL(rename)(from, to); }

int link(const char *from, const char *to) { return fails_at_path(to, true) ? -1 : REAL(link)(from, to); }

int linkat(int from_directory, const char *from, int to_directory, const char *to, int flags) {
    return fails_at_path(to, true) ? -1 : REAL(linkat)(from_directory, from, to_directory, to, flags);
}

int mkdir(const char *path, mode_t mode) { return fails_at_path(path, true) ? -1 : REAL(mkdir)(path, mode); }

int unlink(const char *path) { return fails_at_path(path, false) ? -1 : REAL(unlink)(path); }

int remove(const char *path) { return fails_at_path(path, false) ? -1 : REAL(remove)(path); }

int rmdir(const char *path) { return fails_at_path(path, false) ? -1 : REAL(rmdir)(path); }
