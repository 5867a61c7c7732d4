// Passwords in the clear in one indexed SQLite table, under Keyhold's settings. Usage: database FILE look-up|add SIZE

#include <sqlite3.h>
#include <string.h>

#include "turns.h"

static sqlite3 *database;
static sqlite3_stmt *finding, *adding;
static long size, next;

static void bind(sqlite3_stmt *statement, int position, const char *prefix, long number) {
    char text[40];
    snprintf(text, sizeof text, "%s-%ld", prefix, number);
    REQUIRE(sqlite3_bind_text(statement, position, text, -1, SQLITE_TRANSIENT) == SQLITE_OK);
}

static void look_up(long count) {
    for (long done = 0; done < count; done++) {
        next = (next + 611953) % size;
        bind(finding, 1, "service", next % 100);
        bind(finding, 2, "account", next);
        REQUIRE(sqlite3_step(finding) == SQLITE_ROW && sqlite3_column_blob(finding, 0));
        sqlite3_reset(finding);
    }
}

static void add(long count) {
    for (long done = 0; done < count; done++, next++) {
        bind(adding, 1, "service", next % 100);
        bind(adding, 2, "account", next);
        bind(adding, 3, "password", next);
        REQUIRE(sqlite3_step(adding) == SQLITE_DONE);
        sqlite3_reset(adding);
    }
}

static void execute(const char *script) { REQUIRE(sqlite3_exec(database, script, NULL, NULL, NULL) == SQLITE_OK); }

int main(int count, char **arguments) {
    REQUIRE(count == 4 && (size = atol(arguments[3])) > 0);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    REQUIRE(sqlite3_open_v2(arguments[1], &database, flags, NULL) == SQLITE_OK);
    execute("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON; PRAGMA cell_size_check = ON");
    execute("CREATE TABLE passwords (service TEXT, account TEXT, value BLOB, UNIQUE (service, account))");
    const char *find = "SELECT value FROM passwords WHERE service = ? AND account = ?";
    REQUIRE(sqlite3_prepare_v2(database, find, -1, &finding, NULL) == SQLITE_OK);
    REQUIRE(sqlite3_prepare_v2(database, "INSERT INTO passwords VALUES (?, ?, ?)", -1, &adding, NULL) == SQLITE_OK);
    execute("BEGIN");
    add(size);
    execute("COMMIT");
    take_turns(strcmp(arguments[2], "add") == 0 ? add : look_up);
}
