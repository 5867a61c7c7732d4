#pragma once

#include "include/CFaultyToken.h"

#include "../CPKCS11/shim.h"
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

// TokenFaults.Setting and TokenFaults.Counter explain these, under the same names.
#define FAULTY_VALUES(X) \
    X(yubiKey) X(pinLimit) X(hidesPINFlags) X(wrongPINStatus) X(acceptsAnyPIN) X(loginPerSession) \
    X(unlistedECDH) X(absentECDH) X(unreadableECDH) X(latencyMicroseconds) X(hangs) X(keyUseStatus) X(absentStatus) \
    X(insertions) X(removalCountdown) X(removalStatus) X(handleChanges) X(otherSerial) X(otherContents) X(twin) \
    X(losesGenerationReply) X(refusesReadOnlySessions) X(writeProtected) X(sessionLimit) X(strictTemplates) \
    X(refusedAttribute) X(extractableByDefault) X(rewritesIDs) X(full) X(barePoints) X(shortSignatures) \
    X(zeroPadding) X(missingAttributes) X(alreadyInitialized) X(finalizedByAnother) X(logins) X(wrongPINs) \
    X(openSessions) X(generatedKeys) X(derivedObjects) X(keyUses) X(hungCalls) X(finalizations) X(touches) \
    X(yubiHSM) X(netHSM) X(configuredAdministrator) X(cloudKMS) X(keyUsesBeforeFailure) X(failingKeyUses) \
    X(failingLogins) X(passingStatus)

typedef struct {
#define FIELD(name) atomic_long name;
    FAULTY_VALUES(FIELD)
#undef FIELD
} Values;

enum { derivedObjectLimit = 255, templateCapacity = 64, pinCapacity = 256, trackedSessions = 4096 };
enum { catalogCapacity = 1024 };

/// What the imitation of an HSM remembers of a session.
typedef struct {
    bool isOperator, isAdministrator;
    /// The digest of the ID that the search asks for, or zero.
    CK_ULONG wantedID;
    /// The algorithm that the signature's input must fit, or zero.
    CK_ULONG algorithm;
} SessionNotes;

struct FaultyToken {
    Values *values;
    Values ownValues;
    _Atomic(CK_FUNCTION_LIST *) wrapped;
    /// Calls share it. Dropping the sessions of a removed token takes it alone, since SoftHSM would crash beneath one.
    pthread_rwlock_t presence;
    atomic_long seenInsertions;
    atomic_ulong slot;
    atomic_long sessions;
    atomic_bool isOfficer;
    atomic_bool hasFreshLogin;
    atomic_bool sessionLoggedIn[trackedSessions];
    /// A bit for each PIV slot whose key was "deleted".
    atomic_ulong hiddenSlots;
    SessionNotes notes[trackedSessions];
    atomic_bool hasCatalog;
    /// Only Cloud KMS, whose login guards nothing, keeps it here.
    atomic_bool isLoggedIn;
    /// Guards the fields below.
    pthread_mutex_t mutex;
    CK_BYTE pin[pinCapacity];
    CK_ULONG pinLength;
    CK_OBJECT_HANDLE derived[derivedObjectLimit];
    CK_BYTE sharedSecret[66];
    CK_ULONG sharedSecretLength;
    CK_ULONG catalog[catalogCapacity];
    size_t catalogLength;
};

extern _Thread_local FaultyToken *faulty_selected;
FaultyToken *faulty_current(void);

#define VALUE(name) (faulty_current()->values->name)
#define WRAPPED (atomic_load(&faulty_current()->wrapped))
#define NOTES(session) (faulty_current()->notes[(session) % trackedSessions])
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

// Handles carry in their upper half the insertion that issued them, so old ones can be told from new.
static inline CK_ULONG faulty_inner(CK_ULONG handle) { return handle & 0xFFFFFFFF; }
static inline CK_ULONG faulty_outer(CK_ULONG handle) {
    return handle | (CK_ULONG)faulty_current()->seenInsertions << 32;
}
static inline CK_ULONG faulty_outer_object(CK_ULONG handle) {
    return faulty_outer(handle) + ((CK_ULONG)VALUE(handleChanges) << 32);
}
static inline bool faulty_is_stale(CK_OBJECT_HANDLE object) {
    return faulty_outer_object(faulty_inner(object)) != object;
}

/// Fails as a removed token does. After success, `faulty_leave` must follow.
CK_RV faulty_enter(void);
CK_RV faulty_enter_session(CK_SESSION_HANDLE *session);
CK_RV faulty_enter_slot(CK_SLOT_ID *slot);
CK_RV faulty_leave(CK_RV status);
void faulty_forget_sessions(void);

#define TRY(call) do { CK_RV failure = (call); if (failure != CKR_OK) return failure; } while (0)

void faulty_remember_pin(const CK_BYTE *pin, CK_ULONG length);
/// Counts a login, and fails it while `failingLogins` lasts.
CK_RV faulty_count_login(void);
/// Takes one from a countdown. Returns false if it had run out.
bool faulty_count_down(atomic_long *countdown);
CK_RV faulty_passing_status(void);
bool faulty_lacks_own_login(CK_SESSION_HANDLE session);
CK_FLAGS faulty_pin_flags(void);

/// A caller's template, copied so that it can be changed.
typedef struct {
    CK_ATTRIBUTE entries[templateCapacity];
    CK_ULONG length;
} Template;

CK_RV faulty_template_copy(Template *copy, const CK_ATTRIBUTE *entries, CK_ULONG length);
const CK_ATTRIBUTE *faulty_template_find(const Template *template, CK_ATTRIBUTE_TYPE type);
/// A `CK_ULONG` attribute, or `CK_UNAVAILABLE_INFORMATION` without one.
CK_ULONG faulty_template_number(const Template *template, CK_ATTRIBUTE_TYPE type);
void faulty_template_set_flag(Template *template, CK_ATTRIBUTE_TYPE type, bool flag);
/// Whether `type` is in a list that `END_OF_TYPES` ends.
bool faulty_is_among(CK_ULONG type, const CK_ULONG *types);
#define END_OF_TYPES CK_UNAVAILABLE_INFORMATION
#define TYPES(...) ((const CK_ULONG[]){__VA_ARGS__, END_OF_TYPES})
/// Removes every attribute but those of these types.
void faulty_template_keep(Template *template, const CK_ULONG *types);
/// The first byte of an attribute, or -1 without one.
int faulty_template_byte(const Template *template, CK_ATTRIBUTE_TYPE type);
void faulty_template_remove(Template *template, CK_ATTRIBUTE_TYPE type);
void faulty_template_set(Template *template, CK_ATTRIBUTE_TYPE type, const void *bytes, CK_ULONG length);
CK_RV faulty_answer(CK_ATTRIBUTE *attribute, const void *bytes, CK_ULONG length);

#define YUBIKEY_TOUCH_POLICY 0xD9554201UL
#define YUBIKEY_PIN_POLICY 0xD9554202UL
#define YUBIKEY_SECRET_HANDLE 0x7FFFFFFFUL

CK_RV faulty_yubikey_generate(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, Template *publicHalf, Template *privateHalf,
    CK_OBJECT_HANDLE *publicKey, CK_OBJECT_HANDLE *privateKey);
CK_RV faulty_yubikey_create(CK_SESSION_HANDLE session, Template *template, CK_OBJECT_HANDLE *object);
void faulty_yubikey_provision(CK_SESSION_HANDLE session);
/// The `CKA_ID` that stands for the object's slot, or 0.
int faulty_yubikey_slot(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object);
CK_BYTE faulty_yubikey_policy(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE key, CK_ATTRIBUTE_TYPE policy);

/// Applies latency, hangs and failures to one use of a private key.
CK_RV faulty_use_key(void);
void faulty_forget_derived(CK_OBJECT_HANDLE object);
CK_RV faulty_read_derived(CK_OBJECT_HANDLE object, CK_ATTRIBUTE *attribute, bool *isAnswered);

/// The module without an HSM's habits. Each HSM has a function list of its own, which stands in front of this one.
extern CK_FUNCTION_LIST faulty_plain;

void faulty_fill(CK_BYTE *field, size_t width, const char *text);
#define FILL(field, text) faulty_fill(field, sizeof(field), text)

/// Opens a session in which SoftHSM is logged in, for an HSM that decides by itself who may do what.
CK_RV faulty_open_logged_in(
    CK_SLOT_ID slot, CK_FLAGS flags, void *context, CK_NOTIFY notify, CK_SESSION_HANDLE *session);
CK_RV faulty_list_mechanisms(const CK_ULONG *offered, CK_MECHANISM_TYPE *types, CK_ULONG *length);
/// A `CK_ULONG` attribute, or `CK_UNAVAILABLE_INFORMATION` without one.
CK_ULONG faulty_number(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE_TYPE type);
typedef CK_RV (*AttributeReader)(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *attribute);
CK_RV faulty_read_each(
    AttributeReader read, CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *entries, CK_ULONG length);
CK_RV faulty_answer_flag(CK_ATTRIBUTE *attribute, bool flag);
/// Goes on with a search, and leaves out what `isShown` refuses.
CK_RV faulty_find_shown(
    bool (*isShown)(CK_SESSION_HANDLE, CK_OBJECT_HANDLE), CK_SESSION_HANDLE session, CK_OBJECT_HANDLE *objects,
    CK_ULONG capacity, CK_ULONG *length);
/// Destroys an object, and those of these classes that have its ID.
CK_RV faulty_destroy_with(const CK_ULONG *classes, CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object);

CK_RV faulty_refuse_derivation(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key, CK_ATTRIBUTE *entries, CK_ULONG length,
    CK_OBJECT_HANDLE *secret);

/// A number that stands for an ID, and is never zero.
CK_ULONG faulty_id_digest(const CK_ATTRIBUTE *id);
/// Adds every ID on the token to those that this process knows.
CK_RV faulty_catalog_load(CK_SESSION_HANDLE session);
void faulty_catalog_add(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object);
bool faulty_catalog_has(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object);
void faulty_catalog_clear(void);

void faulty_install_yubihsm(CK_FUNCTION_LIST *list);
void faulty_install_nethsm(CK_FUNCTION_LIST *list);
void faulty_install_cloud_kms(CK_FUNCTION_LIST *list);
void faulty_install_lifecycle(CK_FUNCTION_LIST *list);
void faulty_install_slots(CK_FUNCTION_LIST *list);
void faulty_install_sessions(CK_FUNCTION_LIST *list);
void faulty_install_logins(CK_FUNCTION_LIST *list);
void faulty_install_objects(CK_FUNCTION_LIST *list);
void faulty_install_generation(CK_FUNCTION_LIST *list);
void faulty_install_operations(CK_FUNCTION_LIST *list);
void faulty_install_derivation(CK_FUNCTION_LIST *list);
void faulty_install_wrapping(CK_FUNCTION_LIST *list);
