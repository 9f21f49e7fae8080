/* stat and read, on objects that another client may have written:
 *     given/large             LARGE_BYTES of the pattern
 *     given/empty
 *     given/a b+c=é&(1).txt   "odd"
 *     given/folder/inner      "inner"
 */
#include "base/thread.h"
#include "subject.h"

#define LARGE "given/large"
#define GUARD 0x5A

static void give(const char *name, const char *data, uint64_t bytes)
{
    th_status status = subject_stat(name, &(th_object){0});
    if (status == TH_NOT_FOUND && !subject_store()->plugin->store.put)
        check_fail("%s is absent; a store that only reads is tested on a copy of the folder that "
                   "`trainhost selftest store_file FOLDER --keep` fills",
                   name);
    if (status == TH_NOT_FOUND)
        require_ok(storage_put(tested.space->stores, subject_url(name), data, bytes,
                               TH_WRITE_IF_ABSENT, NULL, &check_error));
    else
        require_ok(explained(status, &check_error));
}

static void the_objects_to_read_are_in_place(void)
{
    give(LARGE, pattern(0), LARGE_BYTES);
    give("given/empty", "", 0);
    give("given/a b+c=é&(1).txt", "odd", 3);
    give("given/folder/inner", "inner", 5);
}

static void stat_gives_the_length_and_a_steady_version(void)
{
    th_object object = stat_of(LARGE);
    require(object.bytes == LARGE_BYTES && !(object.flags & TH_OBJECT_FOLDER),
            "it gives another length, or calls the object a folder");
    require(*object.version && memchr(object.version, 0, TH_VERSION_BYTES),
            "the version is empty, or has no end");
    require(text_equal(stat_of(LARGE).version, object.version), "the version changes by itself");
}

static void whole_objects_match_their_checksums(void)
{
    expect_content(LARGE, pattern(0), LARGE_BYTES);
    expect_text("given/empty", "");
    expect_text("given/a b+c=é&(1).txt", "odd");
    expect_text("given/folder/inner", "inner");
}

static void what_is_absent_is_not_found(void)
{
    char byte;
    expect_absent("given/missing");
    expect_absent("given/larg");
    expect_absent("missing/missing");
    expect_absent(LARGE "/below");
    expect(TH_NOT_FOUND, subject_read("given/missing", "", 0, 1, &byte));
}

static void a_folder_is_no_object(void)
{
    expect_absent("given/folder");
    expect_absent("given/folder/");
}

static th_status read_exactly(const char *version, uint64_t offset, uint64_t bytes)
{
    char *found = memset(memory_new(bytes + 2), GUARD, bytes + 2);
    th_status status = subject_read(LARGE, version, offset, bytes, found + 1);
    bool exact = found[0] == GUARD && found[bytes + 1] == GUARD &&
                 memcmp(found + 1, pattern(offset), bytes) == 0;
    free(found);
    return status == TH_OK && !exact ? subject_fault("it reads other bytes, or more") : status;
}

static void a_range_is_read_exactly(void)
{
    static const uint64_t ranges[][2] = {
        {0, 1},
        {1, 1},
        {LARGE_BYTES - 1, 1},
        {1000, 70000},
        {PART_BYTES - 1, 2},
        {5, PART_BYTES},
        {2 * PART_BYTES, LARGE_BYTES - 2 * PART_BYTES},
    };
    th_object object = stat_of(LARGE);
    for (size_t i = 0; i < TH_COUNT(ranges); i++) {
        expect(TH_OK, read_exactly(object.version, ranges[i][0], ranges[i][1]));
        expect(TH_OK, read_exactly("", ranges[i][0], ranges[i][1]));
    }
}

static void another_version_is_a_conflict(void)
{
    expect(TH_CONFLICT, read_exactly(stat_of("given/folder/inner").version, 0, 10));
    expect(TH_CONFLICT, read_exactly("not a version", 0, 10));
}

static th_status read_piece(void *version, int64_t index, int worker, th_error *error)
{
    (void)worker;
    return explained(read_exactly(version, (uint64_t)index * 500009, 100003), error);
}

static void threads_read_at_once(void)
{
    th_object object = stat_of(LARGE);
    require_ok(thread_run_tasks(THREADS, 32, read_piece, object.version, &check_error));
}

bool check_reading(void)
{
    static const check first[] = {CHECK(the_objects_to_read_are_in_place)};
    static const check checks[] = {
        CHECK(stat_gives_the_length_and_a_steady_version),
        CHECK(whole_objects_match_their_checksums),
        CHECK(what_is_absent_is_not_found),
        CHECK(a_folder_is_no_object),
        CHECK(a_range_is_read_exactly),
        CHECK(another_version_is_a_conflict),
        CHECK(threads_read_at_once),
    };
    if (!checks_run(first, TH_COUNT(first)))
        return false;
    checks_run(checks, TH_COUNT(checks));
    return true;
}
