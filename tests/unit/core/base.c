#include "base/checksum.h"
#include "base/secret.h"
#include "base/thread.h"
#include "base/value.h"
#include "check.h"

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

static void urls_lose_their_secrets_and_no_more(void **state)
{
    (void)state;
    secret_add_scheme("mirror", "http");
    secret_add_scheme("lab", "sftp");
    static const char *const cases[][2] = {
        {"http://TOKEN@h/a", "http://***@h/a"},
        {"HTTPS://TOKEN:@h", "HTTPS://***@h"},
        {"https://a1b2c3d4:x-oauth-basic@h/a", "https://***@h/a"},
        {"https://me:p/a?s#s@h/a@b", "https://me:***@h/a@b"},
        {"s3://AKIAEXAMPLE:/abc+def@bucket/a", "s3://***@bucket/a"},
        {"http:/TOKEN@h/a?b", "http:/***@h/a?***"},
        {"https://h/a?TOKEN, https://h/b#TOKEN.", "https://h/a?***, https://h/b#***."},
        {"http://A@h/1::http://me:B@h/2?c", "http://***@h/1::http://me:***@h/2?***"},
        {"mirror://TOKEN@h/a#b", "mirror://***@h/a#***"},
        {"lab://somebody@h/a#b sftp://somebody@h", NULL},
        {"https://h:8080/a@2x.png https://[::1]:80/a@b", NULL},
        {"s3://b/run#1/a@b?.tar, hf://a/b@main/c. Is it https://h/a?", NULL},
    };
    for (size_t i = 0; i < TH_COUNT(cases); i++) {
        const char *wanted = cases[i][cases[i][1] != NULL];
        assert_made(secret_redact(cases[i][0]), wanted);
        assert_made(secret_redact(wanted), wanted);
    }
    secret_add_urls("http://me:my word@h/a b?c=\"d e\"");
    assert_made(secret_redact("http://me:my word@h/a b.1?c=\"d e\": is gone"),
                "http://me:***@h/a b.1?***: is gone");
}

static void a_variables_name_tells_a_secret(void **state)
{
    (void)state;
    static const char *const secrets[][2] = {{"HF_TOKEN", "lowercase"},
                                             {"db_password", "swordfish"},
                                             {"KEY", "A1b2C3d4"},
                                             {"MYSQL_PWD", "Tr0ub4dor"}};
    static const char *const ordinary[][2] = {
        {"TRAINHOST_DATA", "/data/Set1"}, {"TOKENIZER", "gpt2-large"},
        {"MAX_TOKENS", "1000000"},        {"PWD", "/gone/Set2"},
        {"LABEL_KEY", "image/label"},     {"TOKEN_FILE", "/run/Token1"},
        {"SECRET", "/dev/null"},          {"AUTHOR", "Somebody"}};
    for (size_t i = 0; i < TH_COUNT(secrets); i++) {
        secret_add_variable(secrets[i][0], secrets[i][1]);
        assert_made(secret_redact(secrets[i][1]), SECRET_MARK);
    }
    for (size_t i = 0; i < TH_COUNT(ordinary); i++) {
        secret_add_variable(ordinary[i][0], ordinary[i][1]);
        assert_made(secret_redact(ordinary[i][1]), ordinary[i][1]);
    }
}

static void only_a_formats_newline_breaks_a_line(void **state)
{
    (void)state;
    th_error error;
    th_error_set(&error, "%s\n  advice", "a\n  name");
    th_error_set(&error, "%s: %s", "a\nfolder", error.message);
    assert_made(secret_make_printable(error.message), "a\\x0afolder: a\\x0a  name\n  advice");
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
        cmocka_unit_test(urls_lose_their_secrets_and_no_more),
        cmocka_unit_test(a_variables_name_tells_a_secret),
        cmocka_unit_test(only_a_formats_newline_breaks_a_line),
        cmocka_unit_test(tasks_run_once_and_report_the_lowest_failure),
        cmocka_unit_test(fractions_of_epochs_are_not_upset_by_rounding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
