// The least that a PKCS#11 client can do to hash and sign. Usage: signer MODULE THREADS

#include <dlfcn.h>
#include <openssl/evp.h>
#include <p11-kit/pkcs11.h>
#include <pthread.h>
#include <string.h>

#include "turns.h"

enum { most_threads = 16 };

static CK_FUNCTION_LIST *module;
static CK_SESSION_HANDLE sessions[most_threads];
static CK_OBJECT_HANDLE key;
static EVP_MD *sha256;
static int thread_count;
static long share;

static void *sign(void *argument) {
    CK_SESSION_HANDLE session = *(CK_SESSION_HANDLE *)argument;
    CK_MECHANISM mechanism = {CKM_ECDSA, NULL, 0};
    CK_BYTE message[256], digest[32], signature[64];
    memset(message, 0x5A, sizeof message);
    for (long done = 0; done < share; done++) {
        CK_ULONG length = sizeof signature;
        REQUIRE(EVP_Digest(message, sizeof message, digest, NULL, sha256, NULL));
        REQUIRE(module->C_SignInit(session, &mechanism, key) == CKR_OK);
        REQUIRE(module->C_Sign(session, digest, sizeof digest, signature, &length) == CKR_OK);
    }
    return NULL;
}

static void sign_on_threads(long count) {
    pthread_t threads[most_threads];
    share = count / thread_count;
    for (int i = 1; i < thread_count; i++) REQUIRE(pthread_create(&threads[i], NULL, sign, &sessions[i]) == 0);
    sign(&sessions[0]);
    for (int i = 1; i < thread_count; i++) pthread_join(threads[i], NULL);
}

int main(int count, char **arguments) {
    char *pin = getenv("KEYHOLD_PIN");
    REQUIRE(count == 3);
    thread_count = atoi(arguments[2]);
    REQUIRE(thread_count >= 1 && thread_count <= most_threads);
    REQUIRE(sha256 = EVP_MD_fetch(NULL, "SHA256", NULL));

    void *library = dlopen(arguments[1], RTLD_NOW);
    REQUIRE(library);
    REQUIRE(((CK_C_GetFunctionList)dlsym(library, "C_GetFunctionList"))(&module) == CKR_OK);
    // With locking, as any client that has threads must ask for.
    REQUIRE(module->C_Initialize(&(CK_C_INITIALIZE_ARGS){.flags = CKF_OS_LOCKING_OK}) == CKR_OK);

    CK_SLOT_ID slots[8];
    CK_ULONG found = 0;
    REQUIRE(module->C_GetSlotList(CK_TRUE, NULL, &found) == CKR_OK && found <= 8);
    REQUIRE(module->C_GetSlotList(CK_TRUE, slots, &found) == CKR_OK);
    for (int i = 0; i < thread_count; i++) {
        REQUIRE(module->C_OpenSession(slots[0], CKF_SERIAL_SESSION, NULL, NULL, &sessions[i]) == CKR_OK);
    }
    if (pin) REQUIRE(module->C_Login(sessions[0], CKU_USER, (CK_UTF8CHAR *)pin, strlen(pin)) == CKR_OK);

    CK_OBJECT_CLASS class = CKO_PRIVATE_KEY;
    REQUIRE(module->C_FindObjectsInit(sessions[0], &(CK_ATTRIBUTE){CKA_CLASS, &class, sizeof class}, 1) == CKR_OK);
    REQUIRE(module->C_FindObjects(sessions[0], &key, 1, &found) == CKR_OK && found == 1);
    REQUIRE(module->C_FindObjectsFinal(sessions[0]) == CKR_OK);
    take_turns(sign_on_threads);
}
