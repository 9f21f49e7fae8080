#include "base/thread.h"
#include "subject.h"

#define MANY 1010 /* more than any server's page */

static void a_listing_shows_one_level_or_all(void)
{
    expect(TH_OK, subject_put("given-not/outside", "x", TH_WRITE_ALWAYS, NULL));
    expect_listing("given/", false, "a b+c=é&(1).txt|empty|folder/|large");
    expect_listing("given/", true, "a b+c=é&(1).txt|empty|folder/inner|large");
    expect_listing("given/folder/", false, "inner");
    expect(TH_OK, subject_put("given-not/folder/one", "1", TH_WRITE_ALWAYS, NULL));
    expect(TH_OK, subject_put("given-not/folder/two", "2", TH_WRITE_ALWAYS, NULL));
    expect_listing("given-not/", false, "folder/|outside");
}

static void a_missing_folder_is_empty(void)
{
    expect_listing("missing/", false, "");
    expect_listing("missing/deeper/", true, "");
    expect_listing("given/large/", true, "");
}

/* The host never calls a store from inside a visit, so a store may hold a lock meanwhile. */
static void a_listing_agrees_with_stat(void)
{
    listing entries = {0};
    expect(TH_OK, subject_list("given/", true, &entries));
    for (const listed *each = entries.items; each < entries.items + entries.count; each++) {
        const th_object *shown = &each->object;
        require(shown->size, "\"%s\" is listed without the th_object's `size`", each->name);
        th_object object = stat_of(name_of("given/%s", each->name));
        bool same_version = !*shown->version || text_equal(shown->version, object.version);
        require(shown->bytes == object.bytes && same_version && !(shown->flags & TH_OBJECT_FOLDER),
                "\"%s\" is listed otherwise", each->name);
    }
    listing_free(&entries);
}

static th_status refuse(void *visits, const char *name, const th_object *object, th_error *error)
{
    (void)name, (void)object;
    ++*(int *)visits;
    return th_fail(error, TH_DAMAGED, "enough");
}

static void a_failing_visit_ends_the_listing(void)
{
    int visits = 0;
    expect(TH_DAMAGED, subject_visit("given/", true, refuse, &visits));
    require(visits == 1, "it visits %d entries", visits);
}

/* Now and then one is in a folder of its own, so that pages hold both kinds. */
static const char *numbered(int64_t index, const char *inside)
{
    return name_of("%04d +%s", (int)index, index % 100 == 99 ? inside : "");
}

static th_status put_numbered(void *user, int64_t index, int worker, th_error *error)
{
    (void)user, (void)worker;
    const char *name = name_of("many/%s", numbered(index, "/x"));
    return explained(subject_put(name, "", TH_WRITE_ALWAYS, NULL), error);
}

static void a_listing_has_many_pages(void)
{
    require_ok(thread_run_tasks(THREADS, MANY, put_numbered, NULL, &check_error));
    for (int recursive = 0; recursive < 2; recursive++) {
        buffer names = {0};
        for (int i = 0; i < MANY; i++)
            buffer_join(&names, "|", numbered(i, recursive ? "/x" : "/"));
        expect_listing("many/", recursive, names.data);
        free(names.data);
    }
}

void check_listing(void)
{
    static const check checks[] = {
        CHECK(a_listing_shows_one_level_or_all), CHECK(a_missing_folder_is_empty),
        CHECK(a_listing_agrees_with_stat),       CHECK(a_failing_visit_ends_the_listing),
        CHECK(a_listing_has_many_pages),
    };
    if (subject_store()->plugin->store.list)
        checks_run(checks, TH_COUNT(checks));
}
