/* What the suites of `trainhost selftest` share. A process tests one plugin, so it is a global. */
#ifndef CORE_CLI_SELFTEST_SELFTEST_H
#define CORE_CLI_SELFTEST_SELFTEST_H

#include "cli/arguments.h"
#include "config/run_config.h"

#define THREADS 8

typedef struct candidate {
    workspace *space;
    const arguments *given;
    const char *url; /* NULL where none was given */
    const plugin *plugin;
    options *options; /* NULL for a store, whose instance has them */
} candidate;

extern candidate tested;

/* A promise of the SDK. Its function's name is what the user reads. */
typedef struct check {
    const char *name;
    void (*run)(void);
} check;

/* clang-format off */
#define CHECK(function) {#function, function}
/* clang-format on */

/* Prints a line for each, and returns whether none failed. */
bool checks_run(const check *checks, size_t count);

/* These end the running check. Only the main thread may call them. */
__attribute__((noreturn)) TH_PRINTF(1, 2) void check_fail(const char *format, ...);
__attribute__((noreturn)) void check_skip(const char *reason);

#define require(condition, ...) ((condition) ? (void)0 : check_fail(__VA_ARGS__))

/* For the main thread's calls; require_ok fails with its message. */
extern th_error check_error;
void require_ok(th_status status);

/* Memory that lives until the suite has ended. Any thread. */
__attribute__((returns_nonnull)) void *kept(void *memory);

/* Runs `suite` in a process of its own, so that a plugin that crashes, exits or hangs is reported
 * with the check in which it did. TH_FAILED where a check fails. */
th_status checks_isolate(th_status (*suite)(th_error *error), th_error *error);

/* A plugin's options: those that -c and --set give it, or else the defaults. A required number
 * that is not given is made up. What is wrong becomes a problem of the settings. */
options *options_for(const plugin *part);

/* The keys that the host adds to such a plugin's section, or NULL. */
const th_option *const *host_keys_of(uint32_t kind);

bool declaration_suite(void);

/* A failure means that the suite could not be run. */
th_status model_suite(th_error *error);
th_status task_suite(th_error *error);
th_status optimizer_suite(th_error *error);
th_status schedule_suite(th_error *error);
th_status dataset_suite(th_error *error);
th_status transform_suite(th_error *error);
th_status store_suite(th_error *error);
th_status logger_suite(th_error *error);
th_status backend_suite(th_error *error);
th_status collective_suite(th_error *error);

#endif
