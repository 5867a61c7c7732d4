// Instances, their settings, and the function list that they share.

#include "Instance.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

_Thread_local FaultyToken *faulty_selected;

#ifndef FAULTY_TOKEN_SHARED
FaultyToken *faulty_current(void) { return faulty_selected; }
#endif

FaultyToken *faulty_token_create(void) {
    FaultyToken *token = calloc(1, sizeof *token);
    if (!token) return NULL;
    token->values = &token->ownValues;
    pthread_rwlock_init(&token->presence, NULL);
    pthread_mutex_init(&token->mutex, NULL);
    return token;
}

void faulty_token_destroy(FaultyToken *token) {
    if (token->values != &token->ownValues) munmap(token->values, sizeof(Values));
    pthread_rwlock_destroy(&token->presence);
    pthread_mutex_destroy(&token->mutex);
    free(token);
}

static atomic_long *named(FaultyToken *token, const char *wanted) {
#define MATCH(name) if (strcmp(wanted, #name) == 0) return &token->values->name;
    FAULTY_VALUES(MATCH)
    return NULL;
}

bool faulty_token_set(FaultyToken *token, const char *name, long number) {
    atomic_long *field = named(token, name);
    if (field) *field = number;
    return field != NULL;
}

long faulty_token_get(FaultyToken *token, const char *name) {
    atomic_long *field = named(token, name);
    return field ? *field : -1;
}

bool faulty_count_down(atomic_long *countdown) {
    long left = *countdown;
    while (left > 0 && !atomic_compare_exchange_weak(countdown, &left, left - 1)) continue;
    return left > 0;
}

CK_RV faulty_passing_status(void) { return VALUE(passingStatus) ? (CK_RV)VALUE(passingStatus) : CKR_FUNCTION_FAILED; }

bool faulty_token_share(FaultyToken *token, const char *path) {
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) return false;
    bool isSized = ftruncate(file, sizeof(Values)) == 0;
    void *shared = isSized ? mmap(NULL, sizeof(Values), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    close(file);
    if (shared == MAP_FAILED) return false;
    token->values = shared;
    return true;
}

// Functions that Keyhold never calls stay null.
CK_FUNCTION_LIST faulty_plain = {.version = {2, 40}};
static CK_FUNCTION_LIST yubiHSM, netHSM, cloudKMS;

static void install(void) {
    faulty_install_lifecycle(&faulty_plain);
    faulty_install_slots(&faulty_plain);
    faulty_install_sessions(&faulty_plain);
    faulty_install_logins(&faulty_plain);
    faulty_install_objects(&faulty_plain);
    faulty_install_generation(&faulty_plain);
    faulty_install_operations(&faulty_plain);
    faulty_install_derivation(&faulty_plain);
    yubiHSM = netHSM = cloudKMS = faulty_plain;
    // Those three wrap keys in ways of their own, or not at all.
    faulty_install_wrapping(&faulty_plain);
    faulty_install_yubihsm(&yubiHSM);
    faulty_install_nethsm(&netHSM);
    faulty_install_cloud_kms(&cloudKMS);
}

void *faulty_token_select(FaultyToken *token, void *wrapped) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    token->wrapped = wrapped;
    faulty_selected = token;
    return token->values->yubiHSM    ? &yubiHSM
           : token->values->netHSM   ? &netHSM
           : token->values->cloudKMS ? &cloudKMS
                                     : &faulty_plain;
}
