#include "base/message.h"
#include "base/terminal.h"
#include "cli/command.h"
#include "ranks/launcher.h"
#include "ranks/team.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>

#define OVERVIEW_COLUMNS 120

static void print_usage(const command *one)
{
    const size_t columns = terminal_columns(STDOUT_FILENO);
    message_result(columns && columns < OVERVIEW_COLUMNS ? "  trainhost %s\n      %s"
                                                         : "  trainhost %-31s  %s",
                   one->usage, one->summary);
}

static void print_overview(void)
{
    message_result("trainhost trains neural networks, keeps its checkpoints on any store, and "
                   "resumes exactly.\n");
    print_usage(&train_command);
    for (const command *const *each = tool_commands; *each; each++)
        print_usage(*each);
    message_result("\nOptions; `trainhost COMMAND --help` shows a command's own:");
    arguments_print_help(train_command.flags | FLAG_BIT(FLAG_HELP) | FLAG_BIT(FLAG_VERSION));
    message_result("\nExit status: 0 done and stored; 1 failed; 2 bad usage or settings; 21 "
                   "finished under target_accuracy; 75 stopped early or a store stayed "
                   "unreachable: run it again to resume.");
}

static void print_help(const command *chosen)
{
    if (chosen == &train_command) {
        print_overview();
        return;
    }
    message_result("trainhost %s\n  %s\n", chosen->usage, chosen->summary);
    arguments_print_help(chosen->flags | FLAG_BIT(FLAG_HELP));
}

/* Takes the command's name off the words. */
static th_status choose_command(text_list *words, const command **chosen, th_error *error)
{
    *chosen = &train_command;
    if (words->count == 0)
        return TH_OK;
    speller spelling = {.wrong = words->items[0]};
    for (const command *const *each = tool_commands; *each; each++) {
        speller_consider(&spelling, (*each)->name);
        if (text_equal((*each)->name, words->items[0])) {
            memmove(words->items, words->items + 1, --words->count * sizeof *words->items);
            *chosen = *each;
            return TH_OK;
        }
    }
    return th_fail(error, TH_INVALID, "there is no command \"%s\"%s", words->items[0],
                   spelling.nearest ? speller_hint(&spelling).text
                                    : "; to train, run `trainhost -c run.ini`");
}

static th_status run_command(arguments *given, th_error *error)
{
    const command *chosen;
    TH_TRY(choose_command(&given->words, &chosen, error));
    if (given->flags[FLAG_HELP]) {
        print_help(chosen);
        return TH_OK;
    }
    if (given->flags[FLAG_VERSION]) {
        printf("trainhost %s (SDK %d)\n", TRAINHOST_VERSION, TH_SDK_VERSION);
        return TH_OK;
    }
    TH_TRY(arguments_allow(given, chosen->flags, *chosen->name ? chosen->name : "training", error));
    if (given->words.count > chosen->most_words ||
        (chosen->needs_config && !given->flags[FLAG_CONFIG] &&
         !(chosen->takes_weights_alone && given->flags[FLAG_CHECKPOINT])))
        return th_fail(error, TH_INVALID, "usage: trainhost %s; see `trainhost --help`",
                       chosen->usage);
    TH_TRY(launcher_settle(given->flags[FLAG_RANKS], error));
    if (chosen != &train_command && chosen->needs_config && !given->flags[FLAG_RANKS] &&
        launcher_find().rank > 0)
        return TH_OK; /* the others would only repeat rank 0 */
    workspace space;
    const settings_source from = arguments_settings(given);
    th_status status = workspace_open(&space, &from, error);
    if (status == TH_OK)
        status = chosen->run(&space, given, error);
    workspace_close(&space);
    return status;
}

static int exit_status_of(th_status status)
{
    switch (status) {
    case TH_OK:
        return EXIT_DONE;
    case TH_INVALID:
    case TH_UNSUPPORTED:
        return EXIT_USAGE;
    case STATUS_BELOW_TARGET:
        return EXIT_BELOW_TARGET;
    case STATUS_TAKEN:
        return EXIT_TAKEN;
    case STATUS_STOPPED:
    case STATUS_RANK_LOST:
    case TH_RETRY:
        return EXIT_RESUMABLE;
    default:
        return status >= STATUS_PASSED_ON ? status - STATUS_PASSED_ON : EXIT_FAILED;
    }
}

int main(int argc, char **argv)
{
    /* A closed pipe or a limit on file size is an error of one write, not the end of a run. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Left to itself glibc raises this, and each thread's arena then hoards shard-sized buffers. */
    mallopt(M_MMAP_THRESHOLD, MIB);
    mallopt(M_MMAP_MAX, 16384); /* by default it may use up all the mappings that Linux allows */

    arguments given;
    th_error error = {""};
    th_status status = arguments_parse(argc, argv, &given, &error);
    if (status == TH_OK)
        status = run_command(&given, &error);
    arguments_free(&given);
    bool unwritten = fflush(stdout) != 0 || ferror(stdout); /* an error comes after the results */
    if (status == TH_OK && unwritten && errno != EPIPE)
        status = th_fail(&error, TH_FAILED, "standard output: %s", strerror(errno));
    if (status != TH_OK && *error.message)
        message_say(status == STATUS_STOPPED || status == STATUS_TAKEN ? TH_LEVEL_INFO
                                                                       : TH_LEVEL_ERROR,
                    "%s", error.message);
    return team_leave(exit_status_of(status));
}
