// There is one slot. With no daemon it has no token, which lets the programs that p11-kit serves go on to other tokens.

#include <string.h>

#include "module.h"

/// Keyhold knows its own token by this maker and model, and never keeps a keychain on it.
static const char maker[] = "Keyhold", model[] = "daemon";

#define PAD(field, text) memcpy(memset(field, ' ', sizeof field), text, strlen(text))

CK_RV check_slot(CK_SLOT_ID slot) {
    CK_RV status = enter();
    return status == CKR_OK ? leave(slot == SLOT ? CKR_OK : CKR_SLOT_ID_INVALID) : status;
}

CK_RV give_list(const CK_ULONG *entries, CK_ULONG count, CK_ULONG *list, CK_ULONG *capacity) {
    if (!capacity) return CKR_ARGUMENTS_BAD;
    bool is_short = list && *capacity < count;
    if (list && !is_short) memcpy(list, entries, count * sizeof *entries);
    *capacity = count;
    return is_short ? CKR_BUFFER_TOO_SMALL : CKR_OK;
}

CK_RV C_GetInfo(CK_INFO *info) {
    CK_RV status = info ? check_slot(SLOT) : CKR_ARGUMENTS_BAD;
    if (status != CKR_OK) return status;
    *info = (CK_INFO){.cryptokiVersion = {2, 40}, .libraryVersion = {1, 0}};
    PAD(info->manufacturerID, maker);
    PAD(info->libraryDescription, "The keys of Keyhold's daemon");
    return CKR_OK;
}

CK_RV C_GetSlotList(CK_BBOOL needs_token, CK_SLOT_ID *list, CK_ULONG *count) {
    CK_RV status = check_slot(SLOT);
    if (status != CKR_OK) return status;
    return give_list(&(CK_SLOT_ID){SLOT}, !needs_token || daemon_is_present(), list, count);
}

CK_RV C_GetSlotInfo(CK_SLOT_ID slot, CK_SLOT_INFO *info) {
    CK_RV status = info ? check_slot(slot) : CKR_ARGUMENTS_BAD;
    if (status != CKR_OK) return status;
    *info = (CK_SLOT_INFO){.flags = CKF_REMOVABLE_DEVICE | (daemon_is_present() ? CKF_TOKEN_PRESENT : 0)};
    PAD(info->slotDescription, "Keyhold's daemon");
    PAD(info->manufacturerID, maker);
    return CKR_OK;
}

CK_RV C_GetTokenInfo(CK_SLOT_ID slot, CK_TOKEN_INFO *info) {
    CK_RV status = info ? check_slot(slot) : CKR_ARGUMENTS_BAD;
    if (status != CKR_OK) return status;
    if (!daemon_is_present()) return CKR_TOKEN_NOT_PRESENT;
    *info = (CK_TOKEN_INFO){
        // The protected path keeps a program that is told to log in from asking for the PIN.
        .flags = CKF_TOKEN_INITIALIZED | CKF_USER_PIN_INITIALIZED | CKF_WRITE_PROTECTED |
                 CKF_PROTECTED_AUTHENTICATION_PATH,
        .ulMaxSessionCount = CK_EFFECTIVELY_INFINITE,
        .ulSessionCount = CK_UNAVAILABLE_INFORMATION,
        .ulMaxRwSessionCount = CK_EFFECTIVELY_INFINITE,
        .ulRwSessionCount = CK_UNAVAILABLE_INFORMATION,
        .ulMaxPinLen = 255,
        .ulTotalPublicMemory = CK_UNAVAILABLE_INFORMATION,
        .ulFreePublicMemory = CK_UNAVAILABLE_INFORMATION,
        .ulTotalPrivateMemory = CK_UNAVAILABLE_INFORMATION,
        .ulFreePrivateMemory = CK_UNAVAILABLE_INFORMATION,
    };
    // A keychain's own token is usually labelled "keyhold", and a URI must not match both.
    PAD(info->label, "keychain");
    PAD(info->manufacturerID, maker);
    PAD(info->model, model);
    PAD(info->serialNumber, "1");
    PAD(info->utcTime, "");
    return CKR_OK;
}
