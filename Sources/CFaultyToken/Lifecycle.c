// Starting and stopping the module, and removing and inserting the token.

#include "Instance.h"

static void dropSessionsOfEarlierInsertion(FaultyToken *token) {
    pthread_rwlock_wrlock(&token->presence);
    long insertions = VALUE(insertions);
    if (token->seenInsertions != insertions) {
        if (token->sessions > 0) WRAPPED->C_CloseAllSessions(token->slot);
        faulty_forget_sessions();
        token->seenInsertions = insertions;
    }
    pthread_rwlock_unlock(&token->presence);
}

CK_RV faulty_enter(void) {
    FaultyToken *token = faulty_current();
    if (VALUE(finalizedByAnother)) return CKR_CRYPTOKI_NOT_INITIALIZED;
    if (VALUE(removalCountdown) > 0 && --VALUE(removalCountdown) == 0) {
        VALUE(insertions)++;
        return VALUE(removalStatus) ? (CK_RV)VALUE(removalStatus) : CKR_DEVICE_REMOVED;
    }
    if (token->seenInsertions != VALUE(insertions)) dropSessionsOfEarlierInsertion(token);
    pthread_rwlock_rdlock(&token->presence);
    return CKR_OK;
}

static CK_RV enterWith(CK_ULONG *handle, CK_RV whenStale) {
    TRY(faulty_enter());
    CK_RV absence = (CK_RV)VALUE(absentStatus);
    if (absence) return faulty_leave(absence);
    if (faulty_outer(faulty_inner(*handle)) != *handle) return faulty_leave(whenStale);
    *handle = faulty_inner(*handle);
    return CKR_OK;
}

CK_RV faulty_enter_session(CK_SESSION_HANDLE *session) { return enterWith(session, CKR_SESSION_HANDLE_INVALID); }

CK_RV faulty_enter_slot(CK_SLOT_ID *slot) { return enterWith(slot, CKR_SLOT_ID_INVALID); }

CK_RV faulty_leave(CK_RV status) {
    pthread_rwlock_unlock(&faulty_current()->presence);
    return status;
}

static CK_RV initialize(void *arguments) {
    bool wasFinalized = atomic_exchange(&VALUE(finalizedByAnother), 0);
    if (wasFinalized) VALUE(insertions)++;
    CK_RV status = WRAPPED->C_Initialize(arguments);
    if (wasFinalized && status == CKR_CRYPTOKI_ALREADY_INITIALIZED) return CKR_OK;
    return status == CKR_OK && VALUE(alreadyInitialized) ? CKR_CRYPTOKI_ALREADY_INITIALIZED : status;
}

static CK_RV finalize(void *unused) {
    VALUE(finalizations)++;
    faulty_forget_sessions();
    faulty_catalog_clear();
    return WRAPPED->C_Finalize(unused);
}

static CK_RV getInfo(CK_INFO *info) {
    TRY(faulty_enter());
    return faulty_leave(WRAPPED->C_GetInfo(info));
}

void faulty_install_lifecycle(CK_FUNCTION_LIST *list) {
    list->C_Initialize = initialize;
    list->C_Finalize = finalize;
    list->C_GetInfo = getInfo;
}
