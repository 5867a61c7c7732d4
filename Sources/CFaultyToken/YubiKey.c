// PIV slots as Yubico's module shows them.

#include "Instance.h"

#include <stdio.h>

enum { attestationSlot = 25, signatureSlot = 2, cardAuthenticationSlot = 4, never = 1, once = 2, always = 3 };

static const CK_BBOOL yes = CK_TRUE, no = CK_FALSE;

static CK_ULONG findInSlot(CK_SESSION_HANDLE session, CK_BYTE slot, CK_OBJECT_HANDLE *objects, CK_ULONG capacity) {
    CK_ATTRIBUTE wanted = {CKA_ID, &slot, 1};
    CK_ULONG found = 0;
    if (WRAPPED->C_FindObjectsInit(session, &wanted, 1) != CKR_OK) return 0;
    WRAPPED->C_FindObjects(session, objects, capacity, &found);
    WRAPPED->C_FindObjectsFinal(session);
    return found;
}

static void nameSlot(char *label, size_t capacity, const char *half, int slot) {
    static const char *const standard[] = {
        "PIV Authentication", "Digital Signature", "Key Management", "Card Authentication"};
    if (slot > 4 && slot < attestationSlot) {
        snprintf(label, capacity, "%s key for Retired Key %d", half, slot - 4);
    } else {
        snprintf(label, capacity, "%s key for %s", half, slot <= 4 ? standard[slot - 1] : "PIV Attestation");
    }
}

CK_RV faulty_yubikey_generate(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, Template *publicHalf, Template *privateHalf,
    CK_OBJECT_HANDLE *publicKey, CK_OBJECT_HANDLE *privateKey) {
    int firstByte = faulty_template_byte(privateHalf, CKA_ID);
    if (firstByte < 1 || firstByte > attestationSlot) return CKR_ATTRIBUTE_VALUE_INVALID;
    if (faulty_template_byte(privateHalf, CKA_MODIFIABLE) >= 0) return CKR_ATTRIBUTE_TYPE_INVALID;
    CK_BYTE slot = (CK_BYTE)firstByte;
    int touch = faulty_template_byte(privateHalf, YUBIKEY_TOUCH_POLICY);
    int pin = faulty_template_byte(privateHalf, YUBIKEY_PIN_POLICY);
    if (pin <= 0) pin = slot == signatureSlot ? always : slot == cardAuthenticationSlot ? never : once;
    CK_BYTE policies[] = {touch <= 0 ? never : (CK_BYTE)touch, (CK_BYTE)pin};
    char publicLabel[64], privateLabel[64];
    nameSlot(publicLabel, sizeof publicLabel, "Public", slot);
    nameSlot(privateLabel, sizeof privateLabel, "Private", slot);

    faulty_template_set(publicHalf, CKA_ID, &slot, 1);
    faulty_template_set(publicHalf, CKA_LABEL, publicLabel, strlen(publicLabel));
    faulty_template_set(publicHalf, CKA_PRIVATE, &no, 1);
    faulty_template_remove(privateHalf, YUBIKEY_TOUCH_POLICY);
    faulty_template_remove(privateHalf, YUBIKEY_PIN_POLICY);
    faulty_template_set(privateHalf, CKA_ID, &slot, 1);
    faulty_template_set(privateHalf, CKA_LABEL, privateLabel, strlen(privateLabel));
    // SoftHSM has no vendor attributes, so the policies are kept in one that nobody reads.
    faulty_template_set(privateHalf, CKA_SUBJECT, policies, sizeof policies);
    faulty_template_set(privateHalf, CKA_ALWAYS_AUTHENTICATE, pin == always ? &yes : &no, 1);
    const CK_ATTRIBUTE_TYPE alwaysTrue[] = {CKA_TOKEN, CKA_SENSITIVE, CKA_SIGN, CKA_DECRYPT, CKA_DERIVE};
    for (size_t index = 0; index < COUNT_OF(alwaysTrue); index++) {
        faulty_template_set(privateHalf, alwaysTrue[index], &yes, 1);
    }

    CK_OBJECT_HANDLE occupants[8];
    CK_ULONG occupantCount = findInSlot(session, slot, occupants, COUNT_OF(occupants));
    TRY(WRAPPED->C_GenerateKeyPair(
        session, mechanism, publicHalf->entries, publicHalf->length, privateHalf->entries, privateHalf->length,
        publicKey, privateKey));
    for (CK_ULONG index = 0; index < occupantCount; index++) WRAPPED->C_DestroyObject(session, occupants[index]);
    faulty_current()->hiddenSlots &= ~(1UL << slot);
    return CKR_OK;
}

void faulty_yubikey_provision(CK_SESSION_HANDLE session) {
    static const CK_BYTE slot = attestationSlot, p256[] = {6, 8, 0x2A, 0x86, 0x48, 0xCE, 0x3D, 3, 1, 7};
    CK_OBJECT_HANDLE publicKey, privateKey;
    if (findInSlot(session, slot, &publicKey, 1) > 0) return;
    Template publicHalf = {.length = 0}, privateHalf = {.length = 0};
    faulty_template_set(&publicHalf, CKA_TOKEN, &yes, 1);
    faulty_template_set(&publicHalf, CKA_EC_PARAMS, p256, sizeof p256);
    faulty_template_set(&privateHalf, CKA_ID, &slot, 1);
    CK_MECHANISM mechanism = {CKM_EC_KEY_PAIR_GEN, NULL, 0};
    faulty_yubikey_generate(session, &mechanism, &publicHalf, &privateHalf, &publicKey, &privateKey);
}

int faulty_yubikey_slot(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    CK_BYTE slot = 0;
    CK_ATTRIBUTE attribute = {CKA_ID, &slot, 1};
    return WRAPPED->C_GetAttributeValue(session, object, &attribute, 1) == CKR_OK && slot <= attestationSlot ? slot : 0;
}

CK_BYTE faulty_yubikey_policy(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE key, CK_ATTRIBUTE_TYPE policy) {
    CK_BYTE policies[2] = {0, 0};
    CK_ATTRIBUTE attribute = {CKA_SUBJECT, policies, sizeof policies};
    if (VALUE(yubiKey)) WRAPPED->C_GetAttributeValue(session, key, &attribute, 1);
    return policies[policy == YUBIKEY_PIN_POLICY];
}
