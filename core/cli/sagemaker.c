/* trainhost train: training under SageMaker's container contract. */
#include "base/message.h"
#include "base/stderr.h"
#include "base/stop.h"
#include "checkpoint/layout.h"
#include "commands.h"
#include "config/run_config.h"
#include "config/url.h"
#include "ranks/launcher.h"
#include "ranks/team.h"
#include "sagemaker_job.h"

#include <fcntl.h>
#include <internal/thread.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define POLL_MILLISECONDS 100
#define STOPPED_REASON "stopped before the end; a job with the same output or checkpoints resumes"
#define LATE_REASON                                                                                \
    "a store or a tracker has not answered within the grace time; a job with the same output or "  \
    "checkpoints resumes from the last stored step"

/* The first reason stands: a rank knows more than its supervisor, or than the training toolkit. */
static void write_failure(const char *reason)
{
    char *folder = url_join(sagemaker_root(), "output");
    char *path = url_join(folder, "failure");
    mkdir(folder, 0777);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0) {
        dprintf(file, "%s\n", reason);
        close(file);
    }
    free(path);
    free(folder);
}

/* Without the messages' lock, which a thread that is stuck may hold. */
static void *keep_grace(void *seconds)
{
    while (!stop_signal())
        poll(NULL, 0, POLL_MILLISECONDS);
    poll(NULL, 0, (int)(1000 * *(const double *)seconds));
    write_failure(LATE_REASON);
    stderr_exit("error: " LATE_REASON "\n", EXIT_RESUMABLE);
}

/* The thread lasts as long as the process. */
static th_status watch_grace(double seconds, th_error *error)
{
    static double grace;
    grace = seconds;
    pthread_t keeper;
    int failure = thread_create_deaf(&keeper, keep_grace, &grace);
    if (failure)
        return th_fail(error, TH_FAILED, "cannot start the grace thread: %s", strerror(failure));
    pthread_detach(keeper);
    return TH_OK;
}

/* Through stores of its own: the run's have stopped retrying. */
static th_status hand_in_model(workspace *space, th_error *error)
{
    static const char *const names[] = {MODEL_FILE, CONFIG_FILE, SUMMARY_FILE};
    run_config config;
    run_config_read(&config, &space->settings, space->plugins);
    storage *stores = storage_new(space->plugins, &space->policy, &space->settings);
    th_status status = TH_OK;
    for (size_t i = 0; i < TH_COUNT(names) && status == TH_OK; i++) {
        char *from = url_join(config.folder, names[i]);
        char *to = text_format("%s/model/%s", sagemaker_root(), names[i]);
        status = storage_copy(stores, from, to, NULL, NULL, error);
        free(to);
        free(from);
    }
    storage_free(stores);
    return status;
}

static th_status train(sagemaker_job *job, workspace *space, const arguments *given,
                       th_error *error)
{
    sagemaker_job_place(job, &space->settings);
    if (launcher_find().count < team_expected()) /* this process only supervises the ranks */
        return train_command.run(space, given, error);
    if (launcher_find().rank == 0)
        TH_TRY(watch_grace(job->grace, error));
    th_status status = train_command.run(space, given, error);
    if (team_is_leader() && (status == TH_OK || status == STATUS_BELOW_TARGET)) {
        th_error copying;
        th_status copied = hand_in_model(space, &copying);
        if (copied != TH_OK)
            return th_fail(error, copied, "the model is not handed in: %s", copying.message);
    }
    return status;
}

static th_status run_job(sagemaker_job *job, const arguments *outer, th_error *error)
{
    TH_TRY(sagemaker_job_read(job, error));
    arguments given = *outer;
    given.overrides = job->overrides;
    given.overrides_source = "hyperparameters";
    if (!given.flags[FLAG_CONFIG] && !(given.flags[FLAG_CONFIG] = job->config))
        return th_fail(error, TH_INVALID,
                       "the hyperparameter `config` must name the run.ini: a path in the image, in "
                       "source_dir or in a channel, or a URL");
    if (launcher_settle(job->ranks, error) != TH_OK)
        return th_fail(error, TH_INVALID, "the hyperparameter \"ranks\", which is %s",
                       error->message);
    if (job->hosts > 1 && (launcher_find().count == 1 || team_expected() == 1))
        return th_fail(
            error, TH_INVALID,
            "the job has %zu hosts, and each would train alone; start it through the mpi "
            "distribution, as share/trainhost/sagemaker/estimator.json does",
            job->hosts);
    workspace space;
    const settings_source from = arguments_settings(&given);
    th_status status = workspace_open(&space, &from, error);
    if (status == TH_OK)
        status = train(job, &space, &given, error);
    workspace_close(&space);
    return status;
}

static th_status run_command(workspace *space, const arguments *given, th_error *error)
{
    (void)space; /* it lacks the hyperparameters */
    sagemaker_job job;
    th_status status = run_job(&job, given, error);
    sagemaker_job_free(&job);
    if (status == TH_OK || status == STATUS_PASSED_ON + EXIT_DONE || !team_is_leader())
        return status;
    if (status != STATUS_STOPPED && *error->message) {
        message_error("%s", error->message);
        *error->message = 0;
    }
    char *errors = message_errors();
    write_failure(status == STATUS_STOPPED ? STOPPED_REASON
                  : *errors                ? errors
                                           : "the ranks have failed; see the job's log");
    free(errors);
    return status;
}

const command sagemaker_command = {
    .name = "train",
    .usage = "train",
    .summary = "SageMaker's entry: train as its hyperparameters say",
    .flags = FLAG_BIT(FLAG_CONFIG),
    .run = run_command,
};
