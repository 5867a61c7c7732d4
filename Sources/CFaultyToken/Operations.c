// Signing and decrypting, slowly or not at all.

#include "Instance.h"

CK_RV faulty_use_key(void) {
    VALUE(keyUses)++;
    if (VALUE(hangs)) {
        VALUE(hungCalls)++;
        while (VALUE(hangs)) usleep(1000);
        VALUE(hungCalls)--;
    }
    long latency = VALUE(latencyMicroseconds);
    if (latency > 0) nanosleep(&(struct timespec){latency / 1000000, latency % 1000000 * 1000}, NULL);
    bool isSpared = faulty_count_down(&VALUE(keyUsesBeforeFailure));
    if (!isSpared && faulty_count_down(&VALUE(failingKeyUses))) return faulty_passing_status();
    return (CK_RV)VALUE(keyUseStatus);
}

static CK_RV begin(CK_C_SignInit start, CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    TRY(faulty_enter_session(&session));
    if (faulty_is_stale(key)) return faulty_leave(CKR_KEY_HANDLE_INVALID);
    if (faulty_lacks_own_login(session)) return faulty_leave(CKR_USER_NOT_LOGGED_IN);
    if (faulty_yubikey_policy(session, faulty_inner(key), YUBIKEY_TOUCH_POLICY) > 1) VALUE(touches)++;
    return faulty_leave(start(session, mechanism, faulty_inner(key)));
}

static CK_RV finish(
    CK_C_Sign step, CK_SESSION_HANDLE session, CK_BYTE *input, CK_ULONG length, CK_BYTE *output, CK_ULONG *written) {
    CK_RV fault = output ? faulty_use_key() : CKR_OK;
    TRY(faulty_enter_session(&session));
    faulty_current()->hasFreshLogin = false;
    // The step runs even when it is to fail, because a failure ends the operation.
    CK_RV status = step(session, input, length, output, written);
    return faulty_leave(fault ? fault : status);
}

static CK_RV signInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    if (VALUE(yubiKey) && mechanism->mechanism == CKM_SHA256_HMAC) return CKR_MECHANISM_INVALID;
    return begin(WRAPPED->C_SignInit, session, mechanism, key);
}

static CK_RV sign(CK_SESSION_HANDLE session, CK_BYTE *input, CK_ULONG length, CK_BYTE *output, CK_ULONG *written) {
    TRY(finish(WRAPPED->C_Sign, session, input, length, output, written));
    CK_ULONG half = *written / 2;
    bool isECDSA = half == 32 || half == 48 || half == 66;
    if (output && VALUE(shortSignatures) && isECDSA && output[0] == 0 && output[half] == 0) {
        memmove(output, output + 1, half - 1);
        memmove(output + half - 1, output + half + 1, half - 1);
        *written -= 2;
    }
    return CKR_OK;
}

static CK_RV decryptInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    return begin(WRAPPED->C_DecryptInit, session, mechanism, key);
}

static CK_RV decrypt(CK_SESSION_HANDLE session, CK_BYTE *input, CK_ULONG length, CK_BYTE *output, CK_ULONG *written) {
    return finish(WRAPPED->C_Decrypt, session, input, length, output, written);
}

void faulty_install_operations(CK_FUNCTION_LIST *list) {
    list->C_SignInit = signInit;
    list->C_Sign = sign;
    list->C_DecryptInit = decryptInit;
    list->C_Decrypt = decrypt;
}
