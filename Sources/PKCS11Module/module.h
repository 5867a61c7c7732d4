// libkeyhold-pkcs11.so shows the daemon's keys as one PKCS#11 token. It has no cryptography of its own.
//
// One lock guards all that is shared. It is never held while the daemon is awaited, and no pointer to a session or an
// object outlives it. So calls run in parallel, and a fork finds everything whole.
#pragma once

#include <sys/un.h>

#include "../CPKCS11/shim.h"
#include "wire.h"

// PKCS#11 3.0 added these, and p11-kit's header may be older.
#ifndef CKK_EC_MONTGOMERY
#define CKK_EC_MONTGOMERY 0x41UL
#endif

// library.c: starting, stopping and forking

void lock(void);
void unlock(void);
/// Takes the lock, unless it fails.
CK_RV enter(void);
/// Gives the lock up, and returns `status`.
CK_RV leave(CK_RV status);

// errors.c: what the host is told, and what KEYHOLD_PKCS11_DEBUG prints

void errors_configure(void);
CK_RV fail(CK_RV status, const char *cause, const char *next_step);
CK_RV fail_as_malformed(void);
CK_RV fail_as_daemon_says(Span failure);

// address.c: finding the daemon, and trusting it

typedef struct {
    struct sockaddr_un socket;
    bool is_personal;
} Address;

/// Reads the environment. This and the next need the lock.
void address_configure(void);
bool address_find(Address *address);
bool address_trusts(const Address *address, int socket);

// daemon.c: connections, and one request's exchange

typedef struct {
    Buffer frames;
    /// The parts of the `done`.
    Span end;
} Answer;

/// Whether the daemon answers, or ever has. A token that vanished at a restart would cost its host every handle.
bool daemon_is_present(void);
/// Finishes `request`, sends it and frees it. The caller frees the answer's frames, even after a failure.
CK_RV daemon_call(Buffer *request, Answer *answer);
/// These need the lock.
void daemon_disconnect(void);
void daemon_disown_connections(void);

// objects.c: handles and attributes

/// What it takes to use one version of a private key.
typedef struct {
    uint8_t reference[17];
    CK_KEY_TYPE type;
    /// The bytes of the modulus, or of one coordinate.
    size_t width;
    /// Some of `CKF_SIGN`, `CKF_DECRYPT` and `CKF_DERIVE`, and none for any other object.
    CK_FLAGS uses;
} Key;

typedef struct {
    CK_OBJECT_HANDLE handle;
    /// The session that derived it, or zero for an object of the token.
    CK_SESSION_HANDLE session;
    Key key;
    Buffer attributes;
} Object;

typedef struct {
    const CK_ATTRIBUTE *attributes;
    CK_ULONG count;
} Template;

bool template_is_sound(Template template);
Span template_get(Template template, CK_ATTRIBUTE_TYPE type);
CK_ULONG template_get_number(Template template, CK_ATTRIBUTE_TYPE type, CK_ULONG otherwise);

void object_put(Object *object, CK_ATTRIBUTE_TYPE type, Span value);
void object_put_number(Object *object, CK_ATTRIBUTE_TYPE type, CK_ULONG value);
void object_put_flag(Object *object, CK_ATTRIBUTE_TYPE type, bool value);
Object object_begin(CK_OBJECT_CLASS class, CK_SESSION_HANDLE session, Span label, Span id);
bool object_matches(const Object *object, Template template);

/// Takes `object` over. An object of the token that is known already keeps its handle. These all need the lock.
CK_RV objects_add(Object *object, CK_OBJECT_HANDLE *handle);
const Object *objects_find(CK_OBJECT_HANDLE handle);
void objects_list_derived(Template template, Buffer *handles);
void objects_remove_all_of(CK_SESSION_HANDLE session);

// items.c: the daemon's items as objects

/// Each is false for an item that cannot be shown.
bool object_of_key(Span item, CK_OBJECT_CLASS class, Span label, Object *object);
bool object_of_certificate(Span item, Span label, Object *object);

// search.c

void search_configure(void);

// mechanisms.c: PKCS#11's mechanisms as the daemon's algorithms

typedef struct {
    /// NULL unless the operation is active.
    const char *algorithm;
    Key key;
    /// The sizes that its input may have.
    size_t least, most;
} Operation;

/// `use` is `CKF_SIGN`, `CKF_DECRYPT` or `CKF_DERIVE`. It needs the lock.
CK_RV operation_prepare(CK_FLAGS use, const CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key, Operation *operation);

// sessions.c

typedef struct Session {
    struct Session *next;
    CK_SESSION_HANDLE handle;
    CK_FLAGS flags;
    Operation signing, decrypting;
    bool is_searching;
    Buffer found;
    size_t found_offset;
} Session;

/// Takes the lock, unless it fails.
CK_RV enter_session(CK_SESSION_HANDLE handle, Session **session);
/// Needs the lock.
void sessions_close_all(void);

// slot.c

enum { SLOT = 1 };

CK_RV check_slot(CK_SLOT_ID slot);
/// Answers a call that fills an array, or with none only says how many entries there are.
CK_RV give_list(const CK_ULONG *entries, CK_ULONG count, CK_ULONG *list, CK_ULONG *capacity);
