#include "wire.h"

#include <stdlib.h>
#include <string.h>

Span span_of_text(const char *text) { return (Span){(const uint8_t *)text, strlen(text)}; }

Span span_of(const Buffer *buffer) { return (Span){buffer->bytes, buffer->size}; }

bool span_equals(Span left, Span right) {
    return left.size == right.size && (left.size == 0 || memcmp(left.bytes, right.bytes, left.size) == 0);
}

bool span_is(Span span, const char *text) { return span_equals(span, span_of_text(text)); }

bool span_take(Span *rest, size_t size, Span *taken) {
    if (!rest->bytes || size > rest->size) return false;
    *taken = (Span){rest->bytes, size};
    *rest = (Span){rest->bytes + size, rest->size - size};
    return true;
}

bool buffer_reserve(Buffer *buffer, size_t more) {
    if (buffer->has_failed) return false;
    if (more <= buffer->capacity - buffer->size) return true;
    // realloc would leave a copy that is not wiped.
    size_t capacity = 2 * buffer->size + more + 256;
    uint8_t *bytes = more < SIZE_MAX / 4 && buffer->size < SIZE_MAX / 4 ? malloc(capacity) : NULL;
    if (!bytes) {
        buffer->has_failed = true;
        return false;
    }
    Buffer grown = {bytes, buffer->size, capacity, false};
    if (buffer->size) memcpy(bytes, buffer->bytes, buffer->size);
    buffer_free(buffer);
    *buffer = grown;
    return true;
}

void buffer_append(Buffer *buffer, Span span) {
    if (span.size == 0 || !buffer_reserve(buffer, span.size)) return;
    memcpy(buffer->bytes + buffer->size, span.bytes, span.size);
    buffer->size += span.size;
}

void buffer_append_integer(Buffer *buffer, uint64_t integer, size_t width) {
    if (!buffer_reserve(buffer, width)) return;
    while (width--) buffer->bytes[buffer->size++] = (uint8_t)(integer >> 8 * width);
}

void buffer_free(Buffer *buffer) {
    if (buffer->bytes) explicit_bzero(buffer->bytes, buffer->size);
    free(buffer->bytes);
    *buffer = (Buffer){0};
}

Buffer wire_begin(const char *kind) {
    Buffer frame = {0};
    buffer_append_integer(&frame, 0, 4);
    wire_put(&frame, PART_KIND, span_of_text(kind));
    return frame;
}

void wire_put(Buffer *parts, uint16_t number, Span value) {
    buffer_append_integer(parts, number, 2);
    buffer_append_integer(parts, value.size, 4);
    buffer_append(parts, value);
}

void wire_put_number(Buffer *parts, uint16_t number, uint64_t value) {
    size_t width = 0;
    while (width < 8 && value >> 8 * width) width++;
    buffer_append_integer(parts, number, 2);
    buffer_append_integer(parts, width, 4);
    buffer_append_integer(parts, value, width);
}

void wire_finish(Buffer *frame) {
    if (frame->has_failed) return;
    for (size_t i = 0; i < 4; i++) frame->bytes[i] = (uint8_t)((frame->size - 4) >> 8 * (3 - i));
}

static uint64_t integer_in(Span span) {
    uint64_t integer = 0;
    for (size_t i = 0; i < span.size; i++) integer = integer << 8 | span.bytes[i];
    return integer;
}

bool wire_take_frame(Span *rest, Span *parts) {
    Span after = *rest, length;
    if (!span_take(&after, 4, &length) || !span_take(&after, (size_t)integer_in(length), parts)) return false;
    *rest = after;
    return true;
}

/// A part's value has its length before it, just as a frame has.
static bool take_part(Span *rest, uint64_t *number, Span *value) {
    Span head;
    if (!span_take(rest, 2, &head)) return false;
    *number = integer_in(head);
    return wire_take_frame(rest, value);
}

bool wire_is_sound(Span parts) {
    Span value;
    for (uint64_t last = 0, number, count = 0; parts.size; last = number) {
        if (!take_part(&parts, &number, &value) || number <= last || ++count > 128) return false;
    }
    return true;
}

Span wire_get(Span parts, uint16_t wanted) {
    Span value;
    for (uint64_t number; take_part(&parts, &number, &value) && number <= wanted;) {
        if (number == wanted) return value;
    }
    return (Span){0};
}

uint64_t wire_get_number(Span parts, uint16_t number) {
    Span value = wire_get(parts, number);
    return value.size <= 8 ? integer_in(value) : 0;
}
