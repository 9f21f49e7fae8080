/* trainhost train: training under SageMaker's container contract. */
#include "base/message.h"
#include "base/stderr.h"
#include "base/stop.h"
#include "checkpoint/locate.h"
#include "commands.h"
#include "config/run_config.h"
#include "config/url.h"
#include "pretrained/pretrained.h"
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

static th_status hand_in(storage *stores, const char *folder, const char *name, th_error *error)
{
    char *from = url_join(folder, name);
    char *to = text_format("%s/model/%s", sagemaker_root(), name);
    th_status status = storage_copy(stores, from, to, NULL, NULL, error);
    free(to);
    free(from);
    return status;
}

static th_status hand_in_if_there(storage *stores, const char *folder, const char *name,
                                  th_error *error)
{
    const th_status status = hand_in(stores, folder, name, error);
    return status == TH_NOT_FOUND ? TH_OK : status;
}

static th_status hand_in_configs(storage *stores, const char *folder, th_error *error)
{
    static const char *const names[] = {MODEL_FOLDER_FILES};
    for (size_t i = 0; i < TH_COUNT(names); i++)
        TH_TRY(hand_in_if_there(stores, folder, names[i], error));
    return hand_in(stores, folder, CONFIG_FILE, error);
}

static th_status hand_in_result(storage *stores, const char *folder, th_error *error)
{
    TH_TRY(hand_in(stores, folder, MODEL_FILE, error));
    TH_TRY(hand_in_if_there(stores, folder, ADAPTER_WEIGHTS, error));
    TH_TRY(hand_in_if_there(stores, folder, ADAPTER_CONFIG, error));
    TH_TRY(hand_in_configs(stores, folder, error));
    return hand_in(stores, folder, SUMMARY_FILE, error);
}

/* A local output may be lost with the container, so there it adds what a resume needs. */
static th_status hand_in_checkpoint(storage *stores, const char *folder, th_error *error)
{
    static const char *const names[] = {MODEL_FILE, OPTIMIZER_FILE, STATE_FILE};
    char *checkpoints = url_join(folder, CHECKPOINTS_FOLDER);
    checkpoint latest;
    th_status status = locate_latest(&latest, stores, checkpoints, READ_STATE, error);
    size_t count = url_scheme_bytes(folder) ? 1 : TH_COUNT(names);
    for (size_t i = 0; i < count && status == TH_OK; i++) {
        status = hand_in(stores, latest.url, names[i], error);
        if (status == TH_NOT_FOUND && text_equal(names[i], OPTIMIZER_FILE))
            status = TH_OK; /* under weights_only */
    }
    const char *frozen = json_member_text(json_object_get(latest.state, "frozen"), "file");
    if (status == TH_OK && frozen && url_name_is_safe(frozen))
        status = hand_in(stores, checkpoints, frozen, error);
    checkpoint_close(&latest);
    free(checkpoints);
    return status == TH_OK ? hand_in_configs(stores, folder, error) : status;
}

/* Through stores of its own: the run's have stopped retrying. */
static th_status hand_in_model(workspace *space, bool stopped, th_error *error)
{
    run_config config;
    run_config_read_place(&config, &space->settings);
    storage *stores = storage_new(space->plugins, &space->policy, &space->settings);
    th_status status =
        (stopped ? hand_in_checkpoint : hand_in_result)(stores, config.folder, error);
    storage_free(stores);
    return status;
}

static th_status train(sagemaker_job *job, workspace *space, const arguments *given,
                       th_error *error)
{
    TH_TRY(sagemaker_job_place(job, &space->settings, space->plugins, error));
    if (launcher_find().count < team_expected()) /* this process only supervises the ranks */
        return train_command.run(space, given, error);
    if (launcher_find().rank == 0)
        TH_TRY(watch_grace(job->grace, error));
    th_status status = train_command.run(space, given, error);
    bool stopped = status == STATUS_STOPPED;
    if (!team_is_leader() || !(status == TH_OK || status == STATUS_BELOW_TARGET || stopped))
        return status;
    th_error copying;
    th_status copied = hand_in_model(space, stopped, &copying);
    if (copied != TH_OK && !stopped)
        return th_fail(error, copied, "the model is not handed in: %s", copying.message);
    if (copied != TH_OK)
        message_warning("no model is handed in: %s", copying.message);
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
