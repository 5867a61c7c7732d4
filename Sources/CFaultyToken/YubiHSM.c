// YubiHSM 2, after Yubico's yubihsm-shell 2.8.0. Functions named C_… are in its pkcs11/yubihsm_pkcs11.c, and the
// others in pkcs11/util_pkcs11.c.
//
// Not imitated: capabilities, domains, AES and wrap keys, and working out an imported key's public half.

#include "Instance.h"

enum { keyNumberLength = 4, shortestPassword = 8, longestPassword = 64, nativeIDLength = 2 };

// C_GetInfo_Ex
static CK_RV getInfo(CK_INFO *info) {
    TRY(faulty_plain.C_GetInfo(info));
    FILL(info->manufacturerID, "Yubico (www.yubico.com)");
    FILL(info->libraryDescription, "YubiHSM PKCS#11 Library");
    return CKR_OK;
}

// C_GetTokenInfo
static CK_RV getTokenInfo(CK_SLOT_ID slot, CK_TOKEN_INFO *info) {
    TRY(faulty_plain.C_GetTokenInfo(slot, info));
    FILL(info->manufacturerID, "Yubico (www.yubico.com)");
    FILL(info->model, "YubiHSM");
    FILL(info->label, "YubiHSM");
    FILL(info->serialNumber, VALUE(otherSerial) ? "07654321" : "01234567");
    info->flags = CKF_RNG | CKF_LOGIN_REQUIRED | CKF_USER_PIN_INITIALIZED | CKF_TOKEN_INITIALIZED;
    info->ulMinPinLen = shortestPassword;
    info->ulMaxPinLen = longestPassword;
    return CKR_OK;
}

static bool isLoggedIn(CK_SESSION_HANDLE session) {
    CK_SESSION_INFO info;
    return faulty_plain.C_GetSessionInfo(session, &info) == CKR_OK &&
           (info.state == CKS_RW_USER_FUNCTIONS || info.state == CKS_RO_USER_FUNCTIONS);
}

// C_Login and C_LoginUser. populate_cache_with_data_opaques does nothing once the cache has an entry.
static CK_RV logIn(CK_SESSION_HANDLE session, CK_USER_TYPE user, CK_BYTE *pin, CK_ULONG length) {
    if (user != CKU_USER) return CKR_USER_TYPE_INVALID;
    if (length < keyNumberLength + shortestPassword || length > keyNumberLength + longestPassword) {
        return CKR_ARGUMENTS_BAD;
    }
    TRY(faulty_plain.C_Login(session, user, pin, length));
    return faulty_current()->hasCatalog ? CKR_OK : faulty_catalog_load(session);
}

// get_id_attribute. An ID of any other length than the device's own is kept in a second object, and until the module
// has read that, it shows the two bytes that the device picked.
static CK_RV readID(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *attribute) {
    CK_BYTE bytes[256];
    CK_ATTRIBUTE id = {CKA_ID, bytes, sizeof bytes};
    if (faulty_plain.C_GetAttributeValue(session, object, &id, 1) != CKR_OK) id.ulValueLen = 0;
    if (id.ulValueLen == nativeIDLength || (id.ulValueLen > 0 && faulty_catalog_has(session, object))) {
        return faulty_answer(attribute, bytes, id.ulValueLen);
    }
    CK_ULONG digest = faulty_id_digest(&id);
    return faulty_answer(attribute, &digest, nativeIDLength);
}

// C_FindObjectsInit. A search that lists the second objects reads them, through _get_object_desc.
static CK_RV findInit(CK_SESSION_HANDLE session, CK_ATTRIBUTE *entries, CK_ULONG length) {
    Template template;
    TRY(faulty_template_copy(&template, entries, length));
    CK_OBJECT_CLASS class = faulty_template_number(&template, CKA_CLASS);
    bool listsData = class == CKO_DATA || class == CK_UNAVAILABLE_INFORMATION;
    if (listsData && isLoggedIn(session)) TRY(faulty_catalog_load(session));
    const CK_ATTRIBUTE *id = faulty_template_find(&template, CKA_ID);
    NOTES(session).wantedID = id ? faulty_id_digest(id) : 0;
    faulty_template_keep(&template, TYPES(CKA_CLASS, CKA_LABEL, CKA_SIGN, CKA_DECRYPT, CKA_VALUE));
    return faulty_plain.C_FindObjectsInit(session, template.entries, template.length);
}

// Before login a search succeeds, and finds nothing at all.
static bool isShown(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    if (!isLoggedIn(session)) return false;
    CK_BYTE bytes[256];
    CK_ATTRIBUTE id = {CKA_ID, bytes, sizeof bytes};
    CK_ULONG wanted = NOTES(session).wantedID;
    return wanted == 0 || (readID(session, object, &id) == CKR_OK && faulty_id_digest(&id) == wanted);
}

static CK_RV find(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE *objects, CK_ULONG capacity, CK_ULONG *length) {
    return faulty_find_shown(isShown, session, objects, capacity, length);
}

// get_attribute_secret_key, get_attribute_public_key and get_attribute_opaque
static CK_RV readAttribute(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *attribute) {
    static const char application[] = "Opaque object";
    CK_OBJECT_CLASS class = faulty_number(session, object, CKA_CLASS);
    if (attribute->type == CKA_ID) return readID(session, object, attribute);
    if (attribute->type == CKA_APPLICATION && class == CKO_DATA) {
        return faulty_answer(attribute, application, strlen(application));
    }
    if (attribute->type == CKA_KEY_TYPE && class == CKO_SECRET_KEY) {
        return faulty_answer(attribute, &(CK_KEY_TYPE){CKK_SHA256_HMAC}, sizeof(CK_KEY_TYPE));
    }
    return faulty_plain.C_GetAttributeValue(session, object, attribute, 1);
}

static CK_RV getAttributes(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *entries, CK_ULONG length) {
    return faulty_read_each(readAttribute, session, object, entries, length);
}

/// Refuses a template unless each attribute is in one of the lists, with the value that its list demands.
static CK_RV check(
    const Template *template, const CK_ULONG *onlyTrue, const CK_ULONG *onlyFalse, const CK_ULONG *free) {
    for (CK_ULONG index = 0; index < template->length; index++) {
        CK_ATTRIBUTE_TYPE type = template->entries[index].type;
        if (faulty_is_among(type, free) || faulty_is_among(type, TYPES(CKA_CLASS, CKA_ID, CKA_LABEL))) continue;
        bool demanded = faulty_is_among(type, onlyTrue);
        if (!demanded && !faulty_is_among(type, onlyFalse)) return CKR_ATTRIBUTE_TYPE_INVALID;
        if (faulty_template_byte(template, type) != demanded) return CKR_ATTRIBUTE_VALUE_INVALID;
    }
    return CKR_OK;
}

#define GUARDS TYPES(CKA_TOKEN, CKA_PRIVATE, CKA_SENSITIVE, CKA_DESTROYABLE)
#define NEVER CKA_MODIFIABLE, CKA_COPYABLE, CKA_SIGN_RECOVER, CKA_VERIFY_RECOVER, CKA_WRAP, CKA_UNWRAP, CKA_ENCRYPT

// The device guards every key, and grants only the uses that were asked for.
static void guard(Template *key) {
    for (const CK_ULONG *type = GUARDS; *type != END_OF_TYPES; type++) faulty_template_set_flag(key, *type, true);
    for (const CK_ULONG *use = TYPES(CKA_SIGN, CKA_DECRYPT, CKA_DERIVE, CKA_EXTRACTABLE); *use != END_OF_TYPES; use++) {
        faulty_template_set_flag(key, *use, faulty_template_byte(key, *use) > 0);
    }
}

// C_GenerateKey and parse_hmac_template. get_session gives this status to a session that is not logged in.
static CK_RV generateKey(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_ATTRIBUTE *entries, CK_ULONG length, CK_OBJECT_HANDLE *key) {
    static const CK_ULONG genericSecret = CKK_GENERIC_SECRET, size = 32;
    if (!isLoggedIn(session)) return CKR_SESSION_READ_ONLY;
    Template template;
    TRY(faulty_template_copy(&template, entries, length));
    if (!faulty_template_find(&template, CKA_CLASS) || !faulty_template_find(&template, CKA_KEY_TYPE)) {
        return CKR_TEMPLATE_INCOMPLETE;
    }
    if (faulty_template_number(&template, CKA_KEY_TYPE) != CKK_SHA256_HMAC) return CKR_ATTRIBUTE_VALUE_INVALID;
    TRY(check(
        &template, GUARDS, TYPES(NEVER, CKA_DECRYPT, CKA_DERIVE, CKA_ALWAYS_AUTHENTICATE),
        TYPES(CKA_KEY_TYPE, CKA_SIGN, CKA_VERIFY, CKA_SUBJECT, CKA_EXTRACTABLE)));
    faulty_template_keep(&template, TYPES(CKA_CLASS, CKA_ID, CKA_LABEL, CKA_SIGN, CKA_VERIFY, CKA_EXTRACTABLE));
    guard(&template);
    faulty_template_set(&template, CKA_KEY_TYPE, &genericSecret, sizeof genericSecret);
    faulty_template_set(&template, CKA_VALUE_LEN, &size, sizeof size);
    TRY(faulty_plain.C_GenerateKey(session, mechanism, template.entries, template.length, key));
    faulty_catalog_add(session, *key);
    return CKR_OK;
}

// parse_rsa_generate_template, parse_ec_generate_template and parse_ed_generate_template
static CK_RV checkPair(CK_MECHANISM_TYPE mechanism, const Template *publicHalf, const Template *privateHalf) {
    bool isRSA = mechanism == CKM_RSA_PKCS_KEY_PAIR_GEN, isEC = mechanism == CKM_EC_KEY_PAIR_GEN;
#define PUBLIC CKA_KEY_TYPE, CKA_TOKEN, CKA_VERIFY
    TRY(check(
        publicHalf, TYPES(CKA_EXTRACTABLE, CKA_DESTROYABLE),
        TYPES(NEVER, CKA_PRIVATE, CKA_SENSITIVE, CKA_DECRYPT, CKA_SIGN, CKA_DERIVE, CKA_ALWAYS_AUTHENTICATE),
        isRSA  ? TYPES(PUBLIC, CKA_MODULUS_BITS, CKA_PUBLIC_EXPONENT, CKA_ENCRYPT, CKA_WRAP, CKA_UNWRAP)
        : isEC ? TYPES(PUBLIC, CKA_EC_PARAMS, CKA_DERIVE)
               : TYPES(PUBLIC, CKA_EC_PARAMS, CKA_SUBJECT)));
#define PRIVATE CKA_KEY_TYPE, CKA_SIGN, CKA_EXTRACTABLE, CKA_SUBJECT
    return check(
        privateHalf, GUARDS, TYPES(NEVER, CKA_VERIFY, CKA_DECRYPT, CKA_DERIVE),
        isRSA  ? TYPES(PRIVATE, CKA_DERIVE, CKA_DECRYPT, CKA_UNWRAP)
        : isEC ? TYPES(PRIVATE, CKA_DERIVE)
               : TYPES(PRIVATE));
}

// C_GenerateKeyPair
static CK_RV generateKeyPair(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_ATTRIBUTE *publicEntries, CK_ULONG publicLength,
    CK_ATTRIBUTE *privateEntries, CK_ULONG privateLength, CK_OBJECT_HANDLE *publicKey, CK_OBJECT_HANDLE *privateKey) {
    if (!isLoggedIn(session)) return CKR_SESSION_READ_ONLY;
    Template publicHalf, privateHalf;
    TRY(faulty_template_copy(&publicHalf, publicEntries, publicLength));
    TRY(faulty_template_copy(&privateHalf, privateEntries, privateLength));
    TRY(checkPair(mechanism->mechanism, &publicHalf, &privateHalf));
    guard(&privateHalf);
    faulty_template_set_flag(&publicHalf, CKA_TOKEN, true);
    faulty_template_set_flag(&publicHalf, CKA_PRIVATE, false);
    TRY(faulty_plain.C_GenerateKeyPair(
        session, mechanism, publicHalf.entries, publicHalf.length, privateHalf.entries, privateHalf.length, publicKey,
        privateKey));
    faulty_catalog_add(session, *privateKey);
    return CKR_OK;
}

// C_CreateObject
static CK_RV create(CK_SESSION_HANDLE session, CK_ATTRIBUTE *entries, CK_ULONG length, CK_OBJECT_HANDLE *object) {
    if (!isLoggedIn(session)) return CKR_SESSION_READ_ONLY;
    Template template;
    TRY(faulty_template_copy(&template, entries, length));
    CK_OBJECT_CLASS class = faulty_template_number(&template, CKA_CLASS);
    if (class == CKO_DATA || class == CKO_CERTIFICATE) {
        TRY(check(
            &template, TYPES(CKA_DESTROYABLE), TYPES(CKA_PRIVATE, CKA_SENSITIVE, CKA_COPYABLE),
            TYPES(
                CKA_VALUE, CKA_CERTIFICATE_TYPE, CKA_TOKEN, CKA_APPLICATION, CKA_OBJECT_ID, CKA_SUBJECT, CKA_ISSUER,
                CKA_SERIAL_NUMBER, CKA_EXTRACTABLE)));
        faulty_template_set_flag(&template, CKA_PRIVATE, false);
    }
    // SoftHSM's data objects have no ID.
    if (class == CKO_DATA) faulty_template_keep(&template, TYPES(CKA_CLASS, CKA_LABEL, CKA_VALUE, CKA_PRIVATE));
    if (class == CKO_PRIVATE_KEY) guard(&template);
    faulty_template_set_flag(&template, CKA_TOKEN, true);
    TRY(faulty_plain.C_CreateObject(session, template.entries, template.length, object));
    faulty_catalog_add(session, *object);
    return CKR_OK;
}

// C_DestroyObject. The two halves are one object on the device, and only the private one's handle deletes it.
static CK_RV destroy(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    if (!isLoggedIn(session)) return CKR_USER_NOT_LOGGED_IN;
    switch (faulty_number(session, object, CKA_CLASS)) {
    case CKO_PUBLIC_KEY: return CKR_OK;
    case CKO_PRIVATE_KEY: return faulty_destroy_with(TYPES(CKO_PUBLIC_KEY), session, object);
    default: return faulty_plain.C_DestroyObject(session, object);
    }
}

void faulty_install_yubihsm(CK_FUNCTION_LIST *list) {
    list->C_GetInfo = getInfo;
    list->C_GetTokenInfo = getTokenInfo;
    list->C_Login = logIn;
    list->C_FindObjectsInit = findInit;
    list->C_FindObjects = find;
    list->C_GetAttributeValue = getAttributes;
    list->C_GenerateKey = generateKey;
    list->C_GenerateKeyPair = generateKeyPair;
    list->C_CreateObject = create;
    list->C_DestroyObject = destroy;
}
