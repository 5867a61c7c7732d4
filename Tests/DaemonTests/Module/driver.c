// Calls the module as a host does, and has OpenSSL judge. Usage: driver MODULE use|endure|distrust [ROUNDS]
// It wants the keys p256, p521, rsa2048, ed25519 and x25519, each with its public half in NAME.pem.

#include <dlfcn.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../Sources/CPKCS11/shim.h"

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))
#define OK(call) REQUIRE(module->call == CKR_OK)

static CK_FUNCTION_LIST *module;
static CK_SLOT_ID slot;
static CK_BYTE digest[32] = {1, 2, 3};
static CK_MECHANISM ecdsa = {CKM_ECDSA, NULL, 0};

static CK_SESSION_HANDLE open_session(void) {
    CK_SESSION_HANDLE session;
    OK(C_OpenSession(slot, CKF_SERIAL_SESSION, NULL, NULL, &session));
    return session;
}

static CK_RV search(CK_SESSION_HANDLE session, const char *label, CK_OBJECT_HANDLE *key) {
    CK_OBJECT_CLASS class = CKO_PRIVATE_KEY;
    CK_ATTRIBUTE template[] = {{CKA_CLASS, &class, sizeof class}, {CKA_LABEL, (char *)label, strlen(label)}};
    CK_RV status = module->C_FindObjectsInit(session, template, 2);
    if (status != CKR_OK) return status;
    CK_ULONG count;
    *key = CK_INVALID_HANDLE;
    OK(C_FindObjects(session, key, 1, &count));
    return module->C_FindObjectsFinal(session);
}

static CK_OBJECT_HANDLE find(CK_SESSION_HANDLE session, const char *label) {
    CK_OBJECT_HANDLE key;
    REQUIRE(search(session, label, &key) == CKR_OK && key);
    return key;
}

static EVP_PKEY *public_key(const char *name) {
    char path[64];
    snprintf(path, sizeof path, "%s.pem", name);
    FILE *file = fopen(path, "r");
    REQUIRE(file);
    EVP_PKEY *key = PEM_read_PUBKEY(file, NULL, NULL, NULL);
    fclose(file);
    return key;
}

static void sign_with_ecdsa(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE key, EVP_PKEY *public, CK_BYTE mark) {
    CK_BYTE own[32] = {mark}, raw[132], *der = NULL;
    CK_ULONG size = sizeof raw;
    OK(C_SignInit(session, &ecdsa, key));
    OK(C_Sign(session, own, sizeof own, raw, &size));
    if (!public) return;
    ECDSA_SIG *pair = ECDSA_SIG_new();
    ECDSA_SIG_set0(pair, BN_bin2bn(raw, size / 2, NULL), BN_bin2bn(raw + size / 2, size / 2, NULL));
    int der_size = i2d_ECDSA_SIG(pair, &der);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(public, NULL);
    REQUIRE(EVP_PKEY_verify_init(context) == 1 && EVP_PKEY_verify(context, der, der_size, own, sizeof own) == 1);
    EVP_PKEY_CTX_free(context);
    OPENSSL_free(der);
    ECDSA_SIG_free(pair);
}

static void sign_with_eddsa(CK_SESSION_HANDLE session, size_t length) {
    CK_BYTE *message = calloc(1, length + 1), signature[64];
    CK_ULONG size = sizeof signature;
    OK(C_SignInit(session, &(CK_MECHANISM){CKM_EDDSA, NULL, 0}, find(session, "ed25519")));
    OK(C_Sign(session, message, length, signature, &size));
    EVP_PKEY *public = public_key("ed25519");
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    REQUIRE(EVP_DigestVerifyInit(context, NULL, NULL, NULL, public) == 1);
    REQUIRE(EVP_DigestVerify(context, signature, size, message, length) == 1);
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(public);
    free(message);
}

static void decrypt(CK_SESSION_HANDLE session, CK_MECHANISM mechanism, int padding) {
    EVP_PKEY *public = public_key("rsa2048");
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(public, NULL);
    CK_BYTE sealed[256], plain[sizeof digest];
    REQUIRE(EVP_PKEY_encrypt_init(context) == 1 && EVP_PKEY_CTX_set_rsa_padding(context, padding) == 1);
    REQUIRE(EVP_PKEY_encrypt(context, sealed, &(size_t){sizeof sealed}, digest, sizeof digest) == 1);
    CK_ULONG size = 1;
    OK(C_DecryptInit(session, &mechanism, find(session, "rsa2048")));
    REQUIRE(module->C_Decrypt(session, sealed, sizeof sealed, plain, &size) == CKR_BUFFER_TOO_SMALL);
    REQUIRE(size == sizeof plain);
    OK(C_Decrypt(session, sealed, sizeof sealed, plain, &size));
    REQUIRE(memcmp(plain, digest, sizeof digest) == 0);
    if (padding == RSA_PKCS1_OAEP_PADDING) {
        sealed[100] ^= 1;
        OK(C_DecryptInit(session, &mechanism, find(session, "rsa2048")));
        REQUIRE(module->C_Decrypt(session, sealed, sizeof sealed, plain, &size) == CKR_ENCRYPTED_DATA_INVALID);
    }
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(public);
}

static void derive(CK_SESSION_HANDLE session, const char *name) {
    EVP_PKEY *public = public_key(name), *peer = NULL;
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new(public, NULL);
    REQUIRE(EVP_PKEY_keygen_init(maker) == 1 && EVP_PKEY_keygen(maker, &peer) == 1);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(peer, NULL);
    CK_BYTE expected[66], secret[66], *point;
    size_t size = sizeof expected, point_size = EVP_PKEY_get1_encoded_public_key(peer, &point);
    REQUIRE(EVP_PKEY_derive_init(context) == 1 && EVP_PKEY_derive_set_peer(context, public) == 1);
    REQUIRE(EVP_PKEY_derive(context, expected, &size) == 1);

    CK_ECDH1_DERIVE_PARAMS parameters = {CKD_NULL, 0, NULL, point_size, point};
    CK_MECHANISM mechanism = {CKM_ECDH1_DERIVE, &parameters, sizeof parameters};
    CK_OBJECT_HANDLE derived;
    CK_ATTRIBUTE value = {CKA_VALUE, secret, sizeof secret};
    OK(C_DeriveKey(session, &mechanism, find(session, name), NULL, 0, &derived));
    OK(C_GetAttributeValue(session, derived, &value, 1));
    REQUIRE(value.ulValueLen == size && memcmp(secret, expected, size) == 0);
    OK(C_DestroyObject(session, derived));
    REQUIRE(module->C_GetAttributeValue(session, derived, &value, 1) == CKR_OBJECT_HANDLE_INVALID);
    OPENSSL_free(point);
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_CTX_free(maker);
    EVP_PKEY_free(peer);
    EVP_PKEY_free(public);
}

static void use(CK_SESSION_HANDLE session) {
    EVP_PKEY *public = public_key("p521");
    CK_OBJECT_HANDLE key = find(session, "p521");
    sign_with_ecdsa(session, key, public, 0);
    EVP_PKEY_free(public);
    sign_with_eddsa(session, 0);
    sign_with_eddsa(session, 1 << 20);
    CK_RSA_PKCS_OAEP_PARAMS oaep = {CKM_SHA_1, CKG_MGF1_SHA1, CKZ_DATA_SPECIFIED, NULL, 0};
    decrypt(session, (CK_MECHANISM){CKM_RSA_PKCS_OAEP, &oaep, sizeof oaep}, RSA_PKCS1_OAEP_PADDING);
    decrypt(session, (CK_MECHANISM){CKM_RSA_PKCS, NULL, 0}, RSA_PKCS1_PADDING);
    derive(session, "p256");
    derive(session, "p521");
    derive(session, "x25519");
    REQUIRE(module->C_GetAttributeValue(session, key, &(CK_ATTRIBUTE){CKA_VALUE}, 1) == CKR_ATTRIBUTE_SENSITIVE);
    REQUIRE(module->C_DestroyObject(session, key) == CKR_TOKEN_WRITE_PROTECTED);
    REQUIRE(module->C_SignInit(session, &ecdsa, find(session, "rsa2048")) == CKR_KEY_TYPE_INCONSISTENT);

    // A daemon that is locked and cannot ask fails every request, so the size is known without one.
    REQUIRE(system("keyhold lock && echo cancel > answer") == 0);
    CK_BYTE signature[132];
    CK_ULONG size = 0;
    OK(C_SignInit(session, &ecdsa, key));
    OK(C_Sign(session, digest, sizeof digest, NULL, &size));
    REQUIRE(size-- == sizeof signature);
    REQUIRE(module->C_Sign(session, digest, sizeof digest, signature, &size) == CKR_BUFFER_TOO_SMALL);
    REQUIRE(system("test ! -s prompts") == 0);
    REQUIRE(module->C_Sign(session, digest, sizeof digest, signature, &size) == CKR_FUNCTION_CANCELED);
    REQUIRE(search(session, "p256", &(CK_OBJECT_HANDLE){0}) == CKR_FUNCTION_CANCELED);
    REQUIRE(system("echo pin > answer") == 0);
    sign_with_ecdsa(session, key, NULL, 0);
}

static CK_OBJECT_HANDLE first_version;
static EVP_PKEY *first_public;
static atomic_bool stops;
static atomic_int signatures;

static void *keep_signing(void *mark) {
    while (!stops) {
        CK_SESSION_HANDLE session = open_session();
        sign_with_ecdsa(session, first_version, first_public, (CK_BYTE)(size_t)mark);
        find(session, "p521");
        OK(C_CloseSession(session));
        signatures++;
    }
    return NULL;
}

static void await_signatures(void) {
    for (int goal = signatures + 20; signatures < goal;) usleep(1000);
}

static void sign_in_children(CK_SESSION_HANDLE session) {
    for (int i = 0, status; i < 8; i++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            clearenv();
            if (i % 2) OK(C_Initialize(NULL));
            // Another thread may have held one of OpenSSL's locks, so the child does not verify.
            sign_with_ecdsa(i % 2 ? open_session() : session, first_version, NULL, 0);
            OK(C_Finalize(NULL));
            _exit(0);
        }
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
}

static void endure(CK_SESSION_HANDLE session) {
    first_version = find(session, "p256");
    first_public = public_key("p256");
    // OpenSSL's first use of a key changes it, under locks that the thread sanitizer does not always see.
    sign_with_ecdsa(session, first_version, first_public, 0);
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++) REQUIRE(pthread_create(&threads[i], NULL, keep_signing, (void *)i) == 0);
    await_signatures();
#ifndef __SANITIZE_ADDRESS__ // Its allocator can be left locked in the child of a process that has threads.
    sign_in_children(session);
#endif
    REQUIRE(system("./restart") == 0);
    await_signatures();
    REQUIRE(system("keyhold key rotate p256 && keyhold key public p256 -o p256.pem") == 0);
    await_signatures();
    stops = true;
    for (size_t i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    sign_in_children(session);

    EVP_PKEY *second_public = public_key("p256");
    sign_with_ecdsa(session, find(session, "p256"), second_public, 0);
    REQUIRE(find(session, "p256") != first_version && find(session, "p256") == find(session, "p256"));
    EVP_PKEY_free(second_public);
    EVP_PKEY_free(first_public);
}

/// Each output is on the heap and of just the size that was asked for, where the address sanitizer guards it.
static CK_RV try_object(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    CK_ATTRIBUTE_TYPE types[] = {CKA_LABEL, CKA_ID, CKA_VALUE, CKA_MODULUS, CKA_EC_POINT, CKA_SERIAL_NUMBER};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        CK_ATTRIBUTE attribute = {types[i], NULL, 0};
        if (module->C_GetAttributeValue(session, object, &attribute, 1) != CKR_OK) continue;
        attribute.pValue = malloc(attribute.ulValueLen);
        OK(C_GetAttributeValue(session, object, &attribute, 1));
        free(attribute.pValue);
    }
    CK_BYTE input[256] = {9};
    CK_MECHANISM rsa = {CKM_RSA_PKCS, NULL, 0}, eddsa = {CKM_EDDSA, NULL, 0};
    if (module->C_DecryptInit(session, &rsa, object) == CKR_OK) {
        while (module->C_Decrypt(session, input, sizeof input, input, &(CK_ULONG){256}) == CKR_BUFFER_TOO_SMALL) {}
    }
    CK_ECDH1_DERIVE_PARAMS peer = {CKD_NULL, 0, NULL, 32, input};
    module->C_DeriveKey(session, &(CK_MECHANISM){CKM_ECDH1_DERIVE, &peer, sizeof peer}, object, NULL, 0, &(CK_ULONG){0});
    if (module->C_SignInit(session, &ecdsa, object) != CKR_OK && module->C_SignInit(session, &rsa, object) != CKR_OK &&
        module->C_SignInit(session, &eddsa, object) != CKR_OK) {
        return CKR_KEY_FUNCTION_NOT_PERMITTED;
    }
    CK_ULONG size;
    OK(C_Sign(session, digest, sizeof digest, NULL, &size));
    CK_BYTE *signature = malloc(size);
    CK_RV status = module->C_Sign(session, digest, sizeof digest, signature, &size);
    free(signature);
    return status;
}

static void distrust(int rounds) {
    int made = 0, refused = 0;
    while (rounds--) {
        CK_SESSION_HANDLE session;
        if (module->C_OpenSession(slot, CKF_SERIAL_SESSION, NULL, NULL, &session) != CKR_OK) continue;
        CK_OBJECT_HANDLE objects[32];
        CK_ULONG count = 0;
        if (module->C_FindObjectsInit(session, NULL, 0) == CKR_OK) OK(C_FindObjects(session, objects, 32, &count));
        while (count--) {
            CK_RV status = try_object(session, objects[count]);
            made += status == CKR_OK;
            refused += status == CKR_DEVICE_ERROR;
        }
        OK(C_CloseSession(session));
    }
    REQUIRE(made > 20 && refused > 20);
}

int main(int count, char **arguments) {
    REQUIRE(count >= 3);
    void *library = dlopen(arguments[1], RTLD_NOW);
    REQUIRE(library);
    REQUIRE(((CK_C_GetFunctionList)dlsym(library, "C_GetFunctionList"))(&module) == CKR_OK);
    OK(C_Initialize(NULL));
    REQUIRE(module->C_Initialize(NULL) == CKR_CRYPTOKI_ALREADY_INITIALIZED);
    OK(C_GetSlotList(CK_FALSE, &slot, &(CK_ULONG){1}));
    if (strcmp(arguments[2], "distrust") == 0) {
        distrust(count > 3 ? atoi(arguments[3]) : 400);
    } else {
        (strcmp(arguments[2], "use") == 0 ? use : endure)(open_session());
    }
    OK(C_Finalize(NULL));
    // What the module has not freed by now counts as a leak, and a fork must no longer call into it.
    REQUIRE(dlclose(library) == 0);
    if (fork() == 0) _exit(0);
    REQUIRE(wait(&count) > 0 && count == 0);
}
