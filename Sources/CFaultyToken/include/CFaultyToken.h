#pragma once

// A PKCS#11 module for tests. It wraps SoftHSM and imitates the faults of real devices.

#include <stdbool.h>

typedef struct FaultyToken FaultyToken;

/// Makes an instance with no fault switched on, or returns null.
FaultyToken *faulty_token_create(void);

void faulty_token_destroy(FaultyToken *token);

/// Changes a setting or a counter. Returns false if there is none of that name.
bool faulty_token_set(FaultyToken *token, const char *name, long number);

/// Reads a setting or a counter, or returns -1 if there is none of that name.
long faulty_token_get(FaultyToken *token, const char *name);

/// Moves the settings and counters to a file that processes share. Call it before any other use.
bool faulty_token_share(FaultyToken *token, const char *path);

/// Returns the function list to call in place of `wrapped`. PKCS#11 calls carry no context, so this also makes `token`
/// the calling thread's instance, and belongs before every call.
void *faulty_token_select(FaultyToken *token, void *wrapped);
