// Reading and changing lists of attributes.

#include "Instance.h"

CK_RV faulty_template_copy(Template *copy, const CK_ATTRIBUTE *entries, CK_ULONG length) {
    // Half of the room is kept for what the imitations add.
    if (length > templateCapacity / 2) return CKR_ARGUMENTS_BAD;
    for (CK_ULONG index = 0; index < length; index++) {
        if (VALUE(refusedAttribute) && entries[index].type == (CK_ULONG)VALUE(refusedAttribute)) {
            return CKR_ATTRIBUTE_TYPE_INVALID;
        }
        copy->entries[index] = entries[index];
    }
    copy->length = length;
    return CKR_OK;
}

const CK_ATTRIBUTE *faulty_template_find(const Template *template, CK_ATTRIBUTE_TYPE type) {
    for (const CK_ATTRIBUTE *entry = template->entries; entry < template->entries + template->length; entry++) {
        if (entry->type == type && entry->ulValueLen > 0) return entry;
    }
    return NULL;
}

int faulty_template_byte(const Template *template, CK_ATTRIBUTE_TYPE type) {
    const CK_ATTRIBUTE *entry = faulty_template_find(template, type);
    return entry ? *(CK_BYTE *)entry->pValue : -1;
}

CK_ULONG faulty_template_number(const Template *template, CK_ATTRIBUTE_TYPE type) {
    const CK_ATTRIBUTE *entry = faulty_template_find(template, type);
    CK_ULONG number = CK_UNAVAILABLE_INFORMATION;
    if (entry && entry->ulValueLen == sizeof number) memcpy(&number, entry->pValue, sizeof number);
    return number;
}

bool faulty_is_among(CK_ULONG type, const CK_ULONG *types) {
    while (*types != END_OF_TYPES && *types != type) types++;
    return *types != END_OF_TYPES;
}

void faulty_template_keep(Template *template, const CK_ULONG *types) {
    CK_ULONG kept = 0;
    for (CK_ULONG index = 0; index < template->length; index++) {
        if (faulty_is_among(template->entries[index].type, types)) template->entries[kept++] = template->entries[index];
    }
    template->length = kept;
}

void faulty_template_remove(Template *template, CK_ATTRIBUTE_TYPE type) {
    CK_ULONG kept = 0;
    for (CK_ULONG index = 0; index < template->length; index++) {
        if (template->entries[index].type != type) template->entries[kept++] = template->entries[index];
    }
    template->length = kept;
}

void faulty_template_set(Template *template, CK_ATTRIBUTE_TYPE type, const void *bytes, CK_ULONG length) {
    faulty_template_remove(template, type);
    template->entries[template->length++] = (CK_ATTRIBUTE){type, (void *)bytes, length};
}

void faulty_template_set_flag(Template *template, CK_ATTRIBUTE_TYPE type, bool flag) {
    static const CK_BBOOL values[] = {CK_FALSE, CK_TRUE};
    faulty_template_set(template, type, &values[flag], 1);
}

CK_RV faulty_answer_flag(CK_ATTRIBUTE *attribute, bool flag) { return faulty_answer(attribute, &(CK_BBOOL){flag}, 1); }

CK_RV faulty_answer(CK_ATTRIBUTE *attribute, const void *bytes, CK_ULONG length) {
    if (attribute->pValue && attribute->ulValueLen < length) return CKR_BUFFER_TOO_SMALL;
    if (attribute->pValue) memcpy(attribute->pValue, bytes, length);
    attribute->ulValueLen = length;
    return CKR_OK;
}
