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

/// A slot, and the bytes that its templates point to.
typedef struct {
    CK_BYTE id, policies[2];
    char publicLabel[64], privateLabel[64];
} Slot;

static CK_RV chooseSlot(Slot *slot, const Template *template) {
    int firstByte = faulty_template_byte(template, CKA_ID);
    if (firstByte < 1 || firstByte > attestationSlot) return CKR_ATTRIBUTE_VALUE_INVALID;
    if (faulty_template_byte(template, CKA_MODIFIABLE) >= 0) return CKR_ATTRIBUTE_TYPE_INVALID;
    slot->id = (CK_BYTE)firstByte;
    nameSlot(slot->publicLabel, sizeof slot->publicLabel, "Public", slot->id);
    nameSlot(slot->privateLabel, sizeof slot->privateLabel, "Private", slot->id);
    return CKR_OK;
}

static void shapePublicHalf(Template *half, const Slot *slot) {
    faulty_template_set(half, CKA_ID, &slot->id, 1);
    faulty_template_set(half, CKA_LABEL, slot->publicLabel, strlen(slot->publicLabel));
    faulty_template_set(half, CKA_PRIVATE, &no, 1);
}

static void shapePrivateHalf(Template *half, Slot *slot) {
    int touch = faulty_template_byte(half, YUBIKEY_TOUCH_POLICY);
    int pin = faulty_template_byte(half, YUBIKEY_PIN_POLICY);
    if (pin <= 0) pin = slot->id == signatureSlot ? always : slot->id == cardAuthenticationSlot ? never : once;
    slot->policies[0] = touch <= 0 ? never : (CK_BYTE)touch;
    slot->policies[1] = (CK_BYTE)pin;
    faulty_template_remove(half, YUBIKEY_TOUCH_POLICY);
    faulty_template_remove(half, YUBIKEY_PIN_POLICY);
    faulty_template_set(half, CKA_ID, &slot->id, 1);
    faulty_template_set(half, CKA_LABEL, slot->privateLabel, strlen(slot->privateLabel));
    // SoftHSM has no vendor attributes, so the policies are kept in one that nobody reads.
    faulty_template_set(half, CKA_SUBJECT, slot->policies, sizeof slot->policies);
    faulty_template_set(half, CKA_ALWAYS_AUTHENTICATE, pin == always ? &yes : &no, 1);
    const CK_ATTRIBUTE_TYPE alwaysTrue[] = {CKA_TOKEN, CKA_SENSITIVE, CKA_SIGN, CKA_DECRYPT, CKA_DERIVE};
    for (size_t index = 0; index < COUNT_OF(alwaysTrue); index++) faulty_template_set(half, alwaysTrue[index], &yes, 1);
}

static void shapeCertificate(Template *certificate, const Slot *slot) {
    static const CK_CERTIFICATE_TYPE x509 = CKC_X_509;
    static const CK_BYTE emptyName[] = {0x30, 0};
    faulty_template_keep(certificate, TYPES(CKA_CLASS, CKA_VALUE));
    faulty_template_set(certificate, CKA_ID, &slot->id, 1);
    faulty_template_set(certificate, CKA_TOKEN, &yes, 1);
    faulty_template_set(certificate, CKA_PRIVATE, &no, 1);
    // SoftHSM demands these two.
    faulty_template_set(certificate, CKA_CERTIFICATE_TYPE, &x509, sizeof x509);
    faulty_template_set(certificate, CKA_SUBJECT, emptyName, sizeof emptyName);
}

CK_RV faulty_yubikey_generate(
    CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, Template *publicHalf, Template *privateHalf,
    CK_OBJECT_HANDLE *publicKey, CK_OBJECT_HANDLE *privateKey) {
    Slot slot;
    TRY(chooseSlot(&slot, privateHalf));
    shapePublicHalf(publicHalf, &slot);
    shapePrivateHalf(privateHalf, &slot);
    CK_OBJECT_HANDLE occupants[8];
    CK_ULONG occupantCount = findInSlot(session, slot.id, occupants, COUNT_OF(occupants));
    TRY(WRAPPED->C_GenerateKeyPair(
        session, mechanism, publicHalf->entries, publicHalf->length, privateHalf->entries, privateHalf->length,
        publicKey, privateKey));
    for (CK_ULONG index = 0; index < occupantCount; index++) WRAPPED->C_DestroyObject(session, occupants[index]);
    faulty_current()->hiddenSlots &= ~(1UL << slot.id);
    return CKR_OK;
}

// A card works out an imported key's public half. SoftHSM does not, so the client may store that too.
CK_RV faulty_yubikey_create(CK_SESSION_HANDLE session, Template *template, CK_OBJECT_HANDLE *object) {
    if (!faulty_current()->isOfficer) return CKR_USER_TYPE_INVALID;
    Slot slot;
    TRY(chooseSlot(&slot, template));
    CK_OBJECT_CLASS class = faulty_template_number(template, CKA_CLASS);
    switch (class) {
    case CKO_CERTIFICATE: shapeCertificate(template, &slot); break;
    case CKO_PUBLIC_KEY: shapePublicHalf(template, &slot); break;
    case CKO_PRIVATE_KEY: shapePrivateHalf(template, &slot); break;
    default: return CKR_ATTRIBUTE_VALUE_INVALID;
    }
    CK_OBJECT_HANDLE occupants[8];
    CK_ULONG occupantCount = findInSlot(session, slot.id, occupants, COUNT_OF(occupants));
    TRY(WRAPPED->C_CreateObject(session, template->entries, template->length, object));
    for (CK_ULONG index = 0; index < occupantCount; index++) {
        CK_OBJECT_CLASS old = CKO_DATA;
        WRAPPED->C_GetAttributeValue(session, occupants[index], &(CK_ATTRIBUTE){CKA_CLASS, &old, sizeof old}, 1);
        if (old == class) WRAPPED->C_DestroyObject(session, occupants[index]);
    }
    faulty_current()->hiddenSlots &= ~(1UL << slot.id);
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
