/* trainhost selftest: holds a plugin to the promises of its kind's header. */
#include "base/message.h"
#include "cli/commands.h"
#include "selftest.h"

#include <signal.h>

candidate tested;

static uint32_t wanted_kind;
static char *wanted_name;

static th_status (*const suites[KIND_COUNT + 1])(th_error *error) = {
    [TH_KIND_MODEL] = model_suite,           [TH_KIND_OPTIMIZER] = optimizer_suite,
    [TH_KIND_SCHEDULE] = schedule_suite,     [TH_KIND_DATASET] = dataset_suite,
    [TH_KIND_TRANSFORM] = transform_suite,   [TH_KIND_STORE] = store_suite,
    [TH_KIND_LOGGER] = logger_suite,         [TH_KIND_BACKEND] = backend_suite,
    [TH_KIND_COLLECTIVE] = collective_suite, [TH_KIND_TASK] = task_suite,
};

static struct sigaction actions_before[NSIG];

static void it_installs_no_signal_handler(void)
{
    for (int number = 1; number < SIGRTMIN; number++) {
        struct sigaction now = {0};
        sigaction(number, NULL, &now);
        require(now.sa_handler == actions_before[number].sa_handler || now.sa_handler == SIG_IGN,
                "it handles \"%s\"; signals are the host's", strsignal(number));
    }
}

static th_status run_suites(th_error *error)
{
    static const check closing[] = {CHECK(it_installs_no_signal_handler)};
    for (int number = 1; number < SIGRTMIN; number++)
        sigaction(number, NULL, &actions_before[number]);
    TH_TRY(registry_load(tested.space->plugins, wanted_kind, wanted_name, &tested.plugin, error));
    message_result("%s %s (%s)", module_kind_name(wanted_kind), wanted_name, tested.plugin->path);
    if (!declaration_suite())
        return TH_OK;
    if (wanted_kind != TH_KIND_STORE)
        tested.options = options_for(tested.plugin);
    TH_TRY(settings_report(&tested.space->settings, error));
    TH_TRY(suites[wanted_kind](error));
    if (wanted_kind != TH_KIND_COLLECTIVE) /* a launcher's library reports crashes itself */
        checks_run(closing, TH_COUNT(closing));
    return TH_OK;
}

/* What follows "<kind>_", or NULL. */
static const char *after_kind(const char *text, uint32_t kind)
{
    const char *rest = text_after(text, module_kind_name(kind));
    return rest ? text_after(rest, "_") : NULL;
}

static th_status choose_module(workspace *space, const char *path, th_error *error)
{
    if (space->policy.no_user_plugins)
        return th_fail(error, TH_INVALID, "%s: the site sets user_plugins = false", path);
    const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    for (uint32_t kind = 1; kind <= KIND_COUNT && text_ends_with(file, ".so"); kind++) {
        const char *name = after_kind(file, kind);
        if (name) {
            wanted_kind = kind;
            wanted_name = text_slice(name, strlen(name) - strlen(".so"));
            registry_pin(space->plugins, kind, wanted_name, path);
            return TH_OK;
        }
    }
    return th_fail(error, TH_INVALID,
                   "%s: a module's file is named <kind>_<name>.so, such as model_tiny.so", path);
}

/* `word` is a name, or <kind>_<name>. */
static th_status choose_installed(const registry *plugins, const char *word, th_error *error)
{
    buffer matches = {0};
    for (uint32_t kind = 1; kind <= KIND_COUNT; kind++) {
        text_list names = registry_names(plugins, kind);
        const char *name = text_list_has(&names, word) ? word : after_kind(word, kind);
        if (name && text_list_has(&names, name)) {
            buffer_print(&matches, "%s%s_%s", matches.bytes ? " or " : "", module_kind_name(kind),
                         name);
            wanted_kind = wanted_name ? 0 : kind;
            free(wanted_name);
            wanted_name = text_copy(name);
        }
        text_list_free(&names);
    }
    if (matches.data)
        th_error_set(error, "several plugins are named \"%s\"; say %s", word, matches.data);
    else
        th_error_set(error, "there is no plugin \"%s\"; `trainhost plugins` lists them", word);
    free(matches.data);
    return wanted_kind ? TH_OK : TH_INVALID;
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    if (given->words.count == 0)
        return th_fail(error, TH_INVALID, "usage: trainhost %s", selftest_command.usage);
    const char *word = given->words.items[0];
    tested =
        (candidate){space, given, .url = given->words.count > 1 ? given->words.items[1] : NULL};
    th_status status = strpbrk(word, "/.") ? choose_module(space, word, error)
                                           : choose_installed(space->plugins, word, error);
    if (status == TH_OK && tested.url && wanted_kind != TH_KIND_STORE &&
        wanted_kind != TH_KIND_DATASET)
        status = th_fail(error, TH_INVALID, "only a store or a data set is tested with a URL");
    if (status == TH_OK)
        status = checks_isolate(run_suites, error);
    free(wanted_name);
    return status;
}

const command selftest_command = {
    .name = "selftest",
    .usage = "selftest MODULE.so|NAME",
    .summary = "hold a plugin to its promises; a store or a data set also takes a URL",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_INPUT) | FLAG_BIT(FLAG_KEEP) | FLAG_BIT(FLAG_SKIP),
    .most_words = 2,
    .run = run,
};
