// Making keys, under the rules that devices have for templates.

#include "Instance.h"

#include <stdio.h>

static CK_RV applyRules(Template *template) {
    static const CK_BBOOL yes = CK_TRUE;
    static const CK_ATTRIBUTE_TYPE unusual[] = {CKA_ALWAYS_AUTHENTICATE, CKA_DESTROYABLE, CKA_UNWRAP, CKA_MODIFIABLE};
    if (VALUE(full)) return CKR_DEVICE_MEMORY;
    for (size_t index = 0; VALUE(strictTemplates) && index < COUNT_OF(unusual); index++) {
        if (faulty_template_byte(template, unusual[index]) >= 0) return CKR_ATTRIBUTE_TYPE_INVALID;
    }
    if (VALUE(extractableByDefault) && faulty_template_byte(template, CKA_EXTRACTABLE) < 0) {
        faulty_template_set(template, CKA_EXTRACTABLE, &yes, 1);
    }
    return CKR_OK;
}

static CK_RV reportMade(CK_OBJECT_HANDLE *key) {
    *key = faulty_outer_object(*key);
    VALUE(generatedKeys)++;
    return atomic_exchange(&VALUE(losesGenerationReply), 0) ? CKR_DEVICE_ERROR : CKR_OK;
}

static CK_RV makePair(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, Template *publicHalf, Template *privateHalf,
    CK_OBJECT_HANDLE *publicKey, CK_OBJECT_HANDLE *privateKey) {
    if (faulty_lacks_own_login(session)) return CKR_USER_NOT_LOGGED_IN;
    if (VALUE(yubiKey) && !faulty_current()->isOfficer) return CKR_USER_TYPE_INVALID;
    TRY(applyRules(privateHalf));
    char name[32];
    if (VALUE(rewritesIDs)) {
        CK_ULONG length = (CK_ULONG)snprintf(name, sizeof name, "keys/%ld", (long)VALUE(generatedKeys));
        faulty_template_set(publicHalf, CKA_ID, name, length);
        faulty_template_set(privateHalf, CKA_ID, name, length);
    }
    TRY(VALUE(yubiKey) ? faulty_yubikey_generate(session, mechanism, publicHalf, privateHalf, publicKey, privateKey)
                       : WRAPPED->C_GenerateKeyPair(
                             session, mechanism, publicHalf->entries, publicHalf->length, privateHalf->entries,
                             privateHalf->length, publicKey, privateKey));
    *publicKey = faulty_outer_object(*publicKey);
    return reportMade(privateKey);
}

static CK_RV generateKeyPair(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_ATTRIBUTE *publicEntries, CK_ULONG publicLength,
    CK_ATTRIBUTE *privateEntries, CK_ULONG privateLength, CK_OBJECT_HANDLE *publicKey, CK_OBJECT_HANDLE *privateKey) {
    Template publicHalf, privateHalf;
    TRY(faulty_template_copy(&publicHalf, publicEntries, publicLength));
    TRY(faulty_template_copy(&privateHalf, privateEntries, privateLength));
    TRY(faulty_enter_session(&session));
    return faulty_leave(makePair(session, mechanism, &publicHalf, &privateHalf, publicKey, privateKey));
}

static CK_RV generateKey(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_ATTRIBUTE *entries, CK_ULONG length, CK_OBJECT_HANDLE *key) {
    if (VALUE(yubiKey)) return CKR_FUNCTION_NOT_SUPPORTED;
    Template template;
    TRY(faulty_template_copy(&template, entries, length));
    TRY(applyRules(&template));
    TRY(faulty_enter_session(&session));
    CK_RV status = WRAPPED->C_GenerateKey(session, mechanism, template.entries, template.length, key);
    return faulty_leave(status == CKR_OK ? reportMade(key) : status);
}

void faulty_install_generation(CK_FUNCTION_LIST *list) {
    list->C_GenerateKeyPair = generateKeyPair;
    list->C_GenerateKey = generateKey;
}
