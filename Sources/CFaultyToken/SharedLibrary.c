// The entry point of the module when it is compiled as a library of its own.

#include "Instance.h"

#ifdef FAULTY_TOKEN_SHARED

#include <dlfcn.h>
#include <stdlib.h>

static FaultyToken *instance;
static CK_FUNCTION_LIST *functions;

FaultyToken *faulty_current(void) { return instance; }

static void load(void) {
    const char *module = getenv("FAULTY_TOKEN_MODULE");
    const char *state = getenv("FAULTY_TOKEN_STATE");
    const char *pin = getenv("FAULTY_TOKEN_PIN");
    void *library = module && state ? dlopen(module, RTLD_NOW | RTLD_LOCAL) : NULL;
    CK_C_GetFunctionList getList = library ? (CK_C_GetFunctionList)dlsym(library, "C_GetFunctionList") : NULL;
    CK_FUNCTION_LIST *wrapped;
    if (!getList || getList(&wrapped) != CKR_OK) return;
    instance = faulty_token_create();
    if (!instance || !faulty_token_share(instance, state)) return;
    if (pin) faulty_remember_pin((const CK_BYTE *)pin, strlen(pin));
    functions = faulty_token_select(instance, wrapped);
}

CK_RV C_GetFunctionList(CK_FUNCTION_LIST **list) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    *list = functions;
    return functions ? CKR_OK : CKR_GENERAL_ERROR;
}

#endif
