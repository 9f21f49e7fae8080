/* What every plugin declares. */
#include "config/run_keys.h"
#include "selftest.h"

static void it_has_a_summary_and_help(void)
{
    const char *summary = tested.plugin->summary;
    require(*summary && !strchr(summary, '\n'), "give it a `summary` of one line");
    for (const th_option *const *each = tested.plugin->options; *each; each++)
        require(*(*each)->help, "the option `%s` has no help", (*each)->name);
}

static void its_options_can_be_set(void)
{
    const th_option *const *of_host = host_keys_of(tested.plugin->kind);
    for (const th_option *const *each = tested.plugin->options; *each; each++) {
        const char *name = (*each)->name;
        require(*name && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")],
                "`%s`: a name has only lower-case letters, digits and '_'", name);
        require(!run_keys_declare(each + 1, name), "`%s` is declared twice", name);
        require(!of_host || !run_keys_declare(of_host, name), "`%s` is a key of the host's", name);
        require((*each)->min_items <= (*each)->max_items, "`%s` has min_items above max_items",
                name);
    }
}

static void its_defaults_are_valid(void)
{
    settings scratch = {0};
    options *all = options_new(&scratch, "the default", (origin){tested.plugin->name, 0}, NULL,
                               tested.plugin->options);
    for (const th_option *const *each = tested.plugin->options; *each; each++)
        if ((*each)->fallback)
            options_give(all, (*each)->name, (*each)->fallback, all->origin);
    th_status status = settings_report(&scratch, &check_error);
    settings_free(&scratch);
    require_ok(status);
}

bool declaration_suite(void)
{
    static const check checks[] = {CHECK(it_has_a_summary_and_help), CHECK(its_options_can_be_set),
                                   CHECK(its_defaults_are_valid)};
    return checks_run(checks, TH_COUNT(checks));
}
