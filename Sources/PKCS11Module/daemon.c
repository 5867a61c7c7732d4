#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "module.h"

enum {
    PROTOCOL_VERSION = 1,
    ANSWER_LIMIT = 256 << 20,
    HELLO_SECONDS = 10,
    // An answer may wait for a person, who has two minutes at each prompt.
    ANSWER_SECONDS = 600,
    RESTART_MILLISECONDS = 5000,
    // A request that itself ends the daemon must not be sent for ever.
    MOST_TRIES = 3,
};

/// The daemon is not there, or has hung up. No request of this module changes anything, so each can be sent again.
#define LOST (CKR_VENDOR_DEFINED + 1)

typedef struct Connection {
    struct Connection *next;
    int socket;
    /// The daemon goes by the user who connected, whom a server may since have ceased to be.
    uid_t user;
    uint64_t size_limit;
    bool is_idle;
} Connection;

static Connection *connections;
static atomic_bool has_answered;
/// When the daemon was first missed, or zero. Calls share the wait, so that a server is held up only once.
static _Atomic int64_t missed_at;

static int64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/// Needs the lock.
static void discard(Connection *connection) {
    Connection **link = &connections;
    while (*link != connection) link = &(*link)->next;
    *link = connection->next;
    close(connection->socket);
    free(connection);
}

void daemon_disconnect(void) {
    for (Connection *connection = connections, *next; connection; connection = next) {
        next = connection->next;
        if (connection->is_idle) discard(connection);
    }
    has_answered = false;
    missed_at = 0;
}

void daemon_disown_connections(void) {
    while (connections) discard(connections);
}

static void release(Connection *connection, bool is_reusable) {
    lock();
    connection->is_idle = true;
    if (!is_reusable || !has_answered) discard(connection);
    unlock();
}

static Connection *take_idle(void) {
    uid_t user = geteuid();
    Connection *taken = NULL;
    lock();
    for (Connection *connection = connections, *next; connection && !taken; connection = next) {
        next = connection->next;
        if (!connection->is_idle) continue;
        if (connection->user == user) {
            connection->is_idle = false;
            taken = connection;
        } else {
            discard(connection);
        }
    }
    unlock();
    return taken;
}

static CK_RV broken(void) {
    if (errno != EAGAIN) return LOST;
    return fail(CKR_DEVICE_ERROR, "the daemon does not answer", "restart it");
}

static CK_RV send_frame(int socket, Buffer *frame) {
    wire_finish(frame);
    if (frame->has_failed) return CKR_HOST_MEMORY;
    for (size_t sent = 0; sent < frame->size;) {
        ssize_t size = send(socket, frame->bytes + sent, frame->size - sent, MSG_NOSIGNAL);
        if (size < 0 && errno != EINTR) return broken();
        if (size > 0) sent += (size_t)size;
    }
    return CKR_OK;
}

/// Reads until the frame at `offset` is whole, and moves `offset` past it. Memory is taken only for what has come.
static CK_RV receive_frame(int socket, Buffer *frames, size_t *offset, Span *parts) {
    while (true) {
        if (frames->size > ANSWER_LIMIT) return fail_as_malformed();
        if (frames->size == frames->capacity && !buffer_reserve(frames, 768)) return CKR_HOST_MEMORY;
        Span rest = {frames->bytes + *offset, frames->size - *offset};
        if (wire_take_frame(&rest, parts)) {
            *offset = frames->size - rest.size;
            return wire_is_sound(*parts) ? CKR_OK : fail_as_malformed();
        }
        ssize_t size = recv(socket, frames->bytes + frames->size, frames->capacity - frames->size, 0);
        if (size == 0) return LOST;
        if (size < 0 && errno != EINTR) return broken();
        if (size > 0) frames->size += (size_t)size;
    }
}

static CK_RV exchange(int socket, Buffer *request, Answer *answer, bool *is_reusable) {
    *is_reusable = false;
    buffer_free(&answer->frames);
    CK_RV status = send_frame(socket, request);
    for (size_t offset = 0; status == CKR_OK;) {
        status = receive_frame(socket, &answer->frames, &offset, &answer->end);
        if (status != CKR_OK) break;
        Span kind = wire_get(answer->end, PART_KIND);
        if (span_is(kind, "done") || span_is(kind, "failure")) {
            *is_reusable = offset == answer->frames.size;
            return span_is(kind, "done") ? CKR_OK : fail_as_daemon_says(answer->end);
        } else if (span_is(kind, "goodbye")) {
            status = LOST;
        } else if (span_is(kind, "ask")) {
            // The daemon then asks through its own pinentry, so no PIN comes into the host.
            Buffer pass = wire_begin("pass");
            status = send_frame(socket, &pass);
            buffer_free(&pass);
        } else if (!span_is(kind, "item")) {
            status = fail_as_malformed();
        }
    }
    return status;
}

static void set_patience(int socket, int seconds) {
    struct timeval patience = {.tv_sec = seconds};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

static CK_RV greet(Connection *connection, const Address *address) {
    set_patience(connection->socket, HELLO_SECONDS);
    while (connect(connection->socket, (const struct sockaddr *)&address->socket, sizeof address->socket) != 0) {
        if (errno == EACCES) {
            return fail(CKR_DEVICE_ERROR, "this user may not open the daemon's socket", "check its directory's mode");
        }
        if (errno != EINTR) return broken();
    }
    if (!address_trusts(address, connection->socket)) {
        return fail(
            CKR_DEVICE_ERROR, "another user listens at the daemon's socket, where anybody could",
            "have the daemon listen in a directory that it owns and nobody else can write");
    }
    Buffer hello = wire_begin("hello");
    wire_put_number(&hello, PART_VERSION, PROTOCOL_VERSION);
    Answer answer = {0};
    bool is_reusable;
    CK_RV status = exchange(connection->socket, &hello, &answer, &is_reusable);
    if (status == CKR_OK && wire_get_number(answer.end, PART_VERSION) != PROTOCOL_VERSION) status = fail_as_malformed();
    if (status == CKR_OK) connection->size_limit = wire_get_number(answer.end, PART_SIZE_LIMIT);
    buffer_free(&hello);
    buffer_free(&answer.frames);
    set_patience(connection->socket, ANSWER_SECONDS);
    return status;
}

static CK_RV dial(Connection **dialled) {
    Address address;
    // The socket is made and listed in one step, so that a fork cannot leave a child with one that it does not close.
    lock();
    if (!address_find(&address)) return leave(LOST);
    Connection *connection = malloc(sizeof *connection);
    int descriptor = connection ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (descriptor < 0) {
        free(connection);
        return leave(fail(CKR_HOST_MEMORY, "no socket can be made", "raise the limit of open files"));
    }
    *connection = (Connection){.next = connections, .socket = descriptor, .user = geteuid()};
    connections = connection;
    unlock();

    CK_RV status = greet(connection, &address);
    if (status != CKR_OK) {
        release(connection, false);
        return status;
    }
    has_answered = true;
    missed_at = 0;
    *dialled = connection;
    return CKR_OK;
}

static CK_RV dial_through_restart(Connection **connection) {
    CK_RV status;
    while ((status = dial(connection)) == LOST) {
        int64_t since = 0, now = milliseconds();
        if (atomic_compare_exchange_strong(&missed_at, &since, now)) since = now;
        if (!has_answered || now - since >= RESTART_MILLISECONDS) {
            return fail(
                CKR_DEVICE_ERROR, "no daemon is there", "run `keyhold unlock`, or name a socket in KEYHOLD_DAEMON");
        }
        nanosleep(&(struct timespec){.tv_nsec = 20 * 1000 * 1000}, NULL);
    }
    return status;
}

bool daemon_is_present(void) {
    if (has_answered) return true;
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    Connection *connection = NULL;
    if (dial_through_restart(&connection) == CKR_OK) release(connection, true);
    pthread_setcancelstate(cancellation, NULL);
    return has_answered;
}

static CK_RV try_once(Buffer *request, Answer *answer, bool may_reuse) {
    Connection *connection = may_reuse ? take_idle() : NULL;
    CK_RV status = connection ? CKR_OK : dial_through_restart(&connection);
    if (status != CKR_OK) return status;
    bool is_reusable = false;
    if (request->size > connection->size_limit) {
        status = fail(CKR_DATA_LEN_RANGE, "the input is longer than the daemon takes", "sign a digest of it");
    } else {
        status = exchange(connection->socket, request, answer, &is_reusable);
    }
    release(connection, is_reusable);
    return status;
}

CK_RV daemon_call(Buffer *request, Answer *answer) {
    // A thread that was cancelled here would keep its connection, or even the lock.
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    *answer = (Answer){0};
    CK_RV status = LOST;
    for (int tries = 0; status == LOST && tries < MOST_TRIES; tries++) status = try_once(request, answer, tries == 0);
    buffer_free(request);
    pthread_setcancelstate(cancellation, NULL);
    return status == LOST ? fail(CKR_DEVICE_ERROR, "the daemon keeps hanging up", "see what it has logged") : status;
}
