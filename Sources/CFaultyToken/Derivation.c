// ECDH, and the objects that its secrets pass through.

#include "Instance.h"

/// Puts `replacement` where `object` is in the list of live secrets. Free places hold zero.
static bool replaceDerived(CK_OBJECT_HANDLE object, CK_OBJECT_HANDLE replacement) {
    FaultyToken *token = faulty_current();
    pthread_mutex_lock(&token->mutex);
    size_t index = 0;
    while (index < derivedObjectLimit && token->derived[index] != object) index++;
    if (index < derivedObjectLimit) token->derived[index] = replacement;
    pthread_mutex_unlock(&token->mutex);
    return index < derivedObjectLimit;
}

void faulty_forget_derived(CK_OBJECT_HANDLE object) {
    if (object != 0 && replaceDerived(object, 0)) VALUE(derivedObjects)--;
}

CK_RV faulty_read_derived(CK_OBJECT_HANDLE object, CK_ATTRIBUTE *attribute, bool *isAnswered) {
    FaultyToken *token = faulty_current();
    bool isUnreadable = VALUE(unreadableECDH) && replaceDerived(object, object);
    *isAnswered = attribute->type == CKA_VALUE && (isUnreadable || object == YUBIKEY_SECRET_HANDLE);
    if (!*isAnswered || isUnreadable) return CKR_ATTRIBUTE_SENSITIVE;
    pthread_mutex_lock(&token->mutex);
    CK_RV status = faulty_answer(attribute, token->sharedSecret, token->sharedSecretLength);
    pthread_mutex_unlock(&token->mutex);
    return status;
}

static CK_RV moveToSharedHandle(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE *secret) {
    FaultyToken *token = faulty_current();
    CK_ATTRIBUTE attribute = {CKA_VALUE, token->sharedSecret, sizeof token->sharedSecret};
    pthread_mutex_lock(&token->mutex);
    CK_RV status = WRAPPED->C_GetAttributeValue(session, *secret, &attribute, 1);
    token->sharedSecretLength = status == CKR_OK ? attribute.ulValueLen : 0;
    pthread_mutex_unlock(&token->mutex);
    WRAPPED->C_DestroyObject(session, *secret);
    *secret = YUBIKEY_SECRET_HANDLE;
    // Gives a careless client's other threads the time to overwrite it.
    usleep(200);
    return status;
}

static CK_RV derive(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key, CK_ATTRIBUTE *entries, CK_ULONG length,
    CK_OBJECT_HANDLE *secret) {
    if (faulty_lacks_own_login(session)) return CKR_USER_NOT_LOGGED_IN;
    bool hasFreshLogin = atomic_exchange(&faulty_current()->hasFreshLogin, false);
    if (faulty_yubikey_policy(session, key, YUBIKEY_PIN_POLICY) == 3 && !hasFreshLogin) return CKR_FUNCTION_FAILED;
    if (faulty_yubikey_policy(session, key, YUBIKEY_TOUCH_POLICY) > 1) VALUE(touches)++;
    TRY(WRAPPED->C_DeriveKey(session, mechanism, key, entries, length, secret));
    if (VALUE(yubiKey)) return moveToSharedHandle(session, secret);
    if (!replaceDerived(0, *secret)) {
        WRAPPED->C_DestroyObject(session, *secret);
        return CKR_FUNCTION_REJECTED;
    }
    VALUE(derivedObjects)++;
    return CKR_OK;
}

static CK_RV deriveKey(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key, CK_ATTRIBUTE *entries, CK_ULONG length,
    CK_OBJECT_HANDLE *secret) {
    if (VALUE(absentECDH)) return CKR_FUNCTION_NOT_SUPPORTED;
    TRY(faulty_use_key());
    TRY(faulty_enter_session(&session));
    if (faulty_is_stale(key)) return faulty_leave(CKR_KEY_HANDLE_INVALID);
    CK_RV status = derive(session, mechanism, faulty_inner(key), entries, length, secret);
    if (status == CKR_OK) *secret = faulty_outer_object(*secret);
    return faulty_leave(status);
}

void faulty_install_derivation(CK_FUNCTION_LIST *list) { list->C_DeriveKey = deriveKey; }
