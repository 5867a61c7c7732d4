// A session lives only in this process, and so outlasts any connection.

#include <stdlib.h>

#include "module.h"

static Session *sessions;
static CK_SESSION_HANDLE last_handle;
/// A login changes nothing but what `C_GetSessionInfo` says, for programs that insist on one.
static bool is_logged_in;

CK_RV enter_session(CK_SESSION_HANDLE handle, Session **session) {
    CK_RV status = enter();
    if (status != CKR_OK) return status;
    for (*session = sessions; *session; *session = (*session)->next) {
        if ((*session)->handle == handle) return CKR_OK;
    }
    return leave(CKR_SESSION_HANDLE_INVALID);
}

static void close_session(Session *session) {
    Session **link = &sessions;
    while (*link != session) link = &(*link)->next;
    *link = session->next;
    objects_remove_all_of(session->handle);
    buffer_free(&session->found);
    free(session);
    if (!sessions) is_logged_in = false;
}

void sessions_close_all(void) {
    while (sessions) close_session(sessions);
}

CK_RV C_OpenSession(CK_SLOT_ID slot, CK_FLAGS flags, void *application, CK_NOTIFY notify, CK_SESSION_HANDLE *handle) {
    CK_RV status = handle ? check_slot(slot) : CKR_ARGUMENTS_BAD;
    if (status != CKR_OK) return status;
    if (!(flags & CKF_SERIAL_SESSION)) return CKR_SESSION_PARALLEL_NOT_SUPPORTED;
    if (!daemon_is_present()) return CKR_TOKEN_NOT_PRESENT;
    if ((status = enter()) != CKR_OK) return status;
    Session *session = malloc(sizeof *session);
    if (!session) return leave(CKR_HOST_MEMORY);
    // A session for writing is given too, since many programs ask for one whatever they mean to do.
    *session = (Session){.next = sessions, .handle = ++last_handle, .flags = flags};
    sessions = session;
    *handle = session->handle;
    return leave(CKR_OK);
}

CK_RV C_CloseSession(CK_SESSION_HANDLE handle) {
    Session *session;
    CK_RV status = enter_session(handle, &session);
    if (status != CKR_OK) return status;
    close_session(session);
    return leave(CKR_OK);
}

CK_RV C_CloseAllSessions(CK_SLOT_ID slot) {
    CK_RV status = slot == SLOT ? enter() : CKR_SLOT_ID_INVALID;
    if (status != CKR_OK) return status;
    sessions_close_all();
    return leave(CKR_OK);
}

CK_RV C_GetSessionInfo(CK_SESSION_HANDLE handle, CK_SESSION_INFO *info) {
    Session *session;
    CK_RV status = info ? enter_session(handle, &session) : CKR_ARGUMENTS_BAD;
    if (status != CKR_OK) return status;
    CK_STATE state = session->flags & CKF_RW_SESSION ? (is_logged_in ? CKS_RW_USER_FUNCTIONS : CKS_RW_PUBLIC_SESSION)
                                                     : (is_logged_in ? CKS_RO_USER_FUNCTIONS : CKS_RO_PUBLIC_SESSION);
    *info = (CK_SESSION_INFO){.slotID = SLOT, .state = state, .flags = session->flags};
    return leave(CKR_OK);
}

static CK_RV set_logged_in(CK_SESSION_HANDLE handle, bool value) {
    Session *session;
    CK_RV status = enter_session(handle, &session);
    if (status != CKR_OK) return status;
    is_logged_in = value;
    return leave(CKR_OK);
}

/// The PIN is never read. The daemon goes by who calls.
CK_RV C_Login(CK_SESSION_HANDLE handle, CK_USER_TYPE user, CK_UTF8CHAR *pin, CK_ULONG size) {
    return user == CKU_USER || user == CKU_CONTEXT_SPECIFIC ? set_logged_in(handle, true) : CKR_USER_TYPE_INVALID;
}

CK_RV C_Logout(CK_SESSION_HANDLE handle) { return set_logged_in(handle, false); }
