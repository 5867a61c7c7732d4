#include <pthread.h>

#include "module.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static enum { STOPPED, RUNNING, INHERITED } state;

void lock(void) { pthread_mutex_lock(&mutex); }

void unlock(void) { pthread_mutex_unlock(&mutex); }

CK_RV enter(void) {
    lock();
    return state == STOPPED ? leave(CKR_CRYPTOKI_NOT_INITIALIZED) : CKR_OK;
}

CK_RV leave(CK_RV status) {
    unlock();
    return status;
}

/// A child keeps every handle, whether or not it calls `C_Initialize` again as PKCS#11 asks.
static void continue_in_child(void) {
    daemon_disown_connections();
    if (state == RUNNING) state = INHERITED;
    unlock();
}

__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(lock, unlock, continue_in_child); }

CK_RV C_Initialize(void *untyped) {
    // Locks of the host's own are passed over, since on Linux they can only be the system's under another name.
    const CK_C_INITIALIZE_ARGS *arguments = untyped;
    if (arguments) {
        int given = !!arguments->CreateMutex + !!arguments->DestroyMutex + !!arguments->LockMutex +
                    !!arguments->UnlockMutex;
        if (given != 0 && given != 4) return CKR_ARGUMENTS_BAD;
    }
    lock();
    if (state == RUNNING) return leave(CKR_CRYPTOKI_ALREADY_INITIALIZED);
    // A child goes by its parent's environment, because nginx empties that of its workers.
    if (state == STOPPED) {
        errors_configure();
        address_configure();
        search_configure();
    }
    state = RUNNING;
    return leave(CKR_OK);
}

CK_RV C_Finalize(void *reserved) {
    if (reserved) return CKR_ARGUMENTS_BAD;
    CK_RV status = enter();
    if (status != CKR_OK) return status;
    sessions_close_all();
    objects_remove_all_of(0);
    daemon_disconnect();
    state = STOPPED;
    return leave(CKR_OK);
}

CK_RV C_GetFunctionList(CK_FUNCTION_LIST **list) {
    static CK_FUNCTION_LIST functions = {
        {2, 40},
        C_Initialize, C_Finalize, C_GetInfo, C_GetFunctionList,
        C_GetSlotList, C_GetSlotInfo, C_GetTokenInfo, C_GetMechanismList, C_GetMechanismInfo,
        C_InitToken, C_InitPIN, C_SetPIN,
        C_OpenSession, C_CloseSession, C_CloseAllSessions, C_GetSessionInfo,
        C_GetOperationState, C_SetOperationState, C_Login, C_Logout,
        C_CreateObject, C_CopyObject, C_DestroyObject, C_GetObjectSize, C_GetAttributeValue, C_SetAttributeValue,
        C_FindObjectsInit, C_FindObjects, C_FindObjectsFinal,
        C_EncryptInit, C_Encrypt, C_EncryptUpdate, C_EncryptFinal,
        C_DecryptInit, C_Decrypt, C_DecryptUpdate, C_DecryptFinal,
        C_DigestInit, C_Digest, C_DigestUpdate, C_DigestKey, C_DigestFinal,
        C_SignInit, C_Sign, C_SignUpdate, C_SignFinal, C_SignRecoverInit, C_SignRecover,
        C_VerifyInit, C_Verify, C_VerifyUpdate, C_VerifyFinal, C_VerifyRecoverInit, C_VerifyRecover,
        C_DigestEncryptUpdate, C_DecryptDigestUpdate, C_SignEncryptUpdate, C_DecryptVerifyUpdate,
        C_GenerateKey, C_GenerateKeyPair, C_WrapKey, C_UnwrapKey, C_DeriveKey,
        C_SeedRandom, C_GenerateRandom, C_GetFunctionStatus, C_CancelFunction, C_WaitForSlotEvent,
    };
    if (!list) return CKR_ARGUMENTS_BAD;
    *list = &functions;
    return CKR_OK;
}
