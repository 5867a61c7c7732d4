// Wrapping and unwrapping keys, and the changes to objects that a trial of them attempts.

#include "Instance.h"

static CK_RV wrap(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE wrappingKey, CK_OBJECT_HANDLE key,
    CK_BYTE *output, CK_ULONG *length) {
    TRY(faulty_enter_session(&session));
    if (faulty_is_stale(wrappingKey)) return faulty_leave(CKR_WRAPPING_KEY_HANDLE_INVALID);
    if (faulty_is_stale(key)) return faulty_leave(CKR_KEY_HANDLE_INVALID);
    return faulty_leave(
        WRAPPED->C_WrapKey(session, mechanism, faulty_inner(wrappingKey), faulty_inner(key), output, length));
}

static CK_RV unwrap(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE wrappingKey, CK_BYTE *input,
    CK_ULONG inputLength, CK_ATTRIBUTE *entries, CK_ULONG length, CK_OBJECT_HANDLE *key) {
    TRY(faulty_enter_session(&session));
    if (faulty_is_stale(wrappingKey)) return faulty_leave(CKR_UNWRAPPING_KEY_HANDLE_INVALID);
    CK_RV status =
        WRAPPED->C_UnwrapKey(session, mechanism, faulty_inner(wrappingKey), input, inputLength, entries, length, key);
    if (status == CKR_OK) *key = faulty_outer_object(*key);
    return faulty_leave(status);
}

static CK_RV copyObject(
    CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *entries, CK_ULONG length,
    CK_OBJECT_HANDLE *copy) {
    TRY(faulty_enter_session(&session));
    if (faulty_is_stale(object)) return faulty_leave(CKR_OBJECT_HANDLE_INVALID);
    CK_RV status = WRAPPED->C_CopyObject(session, faulty_inner(object), entries, length, copy);
    if (status == CKR_OK) *copy = faulty_outer_object(*copy);
    return faulty_leave(status);
}

static CK_RV setAttributes(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *entries, CK_ULONG length) {
    TRY(faulty_enter_session(&session));
    if (faulty_is_stale(object)) return faulty_leave(CKR_OBJECT_HANDLE_INVALID);
    return faulty_leave(WRAPPED->C_SetAttributeValue(session, faulty_inner(object), entries, length));
}

void faulty_install_wrapping(CK_FUNCTION_LIST *list) {
    list->C_WrapKey = wrap;
    list->C_UnwrapKey = unwrap;
    list->C_CopyObject = copyObject;
    list->C_SetAttributeValue = setAttributes;
}
