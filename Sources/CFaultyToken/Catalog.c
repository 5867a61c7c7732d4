// The IDs that a process knows, for modules that read the token's list of objects once.

#include "Instance.h"

CK_ULONG faulty_id_digest(const CK_ATTRIBUTE *id) {
    const CK_BYTE *bytes = id->pValue;
    CK_ULONG digest = id->ulValueLen;
    for (CK_ULONG index = 0; index < id->ulValueLen; index++) digest = digest * 1000003 + bytes[index];
    return digest << 1 | 1;
}

// SoftHSM's handles of private objects change at each login, so they cannot stand for the objects.
static CK_ULONG digestOf(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    CK_BYTE bytes[256];
    CK_ATTRIBUTE id = {CKA_ID, bytes, sizeof bytes};
    return faulty_plain.C_GetAttributeValue(session, object, &id, 1) == CKR_OK ? faulty_id_digest(&id) : 0;
}

static bool lookUp(CK_ULONG digest, bool adds) {
    FaultyToken *token = faulty_current();
    pthread_mutex_lock(&token->mutex);
    size_t index = 0;
    while (index < token->catalogLength && token->catalog[index] != digest) index++;
    bool isKnown = index < token->catalogLength;
    if (adds && !isKnown && index < catalogCapacity) token->catalog[token->catalogLength++] = digest;
    pthread_mutex_unlock(&token->mutex);
    return isKnown;
}

void faulty_catalog_add(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) { lookUp(digestOf(session, object), true); }

bool faulty_catalog_has(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    CK_ULONG digest = digestOf(session, object);
    return digest == 0 || lookUp(digest, false);
}

CK_RV faulty_catalog_load(CK_SESSION_HANDLE session) {
    TRY(faulty_plain.C_FindObjectsInit(session, NULL, 0));
    CK_OBJECT_HANDLE object;
    CK_ULONG found = 0;
    while (faulty_plain.C_FindObjects(session, &object, 1, &found) == CKR_OK && found > 0) {
        faulty_catalog_add(session, object);
    }
    faulty_current()->hasCatalog = true;
    return faulty_plain.C_FindObjectsFinal(session);
}

void faulty_catalog_clear(void) {
    FaultyToken *token = faulty_current();
    pthread_mutex_lock(&token->mutex);
    token->catalogLength = 0;
    token->hasCatalog = false;
    pthread_mutex_unlock(&token->mutex);
}
