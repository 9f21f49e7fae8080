#include "base/checksum.h"
#include "base/secret.h"
#include "base/thread.h"
#include "check.h"
#include "config/value.h"

static void checksums_of_pieces_combine(void **state)
{
    (void)state;
    assert_int_equal(checksum_crc32c(0, "123456789", 9), 0xE3069283); /* RFC 3720's */
    unsigned char data[3000];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (unsigned char)(i * i + 1);
    uint32_t whole = checksum_crc32c(0, data, sizeof data);
    for (size_t cut = 0; cut <= sizeof data; cut += 125) {
        uint32_t first = checksum_crc32c(0, data, cut);
        size_t rest = sizeof data - cut;
        assert_int_equal(checksum_crc32c(first, data + cut, rest), whole);
        assert_int_equal(checksum_combine(first, checksum_crc32c(0, data + cut, rest), rest),
                         whole);
    }
}

static void secrets_and_controls_are_removed(void **state)
{
    (void)state;
    secret_add("open sesame");
    assert_made(secret_redact("say open sesame!"), "say ***!");
    assert_made(secret_redact("https://h/o?sig=a&b=c: denied"), "https://h/o?***: denied");
    assert_made(secret_redact("sftp://me:p@ss@h/a@b, s3://b/part-?.tar"),
                "sftp://me:***@h/a@b, s3://b/part-?.tar");
    assert_made(secret_make_printable("\xC3\xA9\n\033[2J\xC2\x9B\xFF"),
                "\xC3\xA9\\x0a\\x1b[2J\\xc2\\x9b\\xff");
}

static th_status fail_from_five(void *user, int64_t index, int worker, th_error *error)
{
    ((int *)user)[index] += worker < 4;
    return index < 5 ? TH_OK : th_fail(error, TH_DAMAGED, "task %d", (int)index);
}

static void tasks_run_once_and_report_the_lowest_failure(void **state)
{
    (void)state;
    int runs[100] = {0};
    th_error error;
    assert_int_equal(thread_run_tasks(4, 100, fail_from_five, runs, &error), TH_DAMAGED);
    assert_string_equal(error.message, "task 5");
    for (int i = 0; i <= 5; i++)
        assert_int_equal(runs[i], 1);
    assert_int_equal(runs[99], 0);
}

static void fractions_of_epochs_are_not_upset_by_rounding(void **state)
{
    (void)state;
    const pace run = {.batch_size = 10, .epoch_samples = 995, .epoch_batches = 100};
    for (int percent = 1; percent <= 300; percent++) {
        const quantity length = {percent / 100.0, UNIT_EPOCHS};
        assert_int_equal(quantity_batches(length, &run), percent);
        for (int step = 1; step <= 1000; step++)
            assert_int_equal(quantity_is_due(length, &run, step), step % percent == 0);
    }
    assert_int_equal(quantity_batches((quantity){996, UNIT_SAMPLES}, &run), 101);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checksums_of_pieces_combine),
        cmocka_unit_test(secrets_and_controls_are_removed),
        cmocka_unit_test(tasks_run_once_and_report_the_lowest_failure),
        cmocka_unit_test(fractions_of_epochs_are_not_upset_by_rounding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
