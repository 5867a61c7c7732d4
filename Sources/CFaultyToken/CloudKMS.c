// Google Cloud KMS, after kms-integrations 1.9. Paths are under its kmsp11.
//
// Each key has one algorithm. SoftHSM has no attribute for it, so here the number that ends the key's ID, which is a
// version's number in the service, is that of the algorithm. Keys are put on the wrapped token with another tool.
//
// Not imitated: making a key from Google's own template, and keys for HMAC and AES.

#include "Instance.h"

#include <stdlib.h>

#define KMS_ALGORITHM 0x8001E101UL
#define KMS_PROTECTION_LEVEL 0x8001E102UL
#define KMS_KEY_BACKEND 0x8001E103UL

typedef struct {
    /// The first takes a digest, and the second hashes by itself.
    CK_MECHANISM_TYPE mechanisms[2];
    /// Zero where the input is not checked.
    CK_ULONG digestLength;
} Algorithm;

// algorithm_details.cc, and the numbers of kmsp11.h
static Algorithm algorithmNumbered(CK_ULONG number) {
    switch (number) {
    case 2: case 3: case 4: return (Algorithm){{CKM_RSA_PKCS_PSS, CKM_SHA256_RSA_PKCS_PSS}, 32};
    case 5: case 6: case 7: return (Algorithm){{CKM_RSA_PKCS, CKM_SHA256_RSA_PKCS}, 32};
    case 8: case 9: case 10: return (Algorithm){{CKM_RSA_PKCS_OAEP, CKM_RSA_PKCS_OAEP}, 32};
    case 12: return (Algorithm){{CKM_ECDSA, CKM_ECDSA_SHA256}, 32};
    case 13: return (Algorithm){{CKM_ECDSA, CKM_ECDSA_SHA384}, 48};
    case 15: return (Algorithm){{CKM_RSA_PKCS_PSS, CKM_SHA512_RSA_PKCS_PSS}, 64};
    case 16: return (Algorithm){{CKM_RSA_PKCS, CKM_SHA512_RSA_PKCS}, 64};
    case 17: return (Algorithm){{CKM_RSA_PKCS_OAEP, CKM_RSA_PKCS_OAEP}, 64};
    case 28: case 29: case 30: return (Algorithm){{CKM_RSA_PKCS, CKM_RSA_PKCS}, 0};
    default: return (Algorithm){{END_OF_TYPES, END_OF_TYPES}, 0};
    }
}

static CK_ULONG algorithmNumber(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE key) {
    char id[256] = {0};
    faulty_plain.C_GetAttributeValue(session, key, &(CK_ATTRIBUTE){CKA_ID, id, sizeof id - 1}, 1);
    const char *lastPart = strrchr(id, '/');
    return lastPart ? strtoul(lastPart + 1, NULL, 10) : 0;
}

// provider.cc, NewCkInfo
static CK_RV getInfo(CK_INFO *info) {
    TRY(faulty_plain.C_GetInfo(info));
    FILL(info->manufacturerID, "Google");
    FILL(info->libraryDescription, "Cryptoki Library for Cloud KMS");
    return CKR_OK;
}

// token.cc, NewTokenInfo. No login is required.
static CK_RV getTokenInfo(CK_SLOT_ID slot, CK_TOKEN_INFO *info) {
    TRY(faulty_plain.C_GetTokenInfo(slot, info));
    FILL(info->manufacturerID, "Google");
    FILL(info->model, "Cloud KMS Token");
    FILL(info->label, "key ring");
    FILL(info->serialNumber, "0000000000000000");
    info->flags = CKF_RNG | CKF_USER_PIN_INITIALIZED | CKF_TOKEN_INITIALIZED | CKF_SO_PIN_LOCKED;
    info->ulMinPinLen = info->ulMaxPinLen = 0;
    return CKR_OK;
}

static CK_RV getMechanismList(CK_SLOT_ID slot, CK_MECHANISM_TYPE *types, CK_ULONG *length) {
    (void)slot;
    return faulty_list_mechanisms(
        TYPES(
            CKM_RSA_PKCS_KEY_PAIR_GEN, CKM_EC_KEY_PAIR_GEN, CKM_GENERIC_SECRET_KEY_GEN, CKM_ECDSA, CKM_RSA_PKCS,
            CKM_RSA_PKCS_PSS, CKM_RSA_PKCS_OAEP, CKM_SHA256_HMAC),
        types, length);
}

// token.cc, Token::New, which reads the key ring once.
static CK_RV openSession(CK_SLOT_ID slot, CK_FLAGS flags, void *context, CK_NOTIFY notify, CK_SESSION_HANDLE *session) {
    TRY(faulty_open_logged_in(slot, flags, context, notify, session));
    return faulty_current()->hasCatalog ? CKR_OK : faulty_catalog_load(*session);
}

static CK_RV find(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE *objects, CK_ULONG capacity, CK_ULONG *length) {
    return faulty_find_shown(faulty_catalog_has, session, objects, capacity, length);
}

// session.cc, Session::info
static CK_RV getSessionInfo(CK_SESSION_HANDLE session, CK_SESSION_INFO *info) {
    TRY(faulty_plain.C_GetSessionInfo(session, info));
    if (faulty_current()->isLoggedIn) return CKR_OK;
    info->state = info->flags & CKF_RW_SESSION ? CKS_RW_PUBLIC_SESSION : CKS_RO_PUBLIC_SESSION;
    return CKR_OK;
}

// token.cc, Token::Login, which never sees the PIN.
static CK_RV logIn(CK_SESSION_HANDLE session, CK_USER_TYPE user, CK_BYTE *pin, CK_ULONG length) {
    (void)session, (void)pin, (void)length;
    TRY(faulty_count_login());
    if (user != CKU_USER) return user == CKU_SO ? CKR_PIN_LOCKED : CKR_OPERATION_NOT_INITIALIZED;
    return atomic_exchange(&faulty_current()->isLoggedIn, true) ? CKR_USER_ALREADY_LOGGED_IN : CKR_OK;
}

static CK_RV logOut(CK_SESSION_HANDLE session) {
    (void)session;
    return atomic_exchange(&faulty_current()->isLoggedIn, false) ? CKR_OK : CKR_USER_NOT_LOGGED_IN;
}

// object.cc, AddStorageAttributes, AddKeyAttributes and AddPrivateKeyAttributes
static CK_RV readAttribute(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *attribute) {
    CK_ULONG number = algorithmNumber(session, object);
    Algorithm algorithm = algorithmNumbered(number);
    bool isPrivateHalf = faulty_number(session, object, CKA_CLASS) == CKO_PRIVATE_KEY;
    bool decrypts = algorithm.mechanisms[0] == CKM_RSA_PKCS_OAEP;
    switch (attribute->type) {
    case KMS_ALGORITHM: return faulty_answer(attribute, &number, sizeof number);
    case CKA_ALLOWED_MECHANISMS: {
        size_t count = algorithm.mechanisms[0] == algorithm.mechanisms[1] ? 1 : 2;
        return faulty_answer(attribute, algorithm.mechanisms, count * sizeof(CK_MECHANISM_TYPE));
    }
    case CKA_PRIVATE: case CKA_DERIVE: return faulty_answer_flag(attribute, false);
    case CKA_DESTROYABLE: return faulty_answer_flag(attribute, isPrivateHalf);
    case CKA_SIGN: return faulty_answer_flag(attribute, isPrivateHalf && !decrypts);
    case CKA_DECRYPT: return faulty_answer_flag(attribute, isPrivateHalf && decrypts);
    default: return faulty_plain.C_GetAttributeValue(session, object, attribute, 1);
    }
}

static CK_RV getAttributes(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *entries, CK_ULONG length) {
    return faulty_read_each(readAttribute, session, object, entries, length);
}

// session.cc, ExtractKeyGenerationParams
static CK_RV generateKey(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_ATTRIBUTE *entries, CK_ULONG length, CK_OBJECT_HANDLE *key) {
    (void)session, (void)mechanism, (void)key;
    Template template;
    TRY(faulty_template_copy(&template, entries, length));
    faulty_template_keep(&template, TYPES(CKA_LABEL, KMS_ALGORITHM, KMS_PROTECTION_LEVEL, KMS_KEY_BACKEND));
    if (template.length < length) return CKR_TEMPLATE_INCONSISTENT;
    bool isComplete = faulty_template_find(&template, CKA_LABEL) && faulty_template_find(&template, KMS_ALGORITHM);
    return isComplete ? CKR_FUNCTION_NOT_SUPPORTED : CKR_TEMPLATE_INCOMPLETE;
}

// session.cc, Session::GenerateKeyPair
static CK_RV generateKeyPair(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_ATTRIBUTE *publicEntries, CK_ULONG publicLength,
    CK_ATTRIBUTE *privateEntries, CK_ULONG privateLength, CK_OBJECT_HANDLE *publicKey, CK_OBJECT_HANDLE *privateKey) {
    (void)publicEntries, (void)publicKey;
    if (!faulty_is_among(mechanism->mechanism, TYPES(CKM_RSA_PKCS_KEY_PAIR_GEN, CKM_EC_KEY_PAIR_GEN))) {
        return CKR_MECHANISM_INVALID;
    }
    if (publicLength > 0) return CKR_TEMPLATE_INCONSISTENT;
    return generateKey(session, mechanism, privateEntries, privateLength, privateKey);
}

static CK_RV create(CK_SESSION_HANDLE session, CK_ATTRIBUTE *entries, CK_ULONG length, CK_OBJECT_HANDLE *object) {
    (void)session, (void)entries, (void)length, (void)object;
    return CKR_FUNCTION_NOT_SUPPORTED;
}

// session.cc, Session::DestroyObject, which reads the key ring again.
static CK_RV destroy(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    if (faulty_number(session, object, CKA_CLASS) == CKO_PUBLIC_KEY) return CKR_ACTION_PROHIBITED;
    TRY(faulty_destroy_with(TYPES(CKO_PUBLIC_KEY), session, object));
    return faulty_catalog_load(session);
}

// operation/preconditions.cc, and ValidatePssParameters of operation/rsassa_pss.cc
static CK_RV admit(Algorithm algorithm, const CK_MECHANISM *mechanism) {
    if (mechanism->mechanism != algorithm.mechanisms[0] && mechanism->mechanism != algorithm.mechanisms[1]) {
        return CKR_KEY_FUNCTION_NOT_PERMITTED;
    }
    CK_MECHANISM_TYPE hash = algorithm.digestLength == 64 ? CKM_SHA512 : CKM_SHA256;
    CK_RSA_PKCS_MGF_TYPE mask = algorithm.digestLength == 64 ? CKG_MGF1_SHA512 : CKG_MGF1_SHA256;
    bool fits = mechanism->ulParameterLen == 0;
    if (algorithm.mechanisms[0] == CKM_RSA_PKCS_PSS) {
        const CK_RSA_PKCS_PSS_PARAMS *pss = mechanism->pParameter;
        fits = mechanism->ulParameterLen == sizeof *pss && pss->hashAlg == hash && pss->mgf == mask &&
               pss->sLen == algorithm.digestLength;
    } else if (algorithm.mechanisms[0] == CKM_RSA_PKCS_OAEP) {
        const CK_RSA_PKCS_OAEP_PARAMS *oaep = mechanism->pParameter;
        fits = mechanism->ulParameterLen == sizeof *oaep && oaep->hashAlg == hash && oaep->mgf == mask;
    }
    return fits ? CKR_OK : CKR_MECHANISM_PARAM_INVALID;
}

static CK_RV signInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    if (faulty_number(session, key, CKA_CLASS) == CK_UNAVAILABLE_INFORMATION) return CKR_KEY_HANDLE_INVALID;
    CK_ULONG number = algorithmNumber(session, key);
    Algorithm algorithm = algorithmNumbered(number);
    TRY(admit(algorithm, mechanism));
    NOTES(session).algorithm = mechanism->mechanism == algorithm.mechanisms[0] ? number : 0;
    return faulty_plain.C_SignInit(session, mechanism, key);
}

// operation/kms_prehashed_signer.cc, KmsPrehashedSigner::Sign, and ExtractDigest of operation/rsassa_pkcs1.cc
static CK_RV checkInput(Algorithm algorithm, const CK_BYTE *input, CK_ULONG length) {
    enum { digestInfoHeader = 19, lastByteOfHashName = 14, sha256 = 1, sha512 = 3 };
    if (algorithm.digestLength == 0) return CKR_OK;
    if (algorithm.mechanisms[0] != CKM_RSA_PKCS) return length == algorithm.digestLength ? CKR_OK : CKR_DATA_LEN_RANGE;
    bool fits = length == digestInfoHeader + algorithm.digestLength && input[0] == 0x30 &&
                input[lastByteOfHashName] == (algorithm.digestLength == 64 ? sha512 : sha256);
    return fits ? CKR_OK : CKR_DATA_INVALID;
}

static CK_RV sign(CK_SESSION_HANDLE session, CK_BYTE *input, CK_ULONG length, CK_BYTE *output, CK_ULONG *written) {
    CK_RV refusal = output ? checkInput(algorithmNumbered(NOTES(session).algorithm), input, length) : CKR_OK;
    // SoftHSM signs even what is refused, because a refusal ends the operation.
    CK_RV status = faulty_plain.C_Sign(session, input, length, output, written);
    return refusal ? refusal : status;
}

static CK_RV decryptInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    Algorithm algorithm = algorithmNumbered(algorithmNumber(session, key));
    if (mechanism->mechanism != CKM_RSA_PKCS_OAEP) return CKR_MECHANISM_INVALID;
    TRY(admit(algorithm, mechanism));
    return faulty_plain.C_DecryptInit(session, mechanism, key);
}

void faulty_install_cloud_kms(CK_FUNCTION_LIST *list) {
    list->C_GetInfo = getInfo;
    list->C_GetTokenInfo = getTokenInfo;
    list->C_GetMechanismList = getMechanismList;
    list->C_OpenSession = openSession;
    list->C_GetSessionInfo = getSessionInfo;
    list->C_Login = logIn;
    list->C_Logout = logOut;
    list->C_FindObjects = find;
    list->C_GetAttributeValue = getAttributes;
    list->C_GenerateKey = generateKey;
    list->C_GenerateKeyPair = generateKeyPair;
    list->C_CreateObject = create;
    list->C_DestroyObject = destroy;
    list->C_SignInit = signInit;
    list->C_Sign = sign;
    list->C_DecryptInit = decryptInit;
    list->C_DeriveKey = faulty_refuse_derivation;
}
