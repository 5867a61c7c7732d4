// Opening, counting and limiting sessions.

#include "Instance.h"

void faulty_forget_sessions(void) {
    FaultyToken *token = faulty_current();
    VALUE(openSessions) -= atomic_exchange(&token->sessions, 0);
    token->isOfficer = false;
}

static CK_RV admit(CK_SLOT_ID slot, CK_FLAGS flags, CK_SESSION_HANDLE *session) {
    FaultyToken *token = faulty_current();
    if (!(flags & CKF_RW_SESSION) && VALUE(refusesReadOnlySessions)) return CKR_FUNCTION_FAILED;
    if (flags & CKF_RW_SESSION && VALUE(writeProtected)) return CKR_TOKEN_WRITE_PROTECTED;
    long limit = VALUE(sessionLimit) ? VALUE(sessionLimit) : VALUE(yubiKey) ? 16 : trackedSessions;
    if (token->sessions >= limit) return CKR_SESSION_COUNT;
    TRY(WRAPPED->C_OpenSession(slot, flags, NULL, NULL, session));
    if (token->sessions++ == 0) token->hiddenSlots = 0;
    VALUE(openSessions)++;
    token->slot = slot;
    token->sessionLoggedIn[*session % trackedSessions] = false;
    NOTES(*session) = (SessionNotes){0};
    *session = faulty_outer(*session);
    return CKR_OK;
}

static CK_RV openSession(CK_SLOT_ID slot, CK_FLAGS flags, void *context, CK_NOTIFY notify, CK_SESSION_HANDLE *session) {
    (void)context, (void)notify;
    TRY(faulty_enter_slot(&slot));
    pthread_mutex_lock(&faulty_current()->mutex);
    CK_RV status = admit(slot, flags, session);
    pthread_mutex_unlock(&faulty_current()->mutex);
    return faulty_leave(status);
}

static CK_RV closeSession(CK_SESSION_HANDLE session) {
    FaultyToken *token = faulty_current();
    TRY(faulty_enter_session(&session));
    pthread_mutex_lock(&token->mutex);
    CK_RV status = WRAPPED->C_CloseSession(session);
    if (status == CKR_OK) {
        VALUE(openSessions)--;
        if (--token->sessions == 0) token->isOfficer = false;
    }
    pthread_mutex_unlock(&token->mutex);
    return faulty_leave(status);
}

static CK_RV getSessionInfo(CK_SESSION_HANDLE session, CK_SESSION_INFO *info) {
    TRY(faulty_enter_session(&session));
    TRY(faulty_leave(WRAPPED->C_GetSessionInfo(session, info)));
    info->slotID = faulty_outer(info->slotID);
    if (faulty_current()->isOfficer) info->state = CKS_RW_SO_FUNCTIONS;
    if (faulty_lacks_own_login(session)) info->state = CKS_RW_PUBLIC_SESSION;
    return CKR_OK;
}

void faulty_install_sessions(CK_FUNCTION_LIST *list) {
    list->C_OpenSession = openSession;
    list->C_CloseSession = closeSession;
    list->C_GetSessionInfo = getSessionInfo;
}
