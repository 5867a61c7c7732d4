// What the imitations of HSMs have in common.

#include "Instance.h"

CK_RV faulty_open_logged_in(
    CK_SLOT_ID slot, CK_FLAGS flags, void *context, CK_NOTIFY notify, CK_SESSION_HANDLE *session) {
    FaultyToken *token = faulty_current();
    TRY(faulty_plain.C_OpenSession(slot, flags, context, notify, session));
    pthread_mutex_lock(&token->mutex);
    CK_RV status = WRAPPED->C_Login(faulty_inner(*session), CKU_USER, token->pin, token->pinLength);
    pthread_mutex_unlock(&token->mutex);
    return status == CKR_USER_ALREADY_LOGGED_IN ? CKR_OK : status;
}

CK_RV faulty_list_mechanisms(const CK_ULONG *offered, CK_MECHANISM_TYPE *types, CK_ULONG *length) {
    CK_ULONG capacity = *length;
    for (*length = 0; offered[*length] != END_OF_TYPES;) ++*length;
    if (types && capacity < *length) return CKR_BUFFER_TOO_SMALL;
    if (types) memcpy(types, offered, *length * sizeof *types);
    return CKR_OK;
}

CK_ULONG faulty_number(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE_TYPE type) {
    CK_ULONG number = CK_UNAVAILABLE_INFORMATION;
    faulty_plain.C_GetAttributeValue(session, object, &(CK_ATTRIBUTE){type, &number, sizeof number}, 1);
    return number;
}

CK_RV faulty_read_each(
    AttributeReader read, CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *entries, CK_ULONG length) {
    TRY(faulty_plain.C_GetAttributeValue(session, object, &(CK_ATTRIBUTE){CKA_CLASS, NULL, 0}, 1));
    CK_RV outcome = CKR_OK;
    for (CK_ULONG index = 0; index < length; index++) {
        CK_RV status = read(session, object, &entries[index]);
        if (status != CKR_OK) outcome = status;
    }
    return outcome;
}

CK_RV faulty_find_shown(
    bool (*isShown)(CK_SESSION_HANDLE, CK_OBJECT_HANDLE), CK_SESSION_HANDLE session, CK_OBJECT_HANDLE *objects,
    CK_ULONG capacity, CK_ULONG *length) {
    for (*length = 0; *length < capacity;) {
        CK_ULONG found = 0;
        TRY(faulty_plain.C_FindObjects(session, &objects[*length], 1, &found));
        if (found == 0) break;
        if (isShown(session, objects[*length])) ++*length;
    }
    return CKR_OK;
}

CK_RV faulty_destroy_with(const CK_ULONG *classes, CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    CK_BYTE bytes[256];
    CK_ATTRIBUTE id = {CKA_ID, bytes, sizeof bytes};
    TRY(faulty_plain.C_GetAttributeValue(session, object, &id, 1));
    TRY(faulty_plain.C_DestroyObject(session, object));
    CK_OBJECT_HANDLE others[8];
    CK_ULONG found = 0;
    TRY(faulty_plain.C_FindObjectsInit(session, &id, 1));
    faulty_plain.C_FindObjects(session, others, COUNT_OF(others), &found);
    TRY(faulty_plain.C_FindObjectsFinal(session));
    for (CK_ULONG index = 0; index < found; index++) {
        if (!faulty_is_among(faulty_number(session, others[index], CKA_CLASS), classes)) continue;
        TRY(faulty_plain.C_DestroyObject(session, others[index]));
    }
    return CKR_OK;
}

CK_RV faulty_refuse_derivation(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key, CK_ATTRIBUTE *entries, CK_ULONG length,
    CK_OBJECT_HANDLE *secret) {
    (void)session, (void)mechanism, (void)key, (void)entries, (void)length, (void)secret;
    return CKR_FUNCTION_NOT_SUPPORTED;
}
