/* Uploads in parts, and the sweep of those left unfinished. */
#include "base/thread.h"
#include "subject.h"

#define TWO_PARTS (PART_BYTES + 1)

static th_status send_part(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    const subject_upload *upload = user;
    int64_t parts = divide_up((int64_t)upload->write.bytes, (int64_t)upload->write.part_bytes);
    bool any_order = subject_store()->traits.parallel_parts > 1;
    return explained(subject_part(upload, (uint32_t)(any_order ? parts - 1 - index : index)),
                     error);
}

/* As many at once as the store takes, and backwards where it takes any order. */
static void send_parts(subject_upload *upload)
{
    int64_t parts = divide_up((int64_t)upload->write.bytes, (int64_t)upload->write.part_bytes);
    require_ok(thread_run_tasks((int)subject_store()->traits.parallel_parts, parts, send_part,
                                upload, &check_error));
}

static subject_upload begin_and_send(const char *name, const char *data, uint64_t bytes)
{
    subject_upload upload;
    expect(TH_OK, subject_begin(&upload, name, data, write_of(data, bytes, TH_WRITE_ALWAYS, NULL)));
    send_parts(&upload);
    return upload;
}

/* A store may check a condition at the beginning or at the finish. */
static th_status upload_whole(const char *name, const char *data, th_write write)
{
    subject_upload upload;
    TH_TRY(subject_begin(&upload, name, data, write));
    send_parts(&upload);
    th_status status = subject_finish(&upload);
    subject_end(&upload);
    return status;
}

static th_status upload_if(const char *name, const char *data, uint32_t condition,
                           const char *version)
{
    return upload_whole(name, data, write_of(data, TWO_PARTS, condition, version));
}

static void an_upload_appears_only_at_its_finish(void)
{
    subject_upload upload = begin_and_send("kept/upload/a b+c", pattern(1), LARGE_BYTES);
    expect_absent(upload.name);
    expect_listing("kept/upload/", true, "");
    expect(TH_OK, subject_finish(&upload));
    subject_end(&upload);
    expect_content(upload.name, pattern(1), LARGE_BYTES);
    expect_listing("kept/upload/", true, "a b+c");
}

static void parts_may_be_larger_and_the_last_full(void)
{
    th_write write = write_of(pattern(2), LARGE_BYTES, TH_WRITE_ALWAYS, NULL);
    write.part_bytes = 2 * PART_BYTES;
    expect(TH_OK, upload_whole("larger", pattern(2), write));
    expect_content("larger", pattern(2), LARGE_BYTES);
    write = write_of(pattern(3), 2 * PART_BYTES, TH_WRITE_ALWAYS, NULL);
    expect(TH_OK, upload_whole("full", pattern(3), write));
    expect_content("full", pattern(3), 2 * PART_BYTES);
}

static void closing_early_leaves_the_old_object(void)
{
    expect(TH_OK, subject_put("kept/closed/old", "old", TH_WRITE_ALWAYS, NULL));
    subject_upload upload = begin_and_send("kept/closed/old", pattern(4), TWO_PARTS);
    subject_end(&upload);
    expect_text(upload.name, "old");
}

static void an_upload_obeys_its_condition(void)
{
    const char *name = "conditional";
    expect(TH_OK, upload_if(name, pattern(5), TH_WRITE_IF_ABSENT, NULL));
    expect(TH_CONFLICT, upload_if(name, pattern(6), TH_WRITE_IF_ABSENT, NULL));
    th_object first = stat_of(name);
    expect(TH_OK, upload_if(name, pattern(7), TH_WRITE_IF_VERSION, first.version));
    expect(TH_CONFLICT, upload_if(name, pattern(8), TH_WRITE_IF_VERSION, first.version));
    expect_content(name, pattern(7), TWO_PARTS);
}

static void the_condition_holds_at_the_finish(void)
{
    subject_upload upload;
    th_write write = write_of(pattern(9), TWO_PARTS, TH_WRITE_IF_ABSENT, NULL);
    expect(TH_OK, subject_begin(&upload, "overtaken", pattern(9), write));
    send_parts(&upload);
    expect(TH_OK, subject_put(upload.name, "faster", TH_WRITE_IF_ABSENT, NULL));
    expect(TH_CONFLICT, subject_finish(&upload));
    subject_end(&upload);
    expect_text(upload.name, "faster");
}

/* What the host does when the reply to a call that took effect is lost. */
static void parts_and_the_finish_may_be_repeated(void)
{
    subject_upload upload;
    th_write write = write_of(pattern(10), TWO_PARTS, TH_WRITE_ALWAYS, NULL);
    expect(TH_OK, subject_begin(&upload, "repeated", pattern(10), write));
    for (uint32_t call_number = 0; call_number < 4; call_number++)
        expect(TH_OK, subject_part(&upload, call_number / 2));
    expect(TH_OK, subject_finish(&upload));
    expect(TH_OK, subject_finish(&upload));
    subject_end(&upload);
    expect_content(upload.name, pattern(10), TWO_PARTS);
}

static int32_t is_stale(void *user, const char *name)
{
    (void)user;
    return text_after(name, "stale") != NULL;
}

static void a_sweep_discards_only_the_wanted_uploads(void)
{
    skip_without(sweep);
    expect(TH_OK, subject_put("sweep/stale/finished", "stays", TH_WRITE_ALWAYS, NULL));
    subject_upload stale = begin_and_send("sweep/stale/a b+c", pattern(11), TWO_PARTS);
    subject_upload current = begin_and_send("sweep/current/a", pattern(12), TWO_PARTS);
    subject_upload outside = begin_and_send("sweep-stale/a", pattern(13), TWO_PARTS);
    expect(TH_OK, subject_sweep("sweep/", is_stale, NULL));
    expect(TH_OK, subject_sweep("missing/", is_stale, NULL));

    expect(TH_NOT_FOUND, subject_finish(&stale));
    expect(TH_OK, subject_finish(&current));
    expect(TH_OK, subject_finish(&outside));
    subject_end(&stale);
    subject_end(&current);
    subject_end(&outside);
    expect_listing("sweep/", true, "current/a|stale/finished");
}

static void a_sweep_discards_empty_folders(void)
{
    skip_without(sweep);
    expect(TH_OK, subject_put("folders/stale/deeper/a", "a", TH_WRITE_ALWAYS, NULL));
    expect(TH_OK, subject_put("folders/stale-but-used/a", "a", TH_WRITE_ALWAYS, NULL));
    expect(TH_OK, subject_remove("folders/stale/deeper/a"));
    expect(TH_OK, subject_sweep("folders/", is_stale, NULL));
    expect_listing("folders/", false, "stale-but-used/");
}

void check_uploading(void)
{
    static const check checks[] = {
        CHECK(an_upload_appears_only_at_its_finish),
        CHECK(parts_may_be_larger_and_the_last_full),
        CHECK(closing_early_leaves_the_old_object),
        CHECK(an_upload_obeys_its_condition),
        CHECK(the_condition_holds_at_the_finish),
        CHECK(parts_and_the_finish_may_be_repeated),
        CHECK(a_sweep_discards_only_the_wanted_uploads),
        CHECK(a_sweep_discards_empty_folders),
    };
    if (subject_store()->plugin->store.upload_begin)
        checks_run(checks, TH_COUNT(checks));
}
