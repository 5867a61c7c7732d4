#include "module.h"

static const struct {
    CK_MECHANISM_TYPE type;
    CK_KEY_TYPE key_type;
    CK_MECHANISM_INFO info;
} mechanisms[] = {
    {CKM_ECDSA, CKK_EC, {256, 521, CKF_SIGN | CKF_EC_F_P | CKF_EC_NAMEDCURVE | CKF_EC_UNCOMPRESS}},
    {CKM_ECDH1_DERIVE, CKK_EC, {255, 521, CKF_DERIVE | CKF_EC_F_P | CKF_EC_NAMEDCURVE | CKF_EC_UNCOMPRESS}},
    {CKM_EDDSA, CKK_EC_EDWARDS, {255, 256, CKF_SIGN}},
    {CKM_RSA_PKCS, CKK_RSA, {1024, 16384, CKF_SIGN | CKF_DECRYPT}},
    {CKM_RSA_PKCS_PSS, CKK_RSA, {1024, 16384, CKF_SIGN}},
    {CKM_RSA_PKCS_OAEP, CKK_RSA, {1024, 16384, CKF_DECRYPT}},
};

typedef struct {
    CK_MECHANISM_TYPE type;
    CK_RSA_PKCS_MGF_TYPE mask;
    size_t size;
    const char *pss, *oaep;
} Hash;

static const Hash hashes[] = {
    {CKM_SHA_1, CKG_MGF1_SHA1, 20, "rsaSignatureDigestPSSSHA1", "rsaEncryptionOAEPSHA1"},
    {CKM_SHA224, CKG_MGF1_SHA224, 28, "rsaSignatureDigestPSSSHA224", "rsaEncryptionOAEPSHA224"},
    {CKM_SHA256, CKG_MGF1_SHA256, 32, "rsaSignatureDigestPSSSHA256", "rsaEncryptionOAEPSHA256"},
    {CKM_SHA384, CKG_MGF1_SHA384, 48, "rsaSignatureDigestPSSSHA384", "rsaEncryptionOAEPSHA384"},
    {CKM_SHA512, CKG_MGF1_SHA512, 64, "rsaSignatureDigestPSSSHA512", "rsaEncryptionOAEPSHA512"},
};

/// `CK_EDDSA_PARAMS` of PKCS#11 3.0.
typedef struct {
    CK_BBOOL is_prehashed;
    CK_ULONG context_size;
    CK_BYTE *context;
} EdDSAParameters;

#define PARAMETERS(mechanism, Type) \
    ((const Type *)((mechanism)->ulParameterLen == sizeof(Type) ? (mechanism)->pParameter : NULL))

static size_t index_of(CK_MECHANISM_TYPE type) {
    size_t index = 0;
    while (index < COUNT(mechanisms) && mechanisms[index].type != type) index++;
    return index;
}

CK_RV C_GetMechanismList(CK_SLOT_ID slot, CK_MECHANISM_TYPE *list, CK_ULONG *count) {
    CK_MECHANISM_TYPE types[COUNT(mechanisms)];
    for (size_t i = 0; i < COUNT(mechanisms); i++) types[i] = mechanisms[i].type;
    CK_RV status = check_slot(slot);
    return status == CKR_OK ? give_list(types, COUNT(types), list, count) : status;
}

CK_RV C_GetMechanismInfo(CK_SLOT_ID slot, CK_MECHANISM_TYPE type, CK_MECHANISM_INFO *info) {
    CK_RV status = info ? check_slot(slot) : CKR_ARGUMENTS_BAD;
    if (status != CKR_OK) return status;
    if (index_of(type) == COUNT(mechanisms)) return CKR_MECHANISM_INVALID;
    *info = mechanisms[index_of(type)].info;
    // This says only that the work is done outside the host. Without it, pkcs11-tool passes the mechanism over.
    info->flags |= CKF_HW;
    return CKR_OK;
}

static const Hash *hash_of(CK_MECHANISM_TYPE type, CK_RSA_PKCS_MGF_TYPE mask) {
    for (const Hash *hash = hashes; hash < hashes + COUNT(hashes); hash++) {
        if (hash->type == type && hash->mask == mask) return hash;
    }
    return NULL;
}

static CK_RV refuse(const char *next_step) {
    return fail(CKR_MECHANISM_PARAM_INVALID, "Keyhold does not take these parameters", next_step);
}

static CK_RV choose_algorithm(CK_FLAGS use, const CK_MECHANISM *mechanism, Key key, Operation *operation) {
    switch (mechanism->mechanism) {
    case CKM_ECDSA: *operation = (Operation){"ecdsaSignatureDigestRFC4754", key, 1, 1024}; break;
    case CKM_EDDSA: {
        const EdDSAParameters *given = PARAMETERS(mechanism, EdDSAParameters);
        if (mechanism->ulParameterLen && (!given || given->is_prehashed || given->context_size)) {
            return refuse("use plain Ed25519, with no context and no hash");
        }
        *operation = (Operation){"ed25519", key, 0, 1 << 30};
        break;
    }
    case CKM_RSA_PKCS:
        *operation = use == CKF_SIGN ? (Operation){"rsaSignatureDigestPKCS1v15Raw", key, 1, key.width - 11}
                                     : (Operation){"rsaEncryptionPKCS1", key, key.width, key.width};
        break;
    case CKM_RSA_PKCS_PSS: {
        const CK_RSA_PKCS_PSS_PARAMS *given = PARAMETERS(mechanism, CK_RSA_PKCS_PSS_PARAMS);
        const Hash *hash = given ? hash_of(given->hashAlg, given->mgf) : NULL;
        if (!hash || given->sLen != hash->size) return refuse("use one hash throughout, and a salt of its length");
        *operation = (Operation){hash->pss, key, hash->size, hash->size};
        break;
    }
    case CKM_RSA_PKCS_OAEP: {
        const CK_RSA_PKCS_OAEP_PARAMS *given = PARAMETERS(mechanism, CK_RSA_PKCS_OAEP_PARAMS);
        const Hash *hash = given ? hash_of(given->hashAlg, given->mgf) : NULL;
        if (!hash || given->ulSourceDataLen) return refuse("use one hash throughout, and no label");
        *operation = (Operation){hash->oaep, key, key.width, key.width};
        break;
    }
    default: {
        const CK_ECDH1_DERIVE_PARAMS *given = PARAMETERS(mechanism, CK_ECDH1_DERIVE_PARAMS);
        if (!given || given->kdf != CKD_NULL || given->ulSharedDataLen || !given->pPublicData) {
            return refuse("use CKD_NULL, and derive from the secret yourself");
        }
        size_t size = key.type == CKK_EC ? 1 + 2 * key.width : key.width;
        *operation = (Operation){key.type == CKK_EC ? "ecdhKeyExchangeCofactor" : "x25519", key, size, size};
    }
    }
    return CKR_OK;
}

CK_RV operation_prepare(CK_FLAGS use, const CK_MECHANISM *mechanism, CK_OBJECT_HANDLE handle, Operation *operation) {
    if (!mechanism) return CKR_ARGUMENTS_BAD;
    size_t index = index_of(mechanism->mechanism);
    if (index == COUNT(mechanisms) || !(mechanisms[index].info.flags & use)) {
        return fail(
            CKR_MECHANISM_INVALID, "Keyhold does not have this mechanism",
            "hash the message first, and use one that `pkcs11-tool --list-mechanisms` shows");
    }
    const Object *object = objects_find(handle);
    if (!object) return CKR_KEY_HANDLE_INVALID;
    Key key = object->key;
    if (!(key.uses & use)) return CKR_KEY_FUNCTION_NOT_PERMITTED;
    bool is_x25519 = use == CKF_DERIVE && key.type == CKK_EC_MONTGOMERY;
    if (key.type != mechanisms[index].key_type && !is_x25519) return CKR_KEY_TYPE_INCONSISTENT;
    return choose_algorithm(use, mechanism, key, operation);
}
