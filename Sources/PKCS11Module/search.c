// Every search asks the daemon, so that it sees the keys and grants of the moment, or fails.

#include <inttypes.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "module.h"

typedef struct {
    Template template;
    Span label, id;
    Buffer handles;
} Search;

static atomic_bool host_has_libp11;

static int is_libp11(struct dl_phdr_info *library, size_t size, void *context) {
    const char *path = library->dlpi_name;
    return strstr(path, "/libp11.so") || (strstr(path, "/engines") && strstr(path, "pkcs11.so"));
}

void search_configure(void) { host_has_libp11 = dl_iterate_phdr(is_libp11, NULL); }

/// OpenSSL's engine, libp11 0.4.12, lists every key to find one, and gives up at the first of a type that it lacks.
static bool would_stop_host(const Search *search, Span key) {
    Span family = wire_get(wire_get(key, PART_ATTRIBUTES), FIELD_KEY_FAMILY);
    return host_has_libp11 && !search->label.size && !search->id.size && !span_is(family, "ec") &&
           !span_is(family, "rsa");
}

/// A condition with no bytes is left out.
static CK_RV find(uint64_t record_class, Span subject, Span public_key_hash, Span name, Answer *answer) {
    Buffer conditions = {0};
    if (subject.size) wire_put(&conditions, FIELD_SUBJECT, subject);
    if (public_key_hash.size) wire_put(&conditions, FIELD_PUBLIC_KEY_HASH, public_key_hash);
    if (name.size) wire_put(&conditions, FIELD_NAME, name);
    Buffer request = wire_begin("find");
    wire_put_number(&request, PART_RECORD_CLASS, record_class);
    wire_put(&request, PART_CONDITIONS, span_of(&conditions));
    if (record_class == RECORD_CERTIFICATE) wire_put_number(&request, PART_WITH_VALUES, 1);
    request.has_failed |= conditions.has_failed;
    buffer_free(&conditions);
    CK_RV status = daemon_call(&request, answer);
    // The statuses that concern a key would mislead here.
    return status == CKR_OK || status == CKR_HOST_MEMORY || status == CKR_FUNCTION_CANCELED ? status : CKR_DEVICE_ERROR;
}

static bool take_item(Span *rest, Span *item) {
    while (wire_take_frame(rest, item)) {
        if (span_is(wire_get(*item, PART_KIND), "item")) return true;
    }
    return false;
}

static Span field_of(Span item, uint16_t number) { return wire_get(wire_get(item, PART_ATTRIBUTES), number); }

static bool is_retired(Span key) { return field_of(key, FIELD_IS_RETIRED).size > 0; }

/// The NAME in [GROUP:]NAME[@VERSION]. A name has neither of those signs.
static Span name_in(Span label) {
    Span before;
    const uint8_t *colon = label.size ? memrchr(label.bytes, ':', label.size) : NULL;
    if (colon) span_take(&label, (size_t)(colon - label.bytes) + 1, &before);
    const uint8_t *at = label.size ? memchr(label.bytes, '@', label.size) : NULL;
    return at ? (Span){label.bytes, (size_t)(at - label.bytes)} : label;
}

static Buffer label_of_key(Span key, const Search *search) {
    Buffer label = {0};
    Span group = field_of(key, FIELD_ACCESS_GROUP);
    if (!span_is(group, "default")) {
        buffer_append(&label, group);
        buffer_append(&label, span_of_text(":"));
    }
    buffer_append(&label, field_of(key, FIELD_NAME));
    // After a fork, OpenSSL's engine looks for its key again by ID and label, and the key may have been retired since.
    if (search->id.size && span_equals(search->label, span_of(&label))) return label;

    size_t plain_size = label.size;
    char version[24];
    snprintf(version, sizeof version, "@%" PRIu64, wire_get_number(wire_get(key, PART_ATTRIBUTES), FIELD_VERSION));
    buffer_append(&label, span_of_text(version));
    if (!is_retired(key) && !span_equals(search->label, span_of(&label))) label.size = plain_size;
    return label;
}

/// Lists the item as an object of `class` if it matches, and frees `label`.
static CK_RV consider(Search *search, Span item, CK_OBJECT_CLASS class, Buffer label) {
    Object object;
    bool is_shown = class == CKO_CERTIFICATE ? object_of_certificate(item, span_of(&label), &object)
                                             : object_of_key(item, class, span_of(&label), &object);
    CK_RV status = label.has_failed || object.attributes.has_failed ? CKR_HOST_MEMORY : CKR_OK;
    buffer_free(&label);
    if (status != CKR_OK || !is_shown || !object_matches(&object, search->template) || (status = enter()) != CKR_OK) {
        buffer_free(&object.attributes);
        return status;
    }
    CK_OBJECT_HANDLE handle = CK_INVALID_HANDLE;
    status = leave(objects_add(&object, &handle));
    buffer_append(&search->handles, (Span){(const uint8_t *)&handle, sizeof handle});
    return status;
}

static bool wants(const Search *search, CK_OBJECT_CLASS class) {
    return template_get_number(search->template, CKA_CLASS, class) == class;
}

static CK_RV list_keys(Search *search) {
    Answer keys;
    CK_RV status = find(RECORD_PRIVATE_KEY, (Span){0}, search->id, name_in(search->label), &keys);
    // Current versions come first, for programs that take the first key or try them in turn.
    for (int retired = 0; retired <= 1; retired++) {
        for (Span rest = span_of(&keys.frames), key; status == CKR_OK && take_item(&rest, &key);) {
            if (is_retired(key) != retired || !field_of(key, FIELD_NAME).size || would_stop_host(search, key)) continue;
            for (CK_OBJECT_CLASS class = CKO_PRIVATE_KEY; class >= CKO_PUBLIC_KEY && status == CKR_OK; class--) {
                if (wants(search, class)) status = consider(search, key, class, label_of_key(key, search));
            }
        }
    }
    buffer_free(&keys.frames);
    return status;
}

/// Whoever may write one access group must not be able to give a certificate to a key in another.
static bool is_in_same_group(Span item, Span other) {
    return span_equals(field_of(item, FIELD_ACCESS_GROUP), field_of(other, FIELD_ACCESS_GROUP));
}

/// Whether the key has been given another certificate since. Programs expect one certificate under a label.
static bool is_superseded(Span certificate, Span certificates) {
    Span hash = field_of(certificate, FIELD_PUBLIC_KEY_HASH);
    for (Span other; take_item(&certificates, &other);) {
        if (wire_get_number(other, PART_RECORD_ID) > wire_get_number(certificate, PART_RECORD_ID) &&
            span_equals(field_of(other, FIELD_PUBLIC_KEY_HASH), hash) && is_in_same_group(other, certificate)) {
            return true;
        }
    }
    return false;
}

static CK_RV list_certificate(Search *search, Span certificate, Span certificates) {
    Span hash = field_of(certificate, FIELD_PUBLIC_KEY_HASH);
    if (!hash.size) return fail_as_malformed();
    Answer keys;
    CK_RV status = find(RECORD_PRIVATE_KEY, (Span){0}, hash, (Span){0}, &keys);
    bool has_key = false, names_serial = template_get(search->template, CKA_SERIAL_NUMBER).size > 0;
    for (Span rest = span_of(&keys.frames), key; status == CKR_OK && take_item(&rest, &key);) {
        if (!field_of(key, FIELD_NAME).size || !is_in_same_group(key, certificate)) continue;
        has_key = true;
        if (!names_serial && is_superseded(certificate, certificates)) break;
        status = consider(search, certificate, CKO_CERTIFICATE, label_of_key(key, search));
    }
    buffer_free(&keys.frames);
    if (status != CKR_OK || has_key) return status;
    // A chain that was imported under its key's name must not be taken for the key's own certificate.
    Buffer label = {0};
    buffer_append(&label, field_of(certificate, FIELD_LABEL));
    buffer_append(&label, span_of_text(" (no key)"));
    return consider(search, certificate, CKO_CERTIFICATE, label);
}

static CK_RV list_certificates(Search *search) {
    Answer answer;
    Span subject = template_get(search->template, CKA_SUBJECT);
    CK_RV status = find(RECORD_CERTIFICATE, subject, search->id, (Span){0}, &answer);
    for (Span rest = span_of(&answer.frames), certificate; status == CKR_OK && take_item(&rest, &certificate);) {
        status = list_certificate(search, certificate, span_of(&answer.frames));
    }
    buffer_free(&answer.frames);
    return status;
}

CK_RV C_FindObjectsInit(CK_SESSION_HANDLE handle, CK_ATTRIBUTE *attributes, CK_ULONG count) {
    Template template = {attributes, count};
    if (!template_is_sound(template)) return CKR_ARGUMENTS_BAD;
    Session *session;
    CK_RV status = enter_session(handle, &session);
    if (status != CKR_OK) return status;
    if (session->is_searching) return leave(CKR_OPERATION_ACTIVE);
    Search search = {template, template_get(template, CKA_LABEL), template_get(template, CKA_ID), {0}};
    objects_list_derived(template, &search.handles);
    unlock();

    if (wants(&search, CKO_PRIVATE_KEY) || wants(&search, CKO_PUBLIC_KEY)) status = list_keys(&search);
    if (status == CKR_OK && wants(&search, CKO_CERTIFICATE)) status = list_certificates(&search);
    if (status == CKR_OK) status = search.handles.has_failed ? CKR_HOST_MEMORY : enter_session(handle, &session);
    if (status != CKR_OK) {
        buffer_free(&search.handles);
        return status;
    }
    buffer_free(&session->found);
    session->found = search.handles;
    session->found_offset = 0;
    session->is_searching = true;
    return leave(CKR_OK);
}

static CK_RV enter_search(CK_SESSION_HANDLE handle, Session **session) {
    CK_RV status = enter_session(handle, session);
    return status != CKR_OK || (*session)->is_searching ? status : leave(CKR_OPERATION_NOT_INITIALIZED);
}

CK_RV C_FindObjects(CK_SESSION_HANDLE handle, CK_OBJECT_HANDLE *found, CK_ULONG capacity, CK_ULONG *count) {
    if (!found || !count) return CKR_ARGUMENTS_BAD;
    Session *session;
    CK_RV status = enter_search(handle, &session);
    if (status != CKR_OK) return status;
    for (*count = 0; *count < capacity && session->found_offset < session->found.size; ++*count) {
        memcpy(&found[*count], session->found.bytes + session->found_offset, sizeof *found);
        session->found_offset += sizeof *found;
    }
    return leave(CKR_OK);
}

CK_RV C_FindObjectsFinal(CK_SESSION_HANDLE handle) {
    Session *session;
    CK_RV status = enter_search(handle, &session);
    if (status != CKR_OK) return status;
    buffer_free(&session->found);
    session->is_searching = false;
    return leave(CKR_OK);
}
