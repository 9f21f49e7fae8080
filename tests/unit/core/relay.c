#include "ranks/relay.h"

#include "base/message.h"
#include "check.h"

#include <sys/mman.h>
#include <unistd.h>

/* What rank 3 prints of a warning before its next meeting; `taken` is what it brings there. */
static phrase warn(double overdue_seconds, buffer *taken)
{
    int kept = dup(STDERR_FILENO);
    int printed = memfd_create("stderr", 0);
    dup2(printed, STDERR_FILENO);
    relay_begin(3, overdue_seconds);
    message_warning("trying again");
    relay_take(taken);
    relay_end();
    dup2(kept, STDERR_FILENO);
    phrase said = {""};
    assert_true(pread(printed, said.text, sizeof said.text - 1, 0) >= 0);
    close(printed);
    close(kept);
    return said;
}

static void a_warning_waits_for_the_next_meeting(void **state)
{
    (void)state;
    buffer taken = {0};
    assert_string_equal(warn(1e6, &taken).text, "");
    assert_string_equal(taken.data, "trying again");
    free(taken.data);
}

static void an_overdue_rank_speaks_for_itself(void **state)
{
    (void)state;
    buffer taken = {0};
    assert_string_equal(warn(-1, &taken).text, "warning: rank 3: trying again\n");
    assert_int_equal(taken.bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_warning_waits_for_the_next_meeting),
        cmocka_unit_test(an_overdue_rank_speaks_for_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
