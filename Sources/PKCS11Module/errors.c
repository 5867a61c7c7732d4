#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "module.h"

static atomic_bool explains;

void errors_configure(void) {
    const char *setting = secure_getenv("KEYHOLD_PKCS11_DEBUG");
    explains = setting && span_is(span_of_text(setting), "1");
}

static void explain(Span text) {
    if (!explains) return;
    char line[512];
    size_t size = 0;
    // Only ASCII is let through, since the terminal's encoding, and so its control characters, are not known.
    for (; size < text.size && size < sizeof line - 1; size++) {
        line[size] = text.bytes[size] >= ' ' && text.bytes[size] <= '~' ? (char)text.bytes[size] : '?';
    }
    line[size] = 0;
    fprintf(stderr, "keyhold: %s\n", line);
}

CK_RV fail(CK_RV status, const char *cause, const char *next_step) {
    explain(span_of_text(cause));
    explain(span_of_text(next_step));
    return status;
}

CK_RV fail_as_malformed(void) {
    return fail(CKR_DEVICE_ERROR, "the daemon's answer cannot be read", "check that the socket is Keyhold's");
}

CK_RV fail_as_daemon_says(Span failure) {
    // None says that a login is needed, since the host would then ask its user for the PIN.
    static const struct {
        const char *code;
        CK_RV status;
    } statuses[] = {
        {"item-not-found", CKR_KEY_HANDLE_INVALID},
        {"not-permitted", CKR_KEY_FUNCTION_NOT_PERMITTED},
        {"unsupported", CKR_MECHANISM_INVALID},
        {"invalid-input", CKR_DATA_INVALID},
        {"decryption-failed", CKR_ENCRYPTED_DATA_INVALID},
        {"prompt-cancelled", CKR_FUNCTION_CANCELED},
        {"interaction-not-allowed", CKR_FUNCTION_REJECTED},
        {"authentication-failed", CKR_FUNCTION_REJECTED},
    };
    explain(wire_get(failure, PART_CAUSE));
    explain(wire_get(failure, PART_NEXT_STEP));
    for (size_t i = 0; i < COUNT(statuses); i++) {
        if (span_is(wire_get(failure, PART_CODE), statuses[i].code)) return statuses[i].status;
    }
    return CKR_DEVICE_ERROR;
}
