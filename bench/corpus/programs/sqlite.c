/* Runs the SQL on standard input against a database in memory, with every `?1` bound to SIZE. */
#include "common.h"
#include "sqlite3.h"

/* SQLite wants a file system even when it opens no file. This one also keeps runs repeatable. */
static int no_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *out) {
    (void)vfs, (void)name, (void)file, (void)flags, (void)out;
    return SQLITE_CANTOPEN;
}

static int no_entropy(sqlite3_vfs *vfs, int length, char *out) {
    (void)vfs;
    memset(out, 7, length);
    return length;
}

int sqlite3_os_init(void) {
    static sqlite3_vfs vfs = {
        .iVersion = 1,
        .szOsFile = sizeof(sqlite3_file),
        .mxPathname = 64,
        .zName = "none",
        .xOpen = no_file,
        .xRandomness = no_entropy,
    };
    return sqlite3_vfs_register(&vfs, 1);
}

int sqlite3_os_end(void) { return SQLITE_OK; }

static void absorb_rows(sqlite3 *database, sqlite3_stmt *statement) {
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
        for (int column = 0; column < sqlite3_column_count(statement); column++) {
            const unsigned char *text = sqlite3_column_text(statement, column);
            absorb(text, sqlite3_column_bytes(statement, column));
        }
    }
    if (status != SQLITE_DONE) fail(sqlite3_errmsg(database));
}

static void run_script(int size) {
    static char script[1 << 16];
    fread(script, 1, sizeof script - 1, stdin);
    sqlite3 *database;
    if (sqlite3_open(":memory:", &database) != SQLITE_OK) fail("cannot open the database");
    for (const char *rest = script; *rest;) {
        sqlite3_stmt *statement;
        if (sqlite3_prepare_v2(database, rest, -1, &statement, &rest) != SQLITE_OK)
            fail(sqlite3_errmsg(database));
        if (!statement) continue;
        if (sqlite3_bind_parameter_count(statement) > 0) sqlite3_bind_int(statement, 1, size);
        absorb_rows(database, statement);
        sqlite3_finalize(statement);
    }
    sqlite3_close(database);
}

int main(int argc, char **argv) {
    static const Workload workloads[] = {{"script", run_script}};
    return dispatch(workloads, COUNT(workloads), argc, argv);
}
