/* What the command line cannot show of the stores that rename: racing writers, versions, appends.
 *
 *     store_writes                  tests the file store, also without links and locks
 *     store_writes URL [--set ...]  tests the store of that empty folder
 */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/thread.h"
#include "cli/arguments.h"
#include "config/url.h"

#define INTERPOSED __attribute__((visibility("default")))

enum {
    WRITERS = 4,
    ROUNDS = 12,
    LONG_BYTES = 100000,
};

static storage *stores;
static const char *folder;

/* What the file store is told that its file system lacks. */
static bool lacks_exclusive_rename, lacks_links_and_locks;
static uint64_t free_bytes = UINT64_MAX;

static int refuse(int cause)
{
    errno = cause;
    return -1;
}

INTERPOSED int renameat2(int from_folder, const char *from, int to_folder, const char *to,
                         unsigned flags)
{
    return lacks_exclusive_rename
               ? refuse(EINVAL)
               : (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, flags);
}

INTERPOSED int link(const char *from, const char *to)
{
    return lacks_links_and_locks ? refuse(EPERM) : linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

INTERPOSED int flock(int descriptor, int operation)
{
    return lacks_links_and_locks ? refuse(ENOLCK) : (int)syscall(SYS_flock, descriptor, operation);
}

INTERPOSED ssize_t pwrite(int descriptor, const void *data, size_t bytes, off_t offset)
{
    if (free_bytes != UINT64_MAX) {
        bytes = MIN(bytes, free_bytes);
        free_bytes -= bytes;
    }
    return bytes ? syscall(SYS_pwrite64, descriptor, data, bytes, offset) : refuse(ENOSPC);
}

typedef struct place {
    char url[PATH_MAX];
} place;

static place fresh_place(void)
{
    static int count;
    place fresh;
    snprintf(fresh.url, sizeof fresh.url, "%s/%d/object", folder, count++);
    return fresh;
}

static void expect_ok(th_status status, const th_error *error)
{
    if (status != TH_OK)
        fail_msg("%s", error->message);
}

static void put(const char *url, const void *data, uint64_t bytes)
{
    th_error error;
    expect_ok(storage_put(stores, url, data, bytes, TH_WRITE_ALWAYS, NULL, &error), &error);
}

static void expect_content(const char *url, const void *data, uint64_t bytes)
{
    blob found;
    th_error error;
    expect_ok(storage_fetch(stores, url, bytes, NULL, &found, &error), &error);
    assert_int_equal(found.object.bytes, bytes);
    assert_memory_equal(found.data, data, bytes);
    free(found.data);
}

typedef struct race {
    place object;
    pthread_barrier_t start;
    _Atomic int winners;
    _Atomic int64_t winner;
} race;

static void run_race(race *contest, thread_task writer)
{
    th_error error;
    pthread_barrier_init(&contest->start, NULL, WRITERS);
    expect_ok(thread_run_tasks(WRITERS, WRITERS, writer, contest, &error), &error);
    pthread_barrier_destroy(&contest->start);
}

static th_status claim(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    race *contest = user;
    pthread_barrier_wait(&contest->start);
    th_status status = storage_put(stores, contest->object.url, &index, sizeof index,
                                   TH_WRITE_IF_ABSENT, NULL, error);
    if (status == TH_OK) {
        contest->winners++;
        contest->winner = index;
    }
    return status == TH_CONFLICT ? TH_OK : status;
}

static void one_writer_creates(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        race contest = {.object = fresh_place()};
        run_race(&contest, claim);
        assert_int_equal(contest.winners, 1);
        expect_content(contest.object.url, &(int64_t){contest.winner}, sizeof(int64_t));
    }
}

/* The object holds a count for each writer, so a lost update shows. */
static th_status count_up(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    race *contest = user;
    const char *url = contest->object.url;
    pthread_barrier_wait(&contest->start);
    for (int done = 0; done < ROUNDS;) {
        blob counts;
        th_status status = storage_fetch(stores, url, WRITERS, NULL, &counts, error);
        if (status == TH_OK) {
            counts.data[index]++;
            status = storage_put(stores, url, counts.data, WRITERS, TH_WRITE_IF_VERSION,
                                 counts.object.version, error);
            free(counts.data);
        }
        if (status != TH_OK && status != TH_CONFLICT)
            return status;
        done += status == TH_OK;
    }
    return TH_OK;
}

static void no_update_is_lost(void **state)
{
    (void)state;
    race contest = {.object = fresh_place()};
    char counts[WRITERS] = {0};
    put(contest.object.url, counts, sizeof counts);
    run_race(&contest, count_up);
    memset(counts, ROUNDS, sizeof counts);
    expect_content(contest.object.url, counts, sizeof counts);
}

/* The contents differ in their last byte alone, and follow each other within the second. */
static void expect_new_versions(uint64_t bytes)
{
    static char data[LONG_BYTES];
    th_object seen[ROUNDS];
    th_error error;
    place object = fresh_place();
    for (int round = 0; round < ROUNDS; round++) {
        data[bytes - 1] = (char)round;
        put(object.url, data, bytes);
        expect_ok(storage_stat(stores, object.url, &seen[round], &error), &error);
        for (int earlier = 0; earlier < round; earlier++)
            assert_string_not_equal(seen[earlier].version, seen[round].version);
    }
    assert_int_equal(storage_read(stores, object.url, &seen[ROUNDS - 2], 0, 1, data, &error),
                     TH_CONFLICT);
}

static void no_version_comes_back(void **state)
{
    (void)state;
    expect_new_versions(40);
    expect_new_versions(LONG_BYTES);
}

static void a_missing_object_has_no_version(void **state)
{
    (void)state;
    th_error error;
    th_object old;
    place object = fresh_place();
    put(object.url, "old", 3);
    expect_ok(storage_stat(stores, object.url, &old, &error), &error);
    expect_ok(storage_remove(stores, object.url, &error), &error);
    assert_int_equal(
        storage_put(stores, object.url, "new", 3, TH_WRITE_IF_VERSION, old.version, &error),
        TH_CONFLICT);
    assert_int_equal(storage_stat(stores, object.url, &old, &error), TH_NOT_FOUND);
}

static void an_append_replaces_the_tail(void **state)
{
    (void)state;
    th_error error;
    place log = fresh_place();
    expect_ok(storage_append(stores, log.url, 0, "one ", 4, &error), &error);
    expect_ok(storage_append(stores, log.url, 4, "three", 5, &error), &error);
    expect_content(log.url, "one three", 9);
    expect_ok(storage_append(stores, log.url, 4, "two", 3, &error), &error);
    assert_int_equal(storage_append(stores, log.url, 8, "gap", 3, &error), TH_CONFLICT);
    expect_content(log.url, "one two", 7);
}

static int32_t is_named(void *wanted, const char *name)
{
    return text_equal(wanted, name);
}

static void a_sweep_takes_only_what_is_wanted(void **state)
{
    (void)state;
    th_error error;
    th_object object;
    place root = fresh_place();
    char *ours = url_join(root.url, "sub/.ours.0123456789abcdef.unfinished");
    char *theirs = url_join(root.url, "sub/.theirs.0123456789abcdef.unfinished");
    char *finished = url_join(root.url, "sub/ours");
    put(ours, "1", 1);
    put(theirs, "2", 1);
    put(finished, "3", 1);
    expect_ok(storage_sweep(stores, root.url, is_named, "sub/ours", &error), &error);
    expect_ok(storage_sweep(stores, root.url, is_named, "sub", &error), &error);
    assert_int_equal(storage_stat(stores, ours, &object, &error), TH_NOT_FOUND);
    expect_content(theirs, "2", 1);
    expect_content(finished, "3", 1);
    free(ours);
    free(theirs);
    free(finished);
}

static void a_full_disk_damages_nothing(void **state)
{
    (void)state;
    th_error error;
    place object = fresh_place();
    put(object.url, "old", 3);
    free_bytes = 2;
    assert_int_equal(storage_put(stores, object.url, "newer", 5, TH_WRITE_ALWAYS, NULL, &error),
                     TH_FAILED);
    assert_non_null(strstr(error.message, "the disk is full"));
    free_bytes = 2;
    assert_int_equal(storage_append(stores, object.url, 3, "a row", 5, &error), TH_FAILED);
    expect_content(object.url, "old", 3);
}

static int run_group(const char *name)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_writer_creates),
        cmocka_unit_test(no_update_is_lost),
        cmocka_unit_test(no_version_comes_back),
        cmocka_unit_test(a_missing_object_has_no_version),
        cmocka_unit_test(an_append_replaces_the_tail),
        cmocka_unit_test(a_sweep_takes_only_what_is_wanted),
    };
    return cmocka_run_group_tests_name(name, tests, NULL, NULL);
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk)
{
    (void)facts, (void)type, (void)walk;
    return remove(path);
}

static int run_locally(void)
{
    static char scratch[] = "store-writes-XXXXXX";
    if (!(folder = mkdtemp(scratch)))
        return 1;
    int failures = run_group("file");
    lacks_exclusive_rename = true;
    failures += run_group("file, without exclusive renames");
    lacks_links_and_locks = true;
    failures += run_group("file, without links and locks too");
    const struct CMUnitTest full[] = {cmocka_unit_test(a_full_disk_damages_nothing)};
    failures += cmocka_run_group_tests_name("file, on a full disk", full, NULL, NULL);
    return failures + (nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0);
}

int main(int argc, char **argv)
{
    arguments given;
    workspace space = {0};
    th_error error;
    int failures = 1;
    const th_status parsed = arguments_parse(argc, argv, &given, &error);
    const settings_source from = arguments_settings(&given);
    if (parsed == TH_OK && workspace_open(&space, &from, &error) == TH_OK) {
        stores = space.stores;
        folder = given.words.count ? given.words.items[0] : NULL;
        failures = folder ? run_group(folder) : run_locally();
    } else {
        fprintf(stderr, "%s\n", error.message);
    }
    workspace_close(&space);
    arguments_free(&given);
    return failures != 0;
}
