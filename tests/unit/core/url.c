#include "config/url.h"

#include "check.h"
#include "checkpoint/layout.h"

static void urls_are_joined_and_cut(void **state)
{
    (void)state;
    assert_made(url_join("s3://bucket//", "a/b"), "s3://bucket/a/b");
    assert_made(url_join("/", "a"), "/a");
    assert_made(url_join("https://h/d?sig=a/b", "f"), "https://h/d/f?sig=a/b");
    assert_made(url_name("https://h/d/f.ini?sig=a/b"), "f.ini");
    assert_made(url_name("runs/first/"), "first");
    assert_made(url_parent("gs://b/run/latest.json"), "gs://b/run/");
    assert_made(url_parent("latest.json"), "./");
    assert_made(url_store("GS://b"), "gcs");
    assert_made(url_store("./odd://name"), "file");
    assert_made(url_path("file:///data"), "/data");
}

static void only_names_below_a_folder_are_safe(void **state)
{
    (void)state;
    const char *const unsafe[] = {"", "/a", "a/", "a//b", ".", "..", "a/../b"};
    for (size_t i = 0; i < TH_COUNT(unsafe); i++)
        assert_false(url_name_is_safe(unsafe[i]));
    assert_true(url_name_is_safe("a/.../..b"));
}

static void only_our_own_spelling_names_a_checkpoint(void **state)
{
    (void)state;
    checkpoint_name name;
    assert_true(checkpoint_name_parse("ep2-ba938-a11/state.json", &name));
    assert_true(name.epoch == 2 && name.step == 938 && name.attempt == 11);
    const char *const others[] = {NULL,
                                  "",
                                  "ep2-ba938",
                                  "ep02-ba9-a1",
                                  "ep2-ba9-a1.old",
                                  "ep2-ba-9-a1",
                                  "ep2-ba9-a0",
                                  "ep1-ba99999999999999999999-a1"};
    for (size_t i = 0; i < TH_COUNT(others); i++)
        assert_false(checkpoint_name_parse(others[i], &name));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls_are_joined_and_cut),
        cmocka_unit_test(only_names_below_a_folder_are_safe),
        cmocka_unit_test(only_our_own_spelling_names_a_checkpoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
