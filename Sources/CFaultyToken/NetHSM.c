// NetHSM, after Nitrokey's nethsm-pkcs11 2.2.0. Paths are under its pkcs11/src. The configuration names an operator,
// whose password is the PIN, and an administrator, whose password it holds only with `configuredAdministrator`.
//
// Not imitated: that a key which another process deleted stays listed, that the list is read again after an hour, and
// working out an imported key's public half.

#include "Instance.h"

static const char administratorPassword[] = "administrator's password";

static const CK_ULONG mechanisms[] = {
    CKM_AES_CBC, CKM_RSA_X_509, CKM_RSA_PKCS, CKM_SHA256_RSA_PKCS, CKM_RSA_PKCS_PSS, CKM_RSA_PKCS_OAEP, CKM_EDDSA,
    CKM_ECDSA, CKM_AES_KEY_GEN, CKM_RSA_PKCS_KEY_PAIR_GEN, CKM_EC_KEY_PAIR_GEN, CKM_EC_EDWARDS_KEY_PAIR_GEN,
    CKM_GENERIC_SECRET_KEY_GEN, END_OF_TYPES};

// defs.rs
static CK_RV getInfo(CK_INFO *info) {
    TRY(faulty_plain.C_GetInfo(info));
    FILL(info->manufacturerID, "Nitrokey");
    FILL(info->libraryDescription, "Nitrokey NetHsm PKCS#11 library");
    return CKR_OK;
}

// defs.rs, MECHANISM_LIST, without most of those that hash.
static CK_RV getMechanismList(CK_SLOT_ID slot, CK_MECHANISM_TYPE *types, CK_ULONG *length) {
    (void)slot;
    return faulty_list_mechanisms(mechanisms, types, length);
}

// api/token.rs, get_token_info. The server supplies the manufacturer and the model.
static CK_RV getTokenInfo(CK_SLOT_ID slot, CK_TOKEN_INFO *info) {
    TRY(faulty_plain.C_GetTokenInfo(slot, info));
    FILL(info->manufacturerID, "Nitrokey GmbH");
    FILL(info->model, "NetHSM");
    FILL(info->label, "LocalHSM");
    const char *serial = VALUE(otherSerial) ? "9876543210" : "0123456789";
    FILL(info->serialNumber, VALUE(configuredAdministrator) ? serial : "unknown");
    info->flags = CKF_RNG | CKF_LOGIN_REQUIRED | CKF_USER_PIN_INITIALIZED | CKF_TOKEN_INITIALIZED;
    info->ulMinPinLen = info->ulMaxPinLen = 0;
    return CKR_OK;
}

static bool isAdministrator(CK_SESSION_HANDLE session) {
    return VALUE(configuredAdministrator) || NOTES(session).isAdministrator;
}

// backend/login.rs, LoginCtx::login. Each session logs in by itself, and a request that fails gives one status, whether
// the server refused the password or was never reached.
static CK_RV logIn(CK_SESSION_HANDLE session, CK_USER_TYPE user, CK_BYTE *pin, CK_ULONG length) {
    FaultyToken *token = faulty_current();
    TRY(faulty_plain.C_GetSessionInfo(session, &(CK_SESSION_INFO){0}));
    if (user == CKU_CONTEXT_SPECIFIC) return CKR_USER_TYPE_INVALID;
    const void *password = user == CKU_SO ? (const void *)administratorPassword : token->pin;
    bool isRight = length == (user == CKU_SO ? strlen(administratorPassword) : token->pinLength) &&
                   memcmp(pin, password, length) == 0;
    *(user == CKU_SO ? &NOTES(session).isAdministrator : &NOTES(session).isOperator) = isRight;
    if (faulty_count_login() != CKR_OK) return CKR_USER_TYPE_INVALID;
    VALUE(wrongPINs) = isRight ? 0 : VALUE(wrongPINs) + 1;
    return isRight ? CKR_OK : CKR_USER_TYPE_INVALID;
}

// backend/login.rs, LoginCtx::logout, which keeps the passwords. As in LoginCtx::new, a session also reports that the
// user is logged in before any login.
static CK_RV logOut(CK_SESSION_HANDLE session) { return faulty_plain.C_GetSessionInfo(session, &(CK_SESSION_INFO){0}); }

// backend/key.rs, parse_attributes, and backend/object.rs, parse_key_requirements. ID and label are one name.
static bool name(Template *template, const Template *source) {
    const CK_ATTRIBUTE *found = faulty_template_find(source, CKA_ID);
    if (!found) found = faulty_template_find(source, CKA_LABEL);
    if (!found) return false;
    CK_ATTRIBUTE chosen = *found;
    faulty_template_set(template, CKA_ID, chosen.pValue, chosen.ulValueLen);
    faulty_template_set(template, CKA_LABEL, chosen.pValue, chosen.ulValueLen);
    return true;
}

// backend/session.rs, find_key and fetch_all_keys. The list is read once, but a name that it lacks is asked for.
static CK_RV findInit(CK_SESSION_HANDLE session, CK_ATTRIBUTE *entries, CK_ULONG length) {
    Template template;
    TRY(faulty_template_copy(&template, entries, length));
    bool isByName = name(&template, &template);
    bool isCached = faulty_current()->hasCatalog;
    if (!isCached && !NOTES(session).isOperator && !isAdministrator(session)) return CKR_USER_NOT_LOGGED_IN;
    if (!isCached && !isByName) TRY(faulty_catalog_load(session));
    NOTES(session).wantedID = isByName ? faulty_id_digest(faulty_template_find(&template, CKA_ID)) : 0;
    faulty_template_keep(&template, TYPES(CKA_CLASS, CKA_ID));
    return faulty_plain.C_FindObjectsInit(session, template.entries, template.length);
}

static bool isShown(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    if (NOTES(session).wantedID) faulty_catalog_add(session, object);
    return faulty_catalog_has(session, object);
}

static CK_RV find(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE *objects, CK_ULONG capacity, CK_ULONG *length) {
    return faulty_find_shown(isShown, session, objects, capacity, length);
}

// backend/db/object.rs, from_key_data and fill_attr_template. An attribute that an object lacks is no error.
static CK_RV readAttribute(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *attribute) {
    if (attribute->type == CKA_LOCAL) return faulty_answer_flag(attribute, false);
    if (attribute->type == CKA_VALUE && faulty_number(session, object, CKA_CLASS) != CKO_CERTIFICATE) {
        return faulty_answer(attribute, "", 0);
    }
    CK_RV status = faulty_plain.C_GetAttributeValue(session, object, attribute, 1);
    return status == CKR_ATTRIBUTE_TYPE_INVALID ? CKR_OK : status;
}

static CK_RV getAttributes(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *entries, CK_ULONG length) {
    return faulty_read_each(readAttribute, session, object, entries, length);
}

static void guard(Template *key) {
    faulty_template_set_flag(key, CKA_TOKEN, true);
    faulty_template_set_flag(key, CKA_PRIVATE, true);
    faulty_template_set_flag(key, CKA_SENSITIVE, true);
    faulty_template_set_flag(key, CKA_EXTRACTABLE, false);
}

// backend/key.rs, generate_key_from_template, and backend/mechanism.rs, get_all_possible_api_mechs. Whatever the
// template asks for, a secret key is for AES alone.
static CK_RV generateKey(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_ATTRIBUTE *entries, CK_ULONG length, CK_OBJECT_HANDLE *key) {
    if (!isAdministrator(session)) return CKR_USER_NOT_LOGGED_IN;
    Template template;
    TRY(faulty_template_copy(&template, entries, length));
    name(&template, &template);
    faulty_template_keep(&template, TYPES(CKA_ID, CKA_LABEL, CKA_VALUE_LEN));
    guard(&template);
    faulty_template_set_flag(&template, CKA_SIGN, false);
    TRY(faulty_plain.C_GenerateKey(session, mechanism, template.entries, template.length, key));
    faulty_catalog_add(session, *key);
    return CKR_OK;
}

// The same two. A pair gets every use of its type, and an EC key claims to derive.
static CK_RV generateKeyPair(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_ATTRIBUTE *publicEntries, CK_ULONG publicLength,
    CK_ATTRIBUTE *privateEntries, CK_ULONG privateLength, CK_OBJECT_HANDLE *publicKey, CK_OBJECT_HANDLE *privateKey) {
    if (!isAdministrator(session)) return CKR_USER_NOT_LOGGED_IN;
    Template publicHalf, privateHalf;
    TRY(faulty_template_copy(&publicHalf, publicEntries, publicLength));
    TRY(faulty_template_copy(&privateHalf, privateEntries, privateLength));
    faulty_template_keep(&publicHalf, TYPES(CKA_EC_PARAMS, CKA_MODULUS_BITS));
    faulty_template_keep(&privateHalf, TYPES(CKA_ID, CKA_LABEL));
    name(&publicHalf, &privateHalf);
    name(&privateHalf, &privateHalf);
    faulty_template_set_flag(&publicHalf, CKA_TOKEN, true);
    faulty_template_set_flag(&publicHalf, CKA_PRIVATE, false);
    guard(&privateHalf);
    bool isRSA = mechanism->mechanism == CKM_RSA_PKCS_KEY_PAIR_GEN;
    faulty_template_set_flag(&privateHalf, CKA_DECRYPT, isRSA);
    faulty_template_set_flag(&privateHalf, CKA_DERIVE, !isRSA);
    TRY(faulty_plain.C_GenerateKeyPair(
        session, mechanism, publicHalf.entries, publicHalf.length, privateHalf.entries, privateHalf.length, publicKey,
        privateKey));
    faulty_catalog_add(session, *privateKey);
    return CKR_OK;
}

// backend/key.rs, create_key_from_template
static CK_RV create(CK_SESSION_HANDLE session, CK_ATTRIBUTE *entries, CK_ULONG length, CK_OBJECT_HANDLE *object) {
    if (!isAdministrator(session)) return CKR_USER_NOT_LOGGED_IN;
    Template template;
    TRY(faulty_template_copy(&template, entries, length));
    CK_OBJECT_CLASS class = faulty_template_number(&template, CKA_CLASS);
    if (class == CKO_DATA || class == CKO_PUBLIC_KEY) return CKR_ATTRIBUTE_VALUE_INVALID;
    name(&template, &template);
    if (class != CKO_CERTIFICATE) guard(&template);
    TRY(faulty_plain.C_CreateObject(session, template.entries, template.length, object));
    faulty_catalog_add(session, *object);
    return CKR_OK;
}

// backend/session.rs, delete_object
static CK_RV destroy(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    if (!isAdministrator(session)) return CKR_USER_NOT_LOGGED_IN;
    switch (faulty_number(session, object, CKA_CLASS)) {
    case CK_UNAVAILABLE_INFORMATION: return CKR_KEY_HANDLE_INVALID;
    case CKO_PUBLIC_KEY: return CKR_OK;
    case CKO_PRIVATE_KEY: return faulty_destroy_with(TYPES(CKO_PUBLIC_KEY, CKO_CERTIFICATE), session, object);
    default: return faulty_plain.C_DestroyObject(session, object);
    }
}

// api/sign.rs, sign_init, and backend/sign.rs, SignCtx::init
static CK_RV begin(CK_C_SignInit start, CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    if (!faulty_is_among(mechanism->mechanism, mechanisms)) return CKR_MECHANISM_INVALID;
    return NOTES(session).isOperator ? start(session, mechanism, key) : CKR_USER_NOT_LOGGED_IN;
}

static CK_RV signInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    return begin(faulty_plain.C_SignInit, session, mechanism, key);
}

static CK_RV decryptInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    return begin(faulty_plain.C_DecryptInit, session, mechanism, key);
}

void faulty_install_nethsm(CK_FUNCTION_LIST *list) {
    list->C_GetInfo = getInfo;
    list->C_GetMechanismList = getMechanismList;
    list->C_GetTokenInfo = getTokenInfo;
    list->C_OpenSession = faulty_open_logged_in;
    list->C_Login = logIn;
    list->C_Logout = logOut;
    list->C_FindObjectsInit = findInit;
    list->C_FindObjects = find;
    list->C_GetAttributeValue = getAttributes;
    list->C_GenerateKey = generateKey;
    list->C_GenerateKeyPair = generateKeyPair;
    list->C_CreateObject = create;
    list->C_DestroyObject = destroy;
    list->C_SignInit = signInit;
    list->C_DecryptInit = decryptInit;
    list->C_DeriveKey = faulty_refuse_derivation;
}
