#include <string.h>

#include "module.h"

enum { DER_INTEGER = 0x02, DER_OCTET_STRING = 0x04, DER_SEQUENCE = 0x30 };

typedef struct {
    const char *family;
    uint64_t bits;
    CK_KEY_TYPE type;
    CK_FLAGS uses;
    /// The object identifier, in DER. Its second byte is its length.
    uint8_t parameters[10];
} Curve;

static const Curve curves[] = {
    {"ec", 256, CKK_EC, CKF_SIGN | CKF_DERIVE, {6, 8, 0x2A, 0x86, 0x48, 0xCE, 0x3D, 3, 1, 7}},
    {"ec", 384, CKK_EC, CKF_SIGN | CKF_DERIVE, {6, 5, 0x2B, 0x81, 4, 0, 0x22}},
    {"ec", 521, CKK_EC, CKF_SIGN | CKF_DERIVE, {6, 5, 0x2B, 0x81, 4, 0, 0x23}},
    {"ed25519", 256, CKK_EC_EDWARDS, CKF_SIGN, {6, 3, 0x2B, 0x65, 0x70}},
    {"x25519", 256, CKK_EC_MONTGOMERY, CKF_DERIVE, {6, 3, 0x2B, 0x65, 0x6E}},
};

static bool take_der(Span *rest, uint8_t tag, Span *contents) {
    Span head, length;
    if (!span_take(rest, 2, &head) || head.bytes[0] != tag) return false;
    size_t size = head.bytes[1];
    if (size >= 0x80) {
        if (size > 0x82 || !span_take(rest, size - 0x80, &length)) return false;
        size = 0;
        for (size_t i = 0; i < length.size; i++) size = size << 8 | length.bytes[i];
    }
    return span_take(rest, size, contents);
}

static bool take_unsigned(Span *rest, Span *integer) {
    if (!take_der(rest, DER_INTEGER, integer)) return false;
    for (Span zero; integer->size && integer->bytes[0] == 0;) span_take(integer, 1, &zero);
    return integer->size > 0;
}

static void put_der(Object *object, CK_ATTRIBUTE_TYPE type, uint8_t tag, Span contents) {
    size_t width = contents.size < 0x80 ? 0 : contents.size < 0x100 ? 1 : 2;
    Buffer der = {0};
    buffer_append_integer(&der, tag, 1);
    buffer_append_integer(&der, width ? 0x80 + width : contents.size, 1);
    buffer_append_integer(&der, contents.size, width);
    buffer_append(&der, contents);
    object_put(object, type, span_of(&der));
    object->attributes.has_failed |= der.has_failed;
    buffer_free(&der);
}

static bool put_rsa_key(Object *object, Span fields, Key *key) {
    Span der = wire_get(fields, FIELD_PUBLIC_KEY), integers, modulus, exponent;
    if (!take_der(&der, DER_SEQUENCE, &integers) || !take_unsigned(&integers, &modulus) ||
        !take_unsigned(&integers, &exponent) || modulus.size < 64) {
        return false;
    }
    *key = (Key){.type = CKK_RSA, .width = modulus.size, .uses = CKF_SIGN | CKF_DECRYPT};
    object_put(object, CKA_MODULUS, modulus);
    object_put(object, CKA_PUBLIC_EXPONENT, exponent);
    object_put_number(object, CKA_MODULUS_BITS, (CK_ULONG)wire_get_number(fields, FIELD_KEY_BITS));
    return true;
}

static bool put_curve_key(Object *object, Span fields, Key *key) {
    Span point = wire_get(fields, FIELD_PUBLIC_KEY);
    for (const Curve *curve = curves; curve < curves + COUNT(curves); curve++) {
        if (!span_is(wire_get(fields, FIELD_KEY_FAMILY), curve->family)) continue;
        if (wire_get_number(fields, FIELD_KEY_BITS) != curve->bits) continue;
        *key = (Key){.type = curve->type, .width = (size_t)(curve->bits + 7) / 8, .uses = curve->uses};
        object_put(object, CKA_EC_PARAMS, (Span){curve->parameters, 2u + curve->parameters[1]});
        put_der(object, CKA_EC_POINT, DER_OCTET_STRING, point);
        return point.size == (curve->type == CKK_EC ? 1 + 2 * key->width : key->width);
    }
    return false;
}

static bool read_reference(Span item, Key *key) {
    Span nonce = wire_get(wire_get(item, PART_ATTRIBUTES), FIELD_NONCE);
    if (nonce.size != 8) return false;
    uint64_t record = wire_get_number(item, PART_RECORD_ID);
    key->reference[0] = 1;
    for (size_t i = 0; i < 8; i++) key->reference[8 - i] = (uint8_t)(record >> 8 * i);
    memcpy(key->reference + 9, nonce.bytes, 8);
    return true;
}

static void put_false(Object *object, const CK_ATTRIBUTE_TYPE *types, size_t count) {
    for (size_t i = 0; i < count; i++) object_put_flag(object, types[i], false);
}

bool object_of_key(Span item, CK_OBJECT_CLASS class, Span label, Object *object) {
    // The daemon does not say where a key has been, so nothing is claimed about its past.
    static const CK_ATTRIBUTE_TYPE false_of_private[] = {
        CKA_EXTRACTABLE, CKA_ALWAYS_SENSITIVE, CKA_NEVER_EXTRACTABLE, CKA_ALWAYS_AUTHENTICATE,
        CKA_SIGN_RECOVER, CKA_UNWRAP, CKA_WRAP_WITH_TRUSTED,
    };
    static const CK_ATTRIBUTE_TYPE false_of_public[] = {CKA_VERIFY_RECOVER, CKA_WRAP, CKA_TRUSTED};

    Span fields = wire_get(item, PART_ATTRIBUTES);
    *object = object_begin(class, 0, label, wire_get(fields, FIELD_PUBLIC_KEY_HASH));
    Key key;
    bool is_rsa = span_is(wire_get(fields, FIELD_KEY_FAMILY), "rsa");
    if (!(is_rsa ? put_rsa_key : put_curve_key)(object, fields, &key) || !read_reference(item, &key)) return false;
    uint64_t uses = wire_get_number(fields, FIELD_KEY_USES);
    key.uses &= (uses & 1 ? CKF_SIGN : 0) | (uses & 2 ? CKF_DECRYPT : 0) | (uses & 4 ? CKF_DERIVE : 0);

    bool is_private = class == CKO_PRIVATE_KEY;
    object_put_number(object, CKA_KEY_TYPE, key.type);
    object_put_number(object, CKA_KEY_GEN_MECHANISM, CK_UNAVAILABLE_INFORMATION);
    object_put(object, CKA_SUBJECT, (Span){0});
    object_put_flag(object, CKA_LOCAL, false);
    object_put_flag(object, is_private ? CKA_SIGN : CKA_VERIFY, key.uses & CKF_SIGN);
    object_put_flag(object, is_private ? CKA_DECRYPT : CKA_ENCRYPT, key.uses & CKF_DECRYPT);
    object_put_flag(object, CKA_DERIVE, key.uses & CKF_DERIVE);
    if (is_private) {
        object_put_flag(object, CKA_SENSITIVE, true);
        put_false(object, false_of_private, COUNT(false_of_private));
    } else {
        put_false(object, false_of_public, COUNT(false_of_public));
        key.uses = 0;
    }
    object->key = key;
    return true;
}

bool object_of_certificate(Span item, Span label, Object *object) {
    Span fields = wire_get(item, PART_ATTRIBUTES), der = wire_get(item, PART_VALUE);
    *object = object_begin(CKO_CERTIFICATE, 0, label, wire_get(fields, FIELD_PUBLIC_KEY_HASH));
    object_put_number(object, CKA_CERTIFICATE_TYPE, CKC_X_509);
    object_put_number(object, CKA_CERTIFICATE_CATEGORY, 0);
    object_put_flag(object, CKA_TRUSTED, false);
    object_put(object, CKA_SUBJECT, wire_get(fields, FIELD_SUBJECT));
    object_put(object, CKA_ISSUER, wire_get(fields, FIELD_ISSUER));
    put_der(object, CKA_SERIAL_NUMBER, DER_INTEGER, wire_get(fields, FIELD_SERIAL_NUMBER));
    object_put(object, CKA_VALUE, der);
    return der.size > 0 && read_reference(item, &object->key);
}
