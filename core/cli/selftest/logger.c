/* The promises of trainhost/logger.h. Its files stay in memory. */
#include "base/nonce.h"
#include "base/thread.h"
#include "config/url.h"
#include "plugin/services.h"
#include "selftest.h"

#define STEPS 20

typedef struct listener {
    th_log_files files; /* first, so that a th_log_files * is a listener * */
    void *logger;

    _Atomic uint64_t bytes; /* appended to its files */
    _Atomic bool strays;
} listener;

static listener first;
static bool created;

static th_log_file *open_file(const th_log_files *files, const char *prefix, const char *suffix,
                              const void *header, uint64_t header_bytes)
{
    (void)header, (void)header_bytes;
    listener *owner = (listener *)files;

    if (!url_name_is_safe(kept(text_format("%sa000001-000000%s", prefix, suffix))))
        owner->strays = true;
    return (th_log_file *)owner;
}

static void append(th_log_file *file, const void *data, uint64_t bytes)
{
    (void)data;
    ((listener *)file)->bytes += bytes;
}

/* The run is new, so there is nothing to read or copy. */
static th_status read_files(const th_log_files *files, const char *name, th_take_file take,
                            void *user, th_error *error)
{
    (void)files, (void)take, (void)user;
    return text_ends_with(name, "/") ? TH_OK : th_fail(error, TH_NOT_FOUND, "%s: not found", name);
}

static th_status copy_file(const th_log_files *files, const char *name, const char *url,
                           th_error *error)
{
    (void)url;
    return read_files(files, name, NULL, NULL, error);
}

static void create(listener *one)
{
    static const char *const names[] = {"optimizer.lr", NULL}, *const values[] = {"0.1", NULL};
    one->files = (th_log_files){.size = sizeof one->files,
                                .open = open_file,
                                .append = append,
                                .read = read_files,
                                .copy = copy_file};
    const th_logger_context context = {.size = sizeof context,
                                       .attempt = 1,
                                       .host = &host_services,
                                       .options = &tested.options->reader,
                                       .files = &one->files,
                                       .run_name = "selftest",
                                       .run_url = "runs/selftest",
                                       .total_steps = STEPS,
                                       .steps_per_epoch = STEPS / 2,
                                       .run_id = kept(text_copy(nonce_new().text)),
                                       .setting_names = names,
                                       .setting_values = values};
    require_ok(tested.plugin->logger.create(&context, &one->logger, &check_error));
}

static th_status log_step(const listener *one, int64_t step, double loss, th_error *error)
{
    const th_logger *table = &tested.plugin->logger;
    int64_t epoch = (step - 1) / (STEPS / 2);
    const th_progress progress = {.size = sizeof progress,
                                  .step = step,
                                  .epoch = epoch,
                                  .loss = loss,
                                  .samples_per_second = 8,
                                  .samples = 4};
    const char *const names[] = {"train/loss", "eval/loss", "eval/accuracy", "eval/not_yet_known"};
    const double values[] = {loss, loss, 0.5, 1};
    if (table->progress)
        TH_TRY(table->progress(one->logger, &progress, error));
    for (uint32_t from = 0; from < 2 && table->metrics; from++) {
        const th_metrics metrics = {.size = sizeof metrics,
                                    .count = from ? 3 : 1,
                                    .step = step,
                                    .epoch = epoch,
                                    .names = names + from,
                                    .values = values + from};
        TH_TRY(table->metrics(one->logger, &metrics, error));
    }
    return TH_OK;
}

static void it_is_created(void)
{
    create(&first);
    created = true;
}

static void it_takes_metrics_and_progress(void)
{
    require_ok(log_step(&first, 1, 2.5, &check_error));
}

static void it_takes_values_that_are_not_finite(void)
{
    require_ok(log_step(&first, 2, NAN, &check_error));
    require_ok(log_step(&first, 3, INFINITY, &check_error));
    require_ok(log_step(&first, 4, -1e308, &check_error));
}

static void it_takes_any_message(void)
{
    if (!tested.plugin->logger.message)
        check_skip("it takes none");
    char *long_text = memset(kept(memory_new(64 * KIB)), 'x', 64 * KIB - 1);
    const char *const texts[] = {"", "two\nlines", "%s%s%s%s%s%n \"\\ é日本語", long_text};
    for (size_t i = 0; i < TH_COUNT(texts); i++)
        require_ok(tested.plugin->logger.message(first.logger, TH_LEVEL_INFO + i % 3, texts[i],
                                                 &check_error));
}

static void *log_elsewhere(void *status)
{
    *(th_status *)status = log_step(&first, 5, 2, &check_error);
    return NULL;
}

static void another_thread_may_call_it(void)
{
    pthread_t thread;
    th_status status;
    require_ok(thread_start(&thread, "logger", log_elsewhere, &status, &check_error));
    pthread_join(thread, NULL);
    require_ok(status);
}

static void its_state_lives_in_the_instance(void)
{
    static listener second;
    create(&second);
    uint64_t before = second.bytes;
    th_status status = log_step(&first, STEPS, 1, &check_error);
    uint64_t after = second.bytes;
    tested.plugin->logger.destroy(second.logger);
    require_ok(status);
    require(before == after, "one instance writes to the file of another");
}

static void it_finishes(void)
{
    if (!tested.plugin->logger.finish)
        check_skip("it has no `finish`");
    const th_ending ending = {.size = sizeof ending, .outcome = TH_OUTCOME_STOPPED};
    require_ok(tested.plugin->logger.finish(first.logger, &ending, &check_error));
}

static void its_files_lie_in_the_folder_of_the_run(void)
{
    require(!first.strays, "a prefix leads out of it");
}

th_status logger_suite(th_error *error)
{
    (void)error;
    static const check opening[] = {CHECK(it_is_created)};
    static const check checks[] = {CHECK(it_takes_metrics_and_progress),
                                   CHECK(it_takes_values_that_are_not_finite),
                                   CHECK(it_takes_any_message),
                                   CHECK(another_thread_may_call_it),
                                   CHECK(its_state_lives_in_the_instance),
                                   CHECK(it_finishes),
                                   CHECK(its_files_lie_in_the_folder_of_the_run)};
    if (checks_run(opening, TH_COUNT(opening)) && created) {
        checks_run(checks, TH_COUNT(checks));
        tested.plugin->logger.destroy(first.logger);
    }
    return TH_OK;
}
