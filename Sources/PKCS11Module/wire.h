// Bytes, and the frames of docs/protocol.md. Nothing that is read here is believed to be well formed.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/// Somebody else's bytes. `bytes` is NULL for what is absent.
typedef struct {
    const uint8_t *bytes;
    size_t size;
} Span;

/// Bytes that grow, and are wiped when they are freed. Once memory has run out, `has_failed` stays set.
typedef struct {
    uint8_t *bytes;
    size_t size, capacity;
    bool has_failed;
} Buffer;

enum {
    PART_KIND = 1,
    PART_VERSION = 2,
    PART_SIZE_LIMIT = 3,
    PART_RECORD_CLASS = 20,
    PART_CONDITIONS = 21,
    PART_RECORD_ID = 22,
    PART_WITH_VALUES = 27,
    PART_ATTRIBUTES = 40,
    PART_KEY = 45,
    PART_ALGORITHM = 50,
    PART_PEER_KEY = 51,
    PART_CODE = 60,
    PART_CAUSE = 61,
    PART_NEXT_STEP = 62,
    PART_VALUE = 200,
};

enum { RECORD_CERTIFICATE = 3, RECORD_PRIVATE_KEY = 4 };

enum {
    FIELD_ACCESS_GROUP = 2,
    FIELD_LABEL = 6,
    FIELD_NONCE = 9,
    FIELD_SUBJECT = 41,
    FIELD_ISSUER = 42,
    FIELD_SERIAL_NUMBER = 43,
    FIELD_PUBLIC_KEY_HASH = 45,
    FIELD_KEY_FAMILY = 50,
    FIELD_KEY_BITS = 51,
    FIELD_NAME = 54,
    FIELD_VERSION = 55,
    FIELD_IS_RETIRED = 56,
    FIELD_PUBLIC_KEY = 57,
    FIELD_KEY_USES = 58,
};

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

Span span_of_text(const char *text);
Span span_of(const Buffer *buffer);
bool span_equals(Span left, Span right);
bool span_is(Span span, const char *text);
/// Takes `size` bytes from the front of `rest`, unless it has fewer.
bool span_take(Span *rest, size_t size, Span *taken);

bool buffer_reserve(Buffer *buffer, size_t more);
void buffer_append(Buffer *buffer, Span span);
void buffer_append_integer(Buffer *buffer, uint64_t integer, size_t width);
void buffer_free(Buffer *buffer);

/// Begins a frame. Its parts must follow in rising order, and then `wire_finish`.
Buffer wire_begin(const char *kind);
void wire_put(Buffer *parts, uint16_t number, Span value);
void wire_put_number(Buffer *parts, uint16_t number, uint64_t value);
void wire_finish(Buffer *frame);

/// Takes a frame's parts from the front of `rest`, unless it has not all come.
bool wire_take_frame(Span *rest, Span *parts);
bool wire_is_sound(Span parts);
/// One of a frame's parts, or of a record's fields.
Span wire_get(Span parts, uint16_t number);
/// Zero if it is absent or too long.
uint64_t wire_get_number(Span parts, uint16_t number);
