// PINs, and the counter that locks them.

#include "Instance.h"

static const char managementKey[] = "010203040506070801020304050607080102030405060708";

// SoftHSM needs the user's PIN even where the imitated device takes any PIN, or a management key.
void faulty_remember_pin(const CK_BYTE *pin, CK_ULONG length) {
    FaultyToken *token = faulty_current();
    if (!pin || length > pinCapacity) return;
    memmove(token->pin, pin, length);
    token->pinLength = length;
}

CK_RV faulty_count_login(void) {
    VALUE(logins)++;
    return faulty_count_down(&VALUE(failingLogins)) ? faulty_passing_status() : CKR_OK;
}

bool faulty_lacks_own_login(CK_SESSION_HANDLE session) {
    return VALUE(loginPerSession) && !faulty_current()->sessionLoggedIn[session % trackedSessions];
}

static bool isLocked(void) { return VALUE(pinLimit) > 0 && VALUE(wrongPINs) >= VALUE(pinLimit); }

CK_FLAGS faulty_pin_flags(void) {
    if (VALUE(hidesPINFlags)) return 0;
    return (VALUE(wrongPINs) > 0 ? CKF_USER_PIN_COUNT_LOW : 0) | (isLocked() ? CKF_USER_PIN_LOCKED : 0) |
           (VALUE(pinLimit) - VALUE(wrongPINs) == 1 ? CKF_USER_PIN_FINAL_TRY : 0);
}

static CK_RV logInAsUser(CK_SESSION_HANDLE session, CK_USER_TYPE user, CK_BYTE *pin, CK_ULONG length) {
    FaultyToken *token = faulty_current();
    if (VALUE(yubiKey) && (length < 6 || length > 8)) return CKR_ARGUMENTS_BAD;
    if (isLocked()) return CKR_PIN_LOCKED;
    if (VALUE(acceptsAnyPIN)) pin = token->pin, length = token->pinLength;
    CK_RV status = WRAPPED->C_Login(session, user, pin, length);
    if (status == CKR_USER_ALREADY_LOGGED_IN && VALUE(loginPerSession)) {
        status = length == token->pinLength && memcmp(pin, token->pin, length) == 0 ? CKR_OK : CKR_PIN_INCORRECT;
    }
    if (status == CKR_PIN_INCORRECT) {
        VALUE(wrongPINs)++;
        return VALUE(wrongPINStatus) ? (CK_RV)VALUE(wrongPINStatus) : status;
    }
    TRY(status);
    VALUE(wrongPINs) = 0;
    faulty_remember_pin(pin, length);
    token->sessionLoggedIn[session % trackedSessions] = true;
    token->hasFreshLogin = true;
    if (VALUE(yubiKey) && user == CKU_USER) faulty_yubikey_provision(session);
    return CKR_OK;
}

static CK_RV logInWithManagementKey(CK_SESSION_HANDLE session, CK_BYTE *key, CK_ULONG length) {
    FaultyToken *token = faulty_current();
    if (length >= 6 && length <= 8) {
        TRY(logInAsUser(session, CKU_USER, key, length));
        WRAPPED->C_Logout(session);
        return CKR_USER_PIN_NOT_INITIALIZED;
    }
    if (length != strlen(managementKey) || memcmp(key, managementKey, length) != 0) return CKR_PIN_INCORRECT;
    CK_RV status = WRAPPED->C_Login(session, CKU_USER, token->pin, token->pinLength);
    if (status == CKR_USER_ALREADY_LOGGED_IN && !token->isOfficer) return CKR_USER_ANOTHER_ALREADY_LOGGED_IN;
    if (status == CKR_OK) token->isOfficer = true;
    return status;
}

static CK_RV logIn(CK_SESSION_HANDLE session, CK_USER_TYPE user, CK_BYTE *pin, CK_ULONG length) {
    TRY(faulty_enter_session(&session));
    CK_RV fault = faulty_count_login();
    if (fault) return faulty_leave(fault);
    pthread_mutex_lock(&faulty_current()->mutex);
    // Until it has a user PIN, the token is being set up, which takes SoftHSM's own security officer.
    bool isYubiKey = VALUE(yubiKey) && faulty_current()->pinLength > 0;
    CK_RV status = user != CKU_SO ? logInAsUser(session, user, pin, length)
                   : isYubiKey ? logInWithManagementKey(session, pin, length)
                                    : WRAPPED->C_Login(session, user, pin, length);
    pthread_mutex_unlock(&faulty_current()->mutex);
    return faulty_leave(status);
}

static CK_RV logOut(CK_SESSION_HANDLE session) {
    TRY(faulty_enter_session(&session));
    faulty_current()->isOfficer = false;
    return faulty_leave(WRAPPED->C_Logout(session));
}

static CK_RV rememberIfSet(CK_RV status, const CK_BYTE *pin, CK_ULONG length) {
    pthread_mutex_lock(&faulty_current()->mutex);
    if (status == CKR_OK) faulty_remember_pin(pin, length);
    pthread_mutex_unlock(&faulty_current()->mutex);
    return status;
}

static CK_RV initPIN(CK_SESSION_HANDLE session, CK_BYTE *pin, CK_ULONG length) {
    TRY(faulty_enter_session(&session));
    return faulty_leave(rememberIfSet(WRAPPED->C_InitPIN(session, pin, length), pin, length));
}

static CK_RV setPIN(CK_SESSION_HANDLE session, CK_BYTE *old, CK_ULONG oldLength, CK_BYTE *pin, CK_ULONG length) {
    TRY(faulty_enter_session(&session));
    return faulty_leave(rememberIfSet(WRAPPED->C_SetPIN(session, old, oldLength, pin, length), pin, length));
}

void faulty_install_logins(CK_FUNCTION_LIST *list) {
    list->C_Login = logIn;
    list->C_Logout = logOut;
    list->C_InitPIN = initPIN;
    list->C_SetPIN = setPIN;
}
