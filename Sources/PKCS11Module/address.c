#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "module.h"

typedef char Path[PATH_MAX];

/// Each is empty where it does not apply.
static Path named_socket, home, personal_socket;
static bool trusts_home;

static const char *setting(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

/// The result is empty if it would not fit.
static void join(Path path, const char *head, const char *tail) {
    if (snprintf(path, PATH_MAX, "%s%s", head, tail) >= PATH_MAX) path[0] = 0;
}

/// A server may change its directory before it first signs.
static void make_absolute(Path path, const char *given) {
    Path directory = "";
    if (given[0] != '/' && getcwd(directory, PATH_MAX - 1)) strcat(directory, "/");
    join(path, directory, given);
}

static bool is_usual_home(void) {
    struct passwd entry, *found = NULL;
    char strings[4096];
    if (getpwuid_r(geteuid(), &entry, strings, sizeof strings, &found) != 0 || !found) return false;
    Path usual;
    join(usual, entry.pw_dir, "/.local/share/keyhold");
    struct stat left, right;
    return stat(usual, &left) == 0 && stat(home, &right) == 0 && left.st_dev == right.st_dev &&
           left.st_ino == right.st_ino;
}

void address_configure(void) {
    named_socket[0] = home[0] = personal_socket[0] = 0;
    const char *named = setting("KEYHOLD_DAEMON"), *own = setting("KEYHOLD_HOME"), *data = setting("XDG_DATA_HOME"),
               *user = setting("HOME"), *runtime = setting("XDG_RUNTIME_DIR"), *trust = setting("KEYHOLD_TRUST_HOME");
    trusts_home = trust && strcmp(trust, "1") == 0;
    if (named) {
        if (strcmp(named, "none") != 0) make_absolute(named_socket, named);
        return;
    }
    if (own) {
        make_absolute(home, own);
    } else if (data && data[0] == '/') {
        join(home, data, "/keyhold");
    } else if (user) {
        join(home, user, "/.local/share/keyhold");
    }
    // Only this home's socket can be systemd's. Any other has a daemon behind it, which `daemon.lock` leads to.
    if (!is_usual_home()) return;
    struct stat status;
    if (runtime && runtime[0] == '/' && stat(runtime, &status) == 0 && status.st_uid == geteuid()) {
        join(personal_socket, runtime, "/keyhold/default.sock");
    } else {
        snprintf(personal_socket, PATH_MAX, "/tmp/keyhold-%u/default.sock", geteuid());
    }
}

static bool is_written_only_by(uid_t user, const char *directory) {
    struct stat status;
    return stat(directory, &status) == 0 && status.st_uid == user && (status.st_mode & 022) == 0;
}

static bool read_claim(Path socket) {
    if (!home[0] || !(trusts_home || is_written_only_by(geteuid(), home) || is_written_only_by(0, home))) return false;
    Path path;
    join(path, home, "/daemon.lock");
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return false;
    bool is_held = flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    ssize_t size = is_held ? read(file, socket, PATH_MAX - 1) : 0;
    close(file);
    if (size > 0) socket[size] = 0;
    return size > 0;
}

bool address_find(Address *address) {
    Path claimed;
    const char *path = named_socket[0] ? named_socket : read_claim(claimed) ? claimed : personal_socket;
    *address = (Address){.socket.sun_family = AF_UNIX, .is_personal = path == personal_socket};
    if (!path[0] || strlen(path) >= sizeof address->socket.sun_path) return false;
    strcpy(address->socket.sun_path, path);
    return true;
}

bool address_trusts(const Address *address, int socket) {
    struct ucred listener;
    socklen_t size = sizeof listener;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &listener, &size) != 0) return false;
    if (listener.uid == geteuid()) return true;
    if (address->is_personal) return false;
    if (listener.uid == 0) return true;
    Path directory;
    char *name = realpath(address->socket.sun_path, directory) ? strrchr(directory, '/') : NULL;
    if (name) name[1] = 0;
    return name && is_written_only_by(listener.uid, directory);
}
