#include <string.h>

#include "module.h"

static Operation *operation_of(Session *session, CK_FLAGS use) {
    return use == CKF_SIGN ? &session->signing : &session->decrypting;
}

static CK_RV begin(CK_SESSION_HANDLE handle, CK_FLAGS use, const CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    Session *session;
    CK_RV status = enter_session(handle, &session);
    if (status != CKR_OK) return status;
    Operation *operation = operation_of(session, use);
    return leave(operation->algorithm ? CKR_OPERATION_ACTIVE : operation_prepare(use, mechanism, key, operation));
}

/// Ends the session's operation, and gives it to the caller.
static CK_RV take(CK_SESSION_HANDLE handle, CK_FLAGS use, Operation *operation) {
    Session *session;
    CK_RV status = enter_session(handle, &session);
    if (status != CKR_OK) return status;
    *operation = *operation_of(session, use);
    operation_of(session, use)->algorithm = NULL;
    return leave(operation->algorithm ? CKR_OK : CKR_OPERATION_NOT_INITIALIZED);
}

/// Says how much room the output needs, and leaves the operation active.
static CK_RV ask_for_room(
    CK_SESSION_HANDLE handle, CK_FLAGS use, const Operation *operation, size_t size, const CK_BYTE *output,
    CK_ULONG *capacity) {
    Session *session;
    CK_RV status = enter_session(handle, &session);
    if (status != CKR_OK) return status;
    *operation_of(session, use) = *operation;
    *capacity = size;
    return leave(output ? CKR_BUFFER_TOO_SMALL : CKR_OK);
}

static CK_RV perform(const char *kind, const Operation *operation, uint16_t part, Span input, Answer *answer) {
    Buffer request = wire_begin(kind);
    wire_put(&request, PART_KEY, (Span){operation->key.reference, sizeof operation->key.reference});
    wire_put(&request, PART_ALGORITHM, span_of_text(operation->algorithm));
    wire_put(&request, part, input);
    return daemon_call(&request, answer);
}

static CK_RV finish(CK_SESSION_HANDLE handle, CK_FLAGS use, Span input, CK_BYTE *output, CK_ULONG *capacity) {
    Operation operation;
    CK_RV status = take(handle, use, &operation);
    if (status != CKR_OK) return status;
    bool signs = use == CKF_SIGN;
    if (!capacity || (input.size && !input.bytes)) return CKR_ARGUMENTS_BAD;
    // A signature has just this size, and a plaintext at most this.
    size_t size = operation.key.width * (operation.key.type == CKK_RSA ? 1 : 2);
    if (!output || (signs && *capacity < size)) return ask_for_room(handle, use, &operation, size, output, capacity);
    if (input.size < operation.least || input.size > operation.most) {
        return signs ? CKR_DATA_LEN_RANGE : CKR_ENCRYPTED_DATA_LEN_RANGE;
    }

    Answer answer;
    status = perform(signs ? "sign" : "decrypt", &operation, PART_VALUE, input, &answer);
    if (status == CKR_OK) {
        Span result = wire_get(answer.end, PART_VALUE);
        if (signs ? result.size != size : result.size > size) {
            status = fail_as_malformed();
        } else if (result.size > *capacity) {
            status = ask_for_room(handle, use, &operation, result.size, output, capacity);
        } else {
            if (result.size) memcpy(output, result.bytes, result.size);
            *capacity = result.size;
        }
    }
    buffer_free(&answer.frames);
    return status;
}

/// Ending the operation lets a program that tries parts first begin again with the whole.
static CK_RV refuse_parts(CK_SESSION_HANDLE session, CK_FLAGS use) {
    CK_RV status = take(session, use, &(Operation){0});
    return status == CKR_OK ? CKR_FUNCTION_NOT_SUPPORTED : status;
}

CK_RV C_SignInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    return begin(session, CKF_SIGN, mechanism, key);
}

CK_RV C_Sign(CK_SESSION_HANDLE session, CK_BYTE *input, CK_ULONG size, CK_BYTE *output, CK_ULONG *capacity) {
    return finish(session, CKF_SIGN, (Span){input, size}, output, capacity);
}

CK_RV C_SignUpdate(CK_SESSION_HANDLE session, CK_BYTE *input, CK_ULONG size) { return refuse_parts(session, CKF_SIGN); }

CK_RV C_SignFinal(CK_SESSION_HANDLE session, CK_BYTE *output, CK_ULONG *capacity) {
    return refuse_parts(session, CKF_SIGN);
}

CK_RV C_DecryptInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    return begin(session, CKF_DECRYPT, mechanism, key);
}

CK_RV C_Decrypt(CK_SESSION_HANDLE session, CK_BYTE *input, CK_ULONG size, CK_BYTE *output, CK_ULONG *capacity) {
    return finish(session, CKF_DECRYPT, (Span){input, size}, output, capacity);
}

CK_RV C_DecryptUpdate(CK_SESSION_HANDLE session, CK_BYTE *input, CK_ULONG size, CK_BYTE *output, CK_ULONG *capacity) {
    return refuse_parts(session, CKF_DECRYPT);
}

CK_RV C_DecryptFinal(CK_SESSION_HANDLE session, CK_BYTE *output, CK_ULONG *capacity) {
    return refuse_parts(session, CKF_DECRYPT);
}

/// The peer's point, which some programs wrap in a DER OCTET STRING (PKCS#11 Current Mechanisms 2.40, ECDH parameters).
static Span peer_in(const CK_ECDH1_DERIVE_PARAMS *parameters, size_t size) {
    Span peer = {parameters->pPublicData, parameters->ulPublicDataLen}, head;
    size_t head_size = size < 0x80 ? 2 : 3;
    if (peer.size == head_size + size && peer.bytes[0] == 0x04 && peer.bytes[head_size - 1] == size) {
        span_take(&peer, head_size, &head);
    }
    return peer;
}

static CK_RV add_secret(CK_SESSION_HANDLE handle, Template template, Span value, CK_OBJECT_HANDLE *derived) {
    Session *session;
    CK_RV status = enter_session(handle, &session);
    if (status != CKR_OK) return status;
    Object secret =
        object_begin(CKO_SECRET_KEY, handle, template_get(template, CKA_LABEL), template_get(template, CKA_ID));
    object_put_number(&secret, CKA_KEY_TYPE, template_get_number(template, CKA_KEY_TYPE, CKK_GENERIC_SECRET));
    object_put_flag(&secret, CKA_SENSITIVE, false);
    object_put_flag(&secret, CKA_EXTRACTABLE, true);
    object_put_number(&secret, CKA_VALUE_LEN, value.size);
    object_put(&secret, CKA_VALUE, value);
    return leave(objects_add(&secret, derived));
}

CK_RV C_DeriveKey(
    CK_SESSION_HANDLE handle, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key, CK_ATTRIBUTE *attributes, CK_ULONG count,
    CK_OBJECT_HANDLE *derived) {
    Template template = {attributes, count};
    if (!derived || !template_is_sound(template)) return CKR_ARGUMENTS_BAD;
    Session *session;
    Operation operation;
    CK_RV status = enter_session(handle, &session);
    if (status == CKR_OK) status = leave(operation_prepare(CKF_DERIVE, mechanism, key, &operation));
    if (status != CKR_OK) return status;

    Span peer = peer_in(mechanism->pParameter, operation.most);
    if (peer.size != operation.most) return CKR_MECHANISM_PARAM_INVALID;
    size_t width = operation.key.width, size = template_get_number(template, CKA_VALUE_LEN, 0);
    if (size == 0) size = width;
    if (size > width || template_get_number(template, CKA_TOKEN, false) ||
        template_get_number(template, CKA_SENSITIVE, false) || !template_get_number(template, CKA_EXTRACTABLE, true)) {
        return fail(
            CKR_TEMPLATE_INCONSISTENT, "a derived secret can only be read, and is no longer than the key",
            "ask for a session object that is extractable and not sensitive");
    }

    Answer answer;
    status = perform("agree", &operation, PART_PEER_KEY, peer, &answer);
    if (status == CKR_OK) {
        Span secret = wire_get(answer.end, PART_VALUE);
        // The standard has a secret shortened at its leading end.
        status = secret.size == width ? add_secret(handle, template, (Span){secret.bytes + width - size, size}, derived)
                                      : fail_as_malformed();
    }
    buffer_free(&answer.frames);
    return status == CKR_DATA_INVALID ? CKR_MECHANISM_PARAM_INVALID : status;
}
