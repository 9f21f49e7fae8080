/* put, remove and append. With --keep, what stays in kept/ is for another client to read. */
#include "base/thread.h"
#include "subject.h"

#include <stdatomic.h>

static void put_makes_folders_and_replaces(void)
{
    const char *name = "put/deep/down/object";
    expect(TH_OK, subject_put(name, "a long first text", TH_WRITE_ALWAYS, NULL));
    expect_text(name, "a long first text");
    expect(TH_OK, subject_put(name, "short", TH_WRITE_ALWAYS, NULL));
    expect_text(name, "short");
    expect(TH_OK, subject_put(name, "", TH_WRITE_ALWAYS, NULL));
    expect_text(name, "");
}

static void the_version_changes_with_the_content(void)
{
    char found[3];
    expect(TH_OK, subject_put("version", "one", TH_WRITE_ALWAYS, NULL));
    th_object old = stat_of("version");
    expect(TH_OK, subject_put("version", "two", TH_WRITE_ALWAYS, NULL));
    require(!text_equal(stat_of("version").version, old.version), "it stays \"%s\"", old.version);
    expect(TH_CONFLICT, subject_read("version", old.version, 0, sizeof found, found));
}

static void if_absent_writes_once(void)
{
    expect(TH_OK, subject_put("absent/claim", "first", TH_WRITE_IF_ABSENT, NULL));
    expect(TH_CONFLICT, subject_put("absent/claim", "second", TH_WRITE_IF_ABSENT, NULL));
    expect_text("absent/claim", "first");
    expect(TH_OK, subject_put("absent/empty", "", TH_WRITE_IF_ABSENT, NULL));
    expect(TH_CONFLICT, subject_put("absent/empty", "second", TH_WRITE_IF_ABSENT, NULL));
    expect_listing("absent/", true, "claim|empty");
}

static void if_version_replaces_only_that_version(void)
{
    expect(TH_OK, subject_put("pointer", "first", TH_WRITE_ALWAYS, NULL));
    th_object first = stat_of("pointer");
    expect(TH_OK, subject_put("pointer", "second", TH_WRITE_IF_VERSION, first.version));
    expect(TH_CONFLICT, subject_put("pointer", "the third", TH_WRITE_IF_VERSION, first.version));
    expect_text("pointer", "second");

    th_object second = stat_of("pointer");
    expect(TH_OK, subject_remove("pointer"));
    expect(TH_CONFLICT, subject_put("pointer", "fourth", TH_WRITE_IF_VERSION, second.version));
    expect_absent("pointer");
}

typedef struct race {
    atomic_int winners;
    atomic_int winner;
} race;

static th_status claim(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    race *contest = user;
    th_status status = subject_put("race", name_of("%d", (int)index), TH_WRITE_IF_ABSENT, NULL);
    if (status == TH_OK) {
        contest->winners++;
        contest->winner = (int)index;
    }
    return explained(status == TH_CONFLICT ? TH_OK : status, error);
}

static void one_of_many_claims_wins(void)
{
    race contest = {0};
    require_ok(thread_run_tasks(THREADS, THREADS, claim, &contest, &check_error));
    require(contest.winners == 1, "%d of them win", (int)contest.winners);
    expect_text("race", name_of("%d", (int)contest.winner));
}

static void remove_takes_one_object_and_may_be_repeated(void)
{
    expect(TH_OK, subject_put("remove/a", "a", TH_WRITE_ALWAYS, NULL));
    expect(TH_OK, subject_put("remove/ab", "ab", TH_WRITE_ALWAYS, NULL));
    expect(TH_OK, subject_remove("remove/a"));
    expect(TH_OK, subject_remove("remove/a"));
    expect(TH_OK, subject_remove("remove/never/there"));
    expect_absent("remove/a");
    expect_text("remove/ab", "ab");
}

/* Each object holds its own name. */
static void names_stay_text(void)
{
    static const char *const sorted_names[] = {
        " edges ",
        "#hash",
        "$(echo)`x`;|",
        "%",
        "%20",
        "%2F",
        "&amp;<a>",
        "'\"quoted\"",
        "*[a]{b,c}",
        "-rf",
        "..two",
        ".hidden",
        "?query=1",
        "A",
        "a",
        "a b",
        "a+b",
        "a=b&c",
        "back\\slash",
        "c:@!~",
        "tab\there",
        "é日本語🙂",
    };
    const char *joined = "";
    for (size_t i = 0; i < TH_COUNT(sorted_names); i++) {
        const char *name = sorted_names[i];
        expect(TH_OK, subject_put(name_of("kept/names/%s", name), name, TH_WRITE_IF_ABSENT, NULL));
        expect_text(name_of("kept/names/%s", name), name);
        joined = name_of("%s%s%s", joined, i ? "|" : "", name);
    }
    expect_listing("kept/names/", false, joined);

    expect(TH_OK, subject_put("odd/a +%2F&é/x y", "inside", TH_WRITE_ALWAYS, NULL));
    expect_listing("odd/", false, "a +%2F&é/");
    expect_listing("odd/a +%2F&é/", true, "x y");
    expect(TH_OK, subject_remove("odd/a +%2F&é/x y"));
    expect_listing("odd/", true, "");
}

static void append_keeps_the_first_bytes(void)
{
    skip_without(append);
    expect(TH_OK, subject_append("append/log", 0, "one "));
    expect(TH_OK, subject_append("append/log", 4, "two "));
    expect(TH_OK, subject_append("append/log", 4, "two "));
    expect_text("append/log", "one two ");
    expect(TH_OK, subject_append("append/log", 3, "!"));
    expect_text("append/log", "one!");
    expect(TH_OK, subject_append("append/log", 0, "x"));
    expect_text("append/log", "x");
}

void check_writing(void)
{
    static const check checks[] = {
        CHECK(put_makes_folders_and_replaces),
        CHECK(the_version_changes_with_the_content),
        CHECK(if_absent_writes_once),
        CHECK(if_version_replaces_only_that_version),
        CHECK(one_of_many_claims_wins),
        CHECK(remove_takes_one_object_and_may_be_repeated),
        CHECK(names_stay_text),
        CHECK(append_keeps_the_first_bytes),
    };
    checks_run(checks, TH_COUNT(checks));
}
