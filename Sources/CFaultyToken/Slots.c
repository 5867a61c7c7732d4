// What the module says about its slots and tokens.

#include "Instance.h"

static CK_RV listSlots(CK_BBOOL withToken, CK_SLOT_ID *slots, CK_ULONG *length) {
    CK_SLOT_ID found[16];
    CK_ULONG total = 0;
    // SoftHSM looks for new tokens only when it is asked for the length.
    TRY(WRAPPED->C_GetSlotList(withToken, NULL, &total));
    total = COUNT_OF(found) - 1;
    TRY(WRAPPED->C_GetSlotList(withToken, found, &total));
    // The last is SoftHSM's spare blank token, which no device has.
    if (total > 1) total--;
    if (total > 0 && VALUE(twin)) found[total++] = found[0];
    if (VALUE(absentStatus)) total = 0;
    CK_ULONG capacity = *length;
    *length = total;
    if (!slots) return CKR_OK;
    if (capacity < total) return CKR_BUFFER_TOO_SMALL;
    for (CK_ULONG index = 0; index < total; index++) slots[index] = faulty_outer(found[index]);
    return CKR_OK;
}

static CK_RV getSlotList(CK_BBOOL withToken, CK_SLOT_ID *slots, CK_ULONG *length) {
    TRY(faulty_enter());
    return faulty_leave(listSlots(withToken, slots, length));
}

static CK_RV getSlotInfo(CK_SLOT_ID slot, CK_SLOT_INFO *info) {
    TRY(faulty_enter_slot(&slot));
    return faulty_leave(WRAPPED->C_GetSlotInfo(slot, info));
}

void faulty_fill(CK_BYTE *field, size_t width, const char *text) {
    memset(field, VALUE(zeroPadding) ? 0 : ' ', width);
    memcpy(field, text, strlen(text));
}

static CK_RV getTokenInfo(CK_SLOT_ID slot, CK_TOKEN_INFO *info) {
    TRY(faulty_enter_slot(&slot));
    TRY(faulty_leave(WRAPPED->C_GetTokenInfo(slot, info)));
    // Under SoftHSM's own model name, a client would know that the PIN cannot lock.
    FILL(info->model, VALUE(yubiKey) ? "YubiKey YK5" : "Faulty token");
    if (VALUE(yubiKey)) {
        FILL(info->manufacturerID, "Yubico (www.yubico.com)");
        FILL(info->label, "YubiKey PIV #12345678");
        info->ulMaxSessionCount = 16;
        info->firmwareVersion = (CK_VERSION){5, 40};
    }
    if (VALUE(otherSerial)) FILL(info->serialNumber, "another");
    if (VALUE(writeProtected)) info->flags |= CKF_WRITE_PROTECTED;
    info->flags = (info->flags & ~CKF_USER_PIN_COUNT_LOW) | faulty_pin_flags();
    return CKR_OK;
}

static CK_RV getMechanismList(CK_SLOT_ID slot, CK_MECHANISM_TYPE *types, CK_ULONG *length) {
    TRY(faulty_enter_slot(&slot));
    TRY(faulty_leave(WRAPPED->C_GetMechanismList(slot, types, length)));
    if (!types) return CKR_OK;
    CK_ULONG kept = 0;
    for (CK_ULONG index = 0; index < *length; index++) {
        if (types[index] == CKM_ECDH1_DERIVE && (VALUE(unlistedECDH) || VALUE(absentECDH))) continue;
        if (types[index] == CKM_SHA256_HMAC && VALUE(yubiKey)) continue;
        types[kept++] = types[index];
    }
    *length = kept;
    return CKR_OK;
}

static CK_RV initToken(CK_SLOT_ID slot, CK_BYTE *pin, CK_ULONG length, CK_BYTE *label) {
    TRY(faulty_enter_slot(&slot));
    return faulty_leave(WRAPPED->C_InitToken(slot, pin, length, label));
}

void faulty_install_slots(CK_FUNCTION_LIST *list) {
    list->C_GetSlotList = getSlotList;
    list->C_GetSlotInfo = getSlotInfo;
    list->C_GetTokenInfo = getTokenInfo;
    list->C_GetMechanismList = getMechanismList;
    list->C_InitToken = initToken;
}
