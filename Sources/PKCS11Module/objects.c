#include <stdlib.h>
#include <string.h>

#include "module.h"

/// In rising order of handles. No handle is used twice, and an object never changes: a handle means one version of one
/// key for good, so a server that has loaded a certificate keeps the key that fits it.
static Object *objects;
static size_t object_count, object_capacity;
static CK_OBJECT_HANDLE last_handle;

bool template_is_sound(Template template) {
    if (template.count && !template.attributes) return false;
    for (CK_ULONG i = 0; i < template.count; i++) {
        if (template.attributes[i].ulValueLen && !template.attributes[i].pValue) return false;
    }
    return true;
}

static Span value_of(const CK_ATTRIBUTE *attribute) { return (Span){attribute->pValue, attribute->ulValueLen}; }

Span template_get(Template template, CK_ATTRIBUTE_TYPE type) {
    for (CK_ULONG i = 0; i < template.count; i++) {
        if (template.attributes[i].type == type) return value_of(&template.attributes[i]);
    }
    return (Span){0};
}

CK_ULONG template_get_number(Template template, CK_ATTRIBUTE_TYPE type, CK_ULONG otherwise) {
    Span value = template_get(template, type);
    CK_ULONG number = otherwise;
    if (value.size == sizeof number) memcpy(&number, value.bytes, sizeof number);
    return value.size == sizeof(CK_BBOOL) ? value.bytes[0] : number;
}

void object_put(Object *object, CK_ATTRIBUTE_TYPE type, Span value) {
    buffer_append(&object->attributes, (Span){(const uint8_t *)&type, sizeof type});
    buffer_append_integer(&object->attributes, value.size, 4);
    buffer_append(&object->attributes, value);
}

void object_put_number(Object *object, CK_ATTRIBUTE_TYPE type, CK_ULONG value) {
    object_put(object, type, (Span){(const uint8_t *)&value, sizeof value});
}

void object_put_flag(Object *object, CK_ATTRIBUTE_TYPE type, bool value) {
    object_put(object, type, (Span){&(CK_BBOOL){value}, sizeof(CK_BBOOL)});
}

Object object_begin(CK_OBJECT_CLASS class, CK_SESSION_HANDLE session, Span label, Span id) {
    Object object = {.session = session};
    object_put(&object, CKA_ID, id);
    object_put_number(&object, CKA_CLASS, class);
    object_put(&object, CKA_LABEL, label);
    object_put_flag(&object, CKA_TOKEN, !session);
    object_put_flag(&object, CKA_PRIVATE, false);
    object_put_flag(&object, CKA_MODIFIABLE, false);
    object_put_flag(&object, CKA_COPYABLE, false);
    object_put_flag(&object, CKA_DESTROYABLE, session);
    object_put(&object, CKA_START_DATE, (Span){0});
    object_put(&object, CKA_END_DATE, (Span){0});
    return object;
}

static bool object_get(const Object *object, CK_ATTRIBUTE_TYPE wanted, Span *value) {
    Span rest = span_of(&object->attributes), type;
    while (span_take(&rest, sizeof wanted, &type) && wire_take_frame(&rest, value)) {
        if (memcmp(type.bytes, &wanted, sizeof wanted) == 0) return true;
    }
    return false;
}

bool object_matches(const Object *object, Template template) {
    for (CK_ULONG i = 0; i < template.count; i++) {
        const CK_ATTRIBUTE *wanted = &template.attributes[i];
        Span value;
        if (!object_get(object, wanted->type, &value) || !span_equals(value, value_of(wanted))) return false;
    }
    return true;
}

static bool make_room(void) {
    if (object_count < object_capacity) return true;
    size_t capacity = 2 * object_capacity + 16;
    Object *grown = reallocarray(objects, capacity, sizeof *objects);
    if (!grown) return false;
    objects = grown;
    object_capacity = capacity;
    return true;
}

static const Object *twin_of(const Object *object) {
    for (size_t i = 0; i < object_count && !object->session; i++) {
        if (memcmp(objects[i].key.reference, object->key.reference, sizeof object->key.reference) == 0 &&
            span_equals(span_of(&objects[i].attributes), span_of(&object->attributes))) {
            return &objects[i];
        }
    }
    return NULL;
}

CK_RV objects_add(Object *object, CK_OBJECT_HANDLE *handle) {
    const Object *twin = twin_of(object);
    if (twin || object->attributes.has_failed || !make_room()) {
        buffer_free(&object->attributes);
        if (twin) *handle = twin->handle;
        return twin ? CKR_OK : CKR_HOST_MEMORY;
    }
    *handle = object->handle = ++last_handle;
    objects[object_count++] = *object;
    return CKR_OK;
}

static int compare_handle(const void *handle, const void *object) {
    CK_OBJECT_HANDLE left = *(const CK_OBJECT_HANDLE *)handle, right = ((const Object *)object)->handle;
    return (left > right) - (left < right);
}

const Object *objects_find(CK_OBJECT_HANDLE handle) {
    return objects ? bsearch(&handle, objects, object_count, sizeof *objects, compare_handle) : NULL;
}

void objects_list_derived(Template template, Buffer *handles) {
    for (size_t i = 0; i < object_count; i++) {
        if (!objects[i].session || !object_matches(&objects[i], template)) continue;
        buffer_append(handles, (Span){(const uint8_t *)&objects[i].handle, sizeof objects[i].handle});
    }
}

/// With no `handle`, it removes all of the session's.
static void remove_objects(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE handle) {
    size_t kept = 0;
    for (size_t i = 0; i < object_count; i++) {
        if (objects[i].session == session && (!handle || objects[i].handle == handle)) {
            buffer_free(&objects[i].attributes);
        } else {
            objects[kept++] = objects[i];
        }
    }
    object_count = kept;
    if (kept) return;
    free(objects);
    objects = NULL;
    object_capacity = 0;
}

void objects_remove_all_of(CK_SESSION_HANDLE session) { remove_objects(session, CK_INVALID_HANDLE); }

static CK_RV enter_object(CK_SESSION_HANDLE session_handle, CK_OBJECT_HANDLE handle, const Object **object) {
    Session *session;
    CK_RV status = enter_session(session_handle, &session);
    if (status != CKR_OK) return status;
    *object = objects_find(handle);
    return *object ? CKR_OK : leave(CKR_OBJECT_HANDLE_INVALID);
}

CK_RV C_DestroyObject(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE handle) {
    const Object *object;
    CK_RV status = enter_object(session, handle, &object);
    if (status != CKR_OK) return status;
    if (!object->session) return leave(CKR_TOKEN_WRITE_PROTECTED);
    remove_objects(object->session, handle);
    return leave(CKR_OK);
}

static CK_RV give_attribute(const Object *object, CK_ATTRIBUTE *attribute) {
    CK_ULONG capacity = attribute->ulValueLen;
    attribute->ulValueLen = CK_UNAVAILABLE_INFORMATION;
    Span value;
    if (!object_get(object, attribute->type, &value)) {
        bool is_secret = attribute->type == CKA_VALUE ||
                         (attribute->type >= CKA_PRIVATE_EXPONENT && attribute->type <= CKA_COEFFICIENT);
        bool is_private_key = object_get(object, CKA_SENSITIVE, &value) && value.bytes[0];
        return is_secret && is_private_key ? CKR_ATTRIBUTE_SENSITIVE : CKR_ATTRIBUTE_TYPE_INVALID;
    }
    if (attribute->pValue && capacity < value.size) return CKR_BUFFER_TOO_SMALL;
    if (attribute->pValue) memcpy(attribute->pValue, value.bytes, value.size);
    attribute->ulValueLen = value.size;
    return CKR_OK;
}

CK_RV C_GetAttributeValue(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE handle, CK_ATTRIBUTE *wanted, CK_ULONG count) {
    if (count && !wanted) return CKR_ARGUMENTS_BAD;
    const Object *object;
    CK_RV status = enter_object(session, handle, &object);
    if (status != CKR_OK) return status;
    for (CK_ULONG i = 0; i < count; i++) {
        CK_RV outcome = give_attribute(object, &wanted[i]);
        if (outcome != CKR_OK) status = outcome;
    }
    return leave(status);
}
