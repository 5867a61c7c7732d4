#pragma once

#include <sqlite3.h>

// SQLITE_TRANSIENT is a cast, which Swift cannot import. A null pointer would bind NULL, not an empty blob.
static inline int keyhold_bind_blob(sqlite3_stmt *statement, int index, const void *bytes, size_t count) {
    return sqlite3_bind_blob64(statement, index, count ? bytes : "", count, SQLITE_TRANSIENT);
}
