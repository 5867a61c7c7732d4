#pragma once

#include "include/CFaultyToken.h"

#include "../CPKCS11/shim.h"
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

// TokenFaults.Setting and TokenFaults.Counter explain these, under the same names.
#define FAULTY_VALUES(X) \
    X(yubiKey) X(oldFirmware) X(pinLimit) X(hidesPINFlags) X(wrongPINStatus) X(acceptsAnyPIN) X(loginPerSession) \
    X(unlistedECDH) X(absentECDH) X(unreadableECDH) X(latencyMicroseconds) X(hangs) X(keyUseStatus) X(absentStatus) \
    X(insertions) X(removalCountdown) X(removalStatus) X(handleChanges) X(otherSerial) X(otherContents) X(twin) \
    X(losesGenerationReply) X(refusesReadOnlySessions) X(writeProtected) X(sessionLimit) X(strictTemplates) \
    X(refusedAttribute) X(extractableByDefault) X(rewritesIDs) X(full) X(barePoints) X(shortSignatures) \
    X(zeroPadding) X(missingAttributes) X(alreadyInitialized) X(finalizedByAnother) X(logins) X(wrongPINs) \
    X(openSessions) X(generatedKeys) X(derivedObjects) X(keyUses) X(hungCalls) X(finalizations) X(touches)

typedef struct {
#define FIELD(name) atomic_long name;
    FAULTY_VALUES(FIELD)
#undef FIELD
} Values;

enum { derivedObjectLimit = 255, templateCapacity = 40, pinCapacity = 256, trackedSessions = 4096 };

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
    /// Guards the fields below.
    pthread_mutex_t mutex;
    CK_BYTE pin[pinCapacity];
    CK_ULONG pinLength;
    CK_OBJECT_HANDLE derived[derivedObjectLimit];
    CK_BYTE sharedSecret[66];
    CK_ULONG sharedSecretLength;
};

extern _Thread_local FaultyToken *faulty_selected;
FaultyToken *faulty_current(void);

#define VALUE(name) (faulty_current()->values->name)
#define WRAPPED (atomic_load(&faulty_current()->wrapped))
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
bool faulty_lacks_own_login(CK_SESSION_HANDLE session);
CK_FLAGS faulty_pin_flags(void);

/// A caller's template, copied so that it can be changed.
typedef struct {
    CK_ATTRIBUTE entries[templateCapacity];
    CK_ULONG length;
} Template;

CK_RV faulty_template_copy(Template *copy, const CK_ATTRIBUTE *entries, CK_ULONG length);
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
void faulty_yubikey_provision(CK_SESSION_HANDLE session);
/// The `CKA_ID` that stands for the object's slot, or 0.
int faulty_yubikey_slot(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object);
CK_BYTE faulty_yubikey_policy(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE key, CK_ATTRIBUTE_TYPE policy);

/// Applies latency, hangs and failures to one use of a private key.
CK_RV faulty_use_key(void);
void faulty_forget_derived(CK_OBJECT_HANDLE object);
CK_RV faulty_read_derived(CK_OBJECT_HANDLE object, CK_ATTRIBUTE *attribute, bool *isAnswered);

void faulty_install_lifecycle(CK_FUNCTION_LIST *list);
void faulty_install_slots(CK_FUNCTION_LIST *list);
void faulty_install_sessions(CK_FUNCTION_LIST *list);
void faulty_install_logins(CK_FUNCTION_LIST *list);
void faulty_install_objects(CK_FUNCTION_LIST *list);
void faulty_install_generation(CK_FUNCTION_LIST *list);
void faulty_install_operations(CK_FUNCTION_LIST *list);
void faulty_install_derivation(CK_FUNCTION_LIST *list);
