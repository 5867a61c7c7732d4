// Keys are made and changed with `keyhold`, and a host does for itself what needs no private key.

#include "module.h"

#define UNSUPPORTED(name, ...) \
    CK_RV name(CK_SESSION_HANDLE session, __VA_ARGS__) { return CKR_FUNCTION_NOT_SUPPORTED; }
#define READ_ONLY(name, ...) \
    CK_RV name(CK_ULONG session_or_slot, __VA_ARGS__) { return CKR_TOKEN_WRITE_PROTECTED; }

#define INPUT CK_BYTE *input, CK_ULONG size
#define OUTPUT CK_BYTE *output, CK_ULONG *capacity
#define MECHANISM CK_MECHANISM *mechanism
#define KEY CK_OBJECT_HANDLE key
#define TEMPLATE CK_ATTRIBUTE *attributes, CK_ULONG count
#define RESULT CK_OBJECT_HANDLE *result

READ_ONLY(C_InitToken, INPUT, CK_BYTE *label)
READ_ONLY(C_InitPIN, INPUT)
READ_ONLY(C_SetPIN, INPUT, CK_BYTE *pin, CK_ULONG pin_size)
READ_ONLY(C_CreateObject, TEMPLATE, RESULT)
READ_ONLY(C_CopyObject, KEY, TEMPLATE, RESULT)
READ_ONLY(C_SetAttributeValue, KEY, TEMPLATE)

UNSUPPORTED(C_GetOperationState, OUTPUT)
UNSUPPORTED(C_SetOperationState, INPUT, KEY, CK_OBJECT_HANDLE other)
UNSUPPORTED(C_GetObjectSize, KEY, CK_ULONG *size)
UNSUPPORTED(C_EncryptInit, MECHANISM, KEY)
UNSUPPORTED(C_Encrypt, INPUT, OUTPUT)
UNSUPPORTED(C_EncryptUpdate, INPUT, OUTPUT)
UNSUPPORTED(C_EncryptFinal, OUTPUT)
UNSUPPORTED(C_DigestInit, MECHANISM)
UNSUPPORTED(C_Digest, INPUT, OUTPUT)
UNSUPPORTED(C_DigestUpdate, INPUT)
UNSUPPORTED(C_DigestKey, KEY)
UNSUPPORTED(C_DigestFinal, OUTPUT)
UNSUPPORTED(C_SignRecoverInit, MECHANISM, KEY)
UNSUPPORTED(C_SignRecover, INPUT, OUTPUT)
UNSUPPORTED(C_VerifyInit, MECHANISM, KEY)
UNSUPPORTED(C_Verify, INPUT, CK_BYTE *signature, CK_ULONG signature_size)
UNSUPPORTED(C_VerifyUpdate, INPUT)
UNSUPPORTED(C_VerifyFinal, INPUT)
UNSUPPORTED(C_VerifyRecoverInit, MECHANISM, KEY)
UNSUPPORTED(C_VerifyRecover, INPUT, OUTPUT)
UNSUPPORTED(C_DigestEncryptUpdate, INPUT, OUTPUT)
UNSUPPORTED(C_DecryptDigestUpdate, INPUT, OUTPUT)
UNSUPPORTED(C_SignEncryptUpdate, INPUT, OUTPUT)
UNSUPPORTED(C_DecryptVerifyUpdate, INPUT, OUTPUT)
UNSUPPORTED(C_GenerateKey, MECHANISM, TEMPLATE, RESULT)
UNSUPPORTED(C_GenerateKeyPair, MECHANISM, TEMPLATE, CK_ATTRIBUTE *others, CK_ULONG other_count, RESULT, CK_ULONG *other)
UNSUPPORTED(C_WrapKey, MECHANISM, KEY, CK_OBJECT_HANDLE wrapped, OUTPUT)
UNSUPPORTED(C_UnwrapKey, MECHANISM, KEY, INPUT, TEMPLATE, RESULT)

CK_RV C_SeedRandom(CK_SESSION_HANDLE session, INPUT) { return CKR_RANDOM_NO_RNG; }
CK_RV C_GenerateRandom(CK_SESSION_HANDLE session, CK_BYTE *output, CK_ULONG size) { return CKR_RANDOM_NO_RNG; }
CK_RV C_GetFunctionStatus(CK_SESSION_HANDLE session) { return CKR_FUNCTION_NOT_PARALLEL; }
CK_RV C_CancelFunction(CK_SESSION_HANDLE session) { return CKR_FUNCTION_NOT_PARALLEL; }
CK_RV C_WaitForSlotEvent(CK_FLAGS flags, CK_SLOT_ID *slot, void *reserved) { return CKR_FUNCTION_NOT_SUPPORTED; }
