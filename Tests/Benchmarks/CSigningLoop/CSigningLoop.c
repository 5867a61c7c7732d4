#include "CSigningLoop.h"

#include <dlfcn.h>
#include <p11-kit/pkcs11.h>
#include <string.h>

#define CHECK(call)                          \
    do {                                     \
        CK_RV status = (call);               \
        if (status != CKR_OK) return status; \
    } while (0)

static CK_FUNCTION_LIST *module;
static CK_SESSION_HANDLE session;
static CK_OBJECT_HANDLE key;

unsigned long signing_loop_open(const char *module_path, const char *pin) {
    void *library = dlopen(module_path, RTLD_NOW);
    CK_C_GetFunctionList get_functions = library ? (CK_C_GetFunctionList)dlsym(library, "C_GetFunctionList") : NULL;
    if (!get_functions) return CKR_GENERAL_ERROR;
    CHECK(get_functions(&module));
    // With locking, as any client that has threads must ask for.
    CHECK(module->C_Initialize(&(CK_C_INITIALIZE_ARGS){.flags = CKF_OS_LOCKING_OK}));

    CK_SLOT_ID slots[8];
    CK_ULONG count = 0;
    CHECK(module->C_GetSlotList(CK_TRUE, NULL, &count));
    if (count == 0 || count > sizeof slots / sizeof *slots) return CKR_TOKEN_NOT_PRESENT;
    CHECK(module->C_GetSlotList(CK_TRUE, slots, &count));
    CHECK(module->C_OpenSession(slots[0], CKF_SERIAL_SESSION, NULL, NULL, &session));
    CHECK(module->C_Login(session, CKU_USER, (CK_UTF8CHAR *)pin, strlen(pin)));

    CK_OBJECT_CLASS class = CKO_PRIVATE_KEY;
    CK_KEY_TYPE type = CKK_EC;
    CK_ATTRIBUTE wanted[] = {{CKA_CLASS, &class, sizeof class}, {CKA_KEY_TYPE, &type, sizeof type}};
    CHECK(module->C_FindObjectsInit(session, wanted, 2));
    CHECK(module->C_FindObjects(session, &key, 1, &count));
    CHECK(module->C_FindObjectsFinal(session));
    return count == 1 ? CKR_OK : CKR_KEY_HANDLE_INVALID;
}

unsigned long signing_loop_run(long count) {
    CK_MECHANISM mechanism = {CKM_ECDSA, NULL, 0};
    CK_BYTE digest[32], signature[64];
    memset(digest, 0x5A, sizeof digest);
    for (long done = 0; done < count; done++) {
        CK_ULONG length = sizeof signature;
        CHECK(module->C_SignInit(session, &mechanism, key));
        CHECK(module->C_Sign(session, digest, sizeof digest, signature, &length));
    }
    return CKR_OK;
}
