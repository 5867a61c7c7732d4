// Storing, finding, reading and destroying objects.

#include "Instance.h"

static CK_RV store(CK_SESSION_HANDLE session, Template *template, CK_OBJECT_HANDLE *object) {
    if (faulty_lacks_own_login(session)) return CKR_USER_NOT_LOGGED_IN;
    if (VALUE(full)) return CKR_DEVICE_MEMORY;
    TRY(VALUE(yubiKey) ? faulty_yubikey_create(session, template, object)
                       : WRAPPED->C_CreateObject(session, template->entries, template->length, object));
    *object = faulty_outer_object(*object);
    return CKR_OK;
}

static CK_RV create(CK_SESSION_HANDLE session, CK_ATTRIBUTE *entries, CK_ULONG length, CK_OBJECT_HANDLE *object) {
    Template template;
    TRY(faulty_template_copy(&template, entries, length));
    TRY(faulty_enter_session(&session));
    return faulty_leave(store(session, &template, object));
}

static CK_RV findInit(CK_SESSION_HANDLE session, CK_ATTRIBUTE *entries, CK_ULONG length) {
    TRY(faulty_enter_session(&session));
    return faulty_leave(WRAPPED->C_FindObjectsInit(session, entries, length));
}

static bool isHidden(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    CK_ULONG hidden = faulty_current()->hiddenSlots;
    return VALUE(otherContents) || (hidden && hidden >> faulty_yubikey_slot(session, object) & 1);
}

static CK_RV find(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE *objects, CK_ULONG capacity, CK_ULONG *length) {
    TRY(faulty_enter_session(&session));
    for (*length = 0; *length < capacity;) {
        CK_OBJECT_HANDLE object;
        CK_ULONG found = 0;
        CK_RV status = WRAPPED->C_FindObjects(session, &object, 1, &found);
        if (status != CKR_OK || found == 0) return faulty_leave(status);
        if (!isHidden(session, object)) objects[(*length)++] = faulty_outer_object(object);
    }
    return faulty_leave(CKR_OK);
}

static CK_RV findFinal(CK_SESSION_HANDLE session) {
    TRY(faulty_enter_session(&session));
    return faulty_leave(WRAPPED->C_FindObjectsFinal(session));
}

static CK_RV readBarePoint(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *attribute) {
    CK_BYTE der[140];
    CK_ATTRIBUTE wrapped = {CKA_EC_POINT, der, sizeof der};
    TRY(WRAPPED->C_GetAttributeValue(session, object, &wrapped, 1));
    CK_ULONG header = der[1] == 0x81 ? 3 : 2;
    return faulty_answer(attribute, der + header, wrapped.ulValueLen - header);
}

static CK_RV readAttribute(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *attribute) {
    CK_ATTRIBUTE_TYPE type = attribute->type;
    bool isAnswered = false;
    CK_RV status = faulty_read_derived(object, attribute, &isAnswered);
    if (isAnswered) return status;
    if (VALUE(yubiKey) && (type == YUBIKEY_PIN_POLICY || type == YUBIKEY_TOUCH_POLICY)) {
        CK_BYTE policy = faulty_yubikey_policy(session, object, type);
        return faulty_answer(attribute, &policy, 1);
    }
    if (VALUE(missingAttributes) && (type == CKA_ALWAYS_AUTHENTICATE || type == CKA_DESTROYABLE || type == CKA_LABEL)) {
        attribute->ulValueLen = CK_UNAVAILABLE_INFORMATION;
        return CKR_ATTRIBUTE_TYPE_INVALID;
    }
    if (VALUE(barePoints) && type == CKA_EC_POINT) return readBarePoint(session, object, attribute);
    return WRAPPED->C_GetAttributeValue(session, object, attribute, 1);
}

static CK_RV getAttributes(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *entries, CK_ULONG length) {
    TRY(faulty_enter_session(&session));
    if (faulty_is_stale(object)) return faulty_leave(CKR_OBJECT_HANDLE_INVALID);
    CK_RV outcome = CKR_OK;
    for (CK_ULONG index = 0; index < length; index++) {
        CK_RV status = readAttribute(session, faulty_inner(object), &entries[index]);
        if (status != CKR_OK) outcome = status;
    }
    return faulty_leave(outcome);
}

static CK_RV destroyOrHide(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    faulty_forget_derived(object);
    if (!VALUE(yubiKey)) return WRAPPED->C_DestroyObject(session, object);
    if (object == YUBIKEY_SECRET_HANDLE) return CKR_OK;
    if (!faulty_current()->isOfficer) return CKR_USER_TYPE_INVALID;
    faulty_current()->hiddenSlots |= 1UL << faulty_yubikey_slot(session, object);
    return CKR_OK;
}

static CK_RV destroy(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    TRY(faulty_enter_session(&session));
    if (faulty_is_stale(object)) return faulty_leave(CKR_OBJECT_HANDLE_INVALID);
    return faulty_leave(destroyOrHide(session, faulty_inner(object)));
}

void faulty_install_objects(CK_FUNCTION_LIST *list) {
    list->C_CreateObject = create;
    list->C_FindObjectsInit = findInit;
    list->C_FindObjects = find;
    list->C_FindObjectsFinal = findFinal;
    list->C_GetAttributeValue = getAttributes;
    list->C_DestroyObject = destroy;
}
