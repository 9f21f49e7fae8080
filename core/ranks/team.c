#include "ranks/team.h"

#include "base/message.h"
#include "base/secret.h"
#include "base/status.h"
#include "plugin/defaults.h"
#include "plugin/services.h"
#include "ranks/alarm.h"
#include "ranks/relay.h"
#include "ranks/supervisor.h"
#include "ranks/watchdog.h"

#include <internal/clock.h>
#include <limits.h>
#include <math.h>
#include <unistd.h>

#define MOST_GRACE_SECONDS 120.0
#define LEAST_GRACE_SECONDS 20.0

#define OVERDUE_SECONDS 20.0

/* A rank's letter is its parcel, its warnings and its failure's message. Most fit the envelope, and
 * a meeting is then one exchange. */
typedef struct envelope {
    int32_t status;
    uint32_t parcel_bytes;
    uint32_t relay_bytes;
    uint32_t bytes;
    char letter[48];
} envelope;

static struct {
    int expected;
    th_ranks place;
    registry *plugins;
    double timeout;
    channel link;

    envelope *envelopes; /* of the last meeting */
    char *letters;       /* where one was too long for its envelope: all, `stride` bytes apart */
    size_t stride;
    buffer alone; /* a single rank's parcel */

    th_status parted; /* TH_OK while the team holds */
    th_error cause;
    bool lost;
} team = {.expected = 1, .place = {.size = sizeof(th_ranks), .count = 1, .local_count = 1}};

void team_expect(int count)
{
    team.expected = count;
}

int team_expected(void)
{
    return team.expected;
}

const th_ranks *team_place(void)
{
    return &team.place;
}

double team_timeout(void)
{
    return team.timeout;
}

const channel *team_channel(void)
{
    return &team.link;
}

phrase team_machine(void)
{
    phrase name = {""};
    gethostname(name.text, HOST_NAME_MAX);
    return name;
}

static phrase own_name(void)
{
    phrase name;
    snprintf(name.text, sizeof name.text, "rank %d on %.80s", team_rank(), team_machine().text);
    return name;
}

/* What follows the name of a signal that came to this rank. */
static phrase own_place(void)
{
    phrase place = {""};
    if (!team_is_leader())
        snprintf(place.text, sizeof place.text, " at %.100s", own_name().text);
    return place;
}

static th_status open_channel(const char *name, th_collective_context context, channel *opened,
                              th_ranks *place, th_error *error)
{
    const plugin *collective;
    TH_TRY(registry_load(team.plugins, TH_KIND_COLLECTIVE, name, &collective, error));
    context.size = sizeof context;
    context.host = &host_services;
    context.timeout = team.timeout;
    void *instance = NULL;
    watchdog_start(team.timeout, EXIT_RESUMABLE,
                   "the ranks have not found each other within [run] rank_timeout");
    th_status status = collective->collective.create(&context, &instance, place, error);
    watchdog_stop();
    if (status == TH_OK)
        *opened = (channel){collective->collective, instance};
    return status;
}

th_status team_join(registry *plugins, double timeout, th_error *error)
{
    if (team.expected == 1)
        return TH_OK;
    team.plugins = plugins;
    team.timeout = timeout;
    supervisor_follow();
    th_ranks place = {.size = sizeof place};
    TH_TRY(open_channel(DEFAULT_COLLECTIVE, (th_collective_context){0}, &team.link, &place, error));
    team.place = place;
    team.envelopes = memory_new(place.count * sizeof *team.envelopes);
    if ((int)place.count != team.expected)
        return th_fail(error, TH_INVALID,
                       "the launcher started %d ranks, but " DEFAULT_COLLECTIVE " connects %u; "
                       "give srun --mpi=pmix, or run each process by itself with -n 1",
                       team.expected, place.count);
    relay_begin(team_rank(), OVERDUE_SECONDS);
    return alarm_start(&team.link, own_place(), error);
}

th_status team_open_channel(const th_memory *memory, channel *opened, th_error *error)
{
    const th_collective_context context = {.memory = memory,
                                           .bootstrap = &team.link.table,
                                           .bootstrap_instance = team.link.instance,
                                           .bootstrap_ranks = &team.place};
    th_ranks ignored = team.place;
    const plugin *collective;
    TH_TRY(team_agree(
        registry_load(team.plugins, TH_KIND_COLLECTIVE, memory->collective, &collective, error),
        error));
    th_status status = open_channel(memory->collective, context, opened, &ignored, error);
    return status == TH_OK ? TH_OK : team_lose(status, error);
}

void team_announce_loss(const th_error *cause)
{
    char *text = text_format("%s: %s", own_name().text, cause->message);
    alarm_raise_loss(text);
    free(text);
}

th_status team_lose(th_status status, th_error *error)
{
    if (team.lost) {
        *error = team.cause;
        return team.parted;
    }
    relay_end();
    if (status == TH_RETRY) {
        team_announce_loss(error); /* an earlier one is the cause of this one */
        th_error_set(error,
                     "%s; look at the other machines and the network, or raise [run] rank_timeout",
                     alarm_loss());
    } else {
        th_error_set(error, "%s: %s", own_name().text, error->message);
    }
    memset(team.envelopes, 0, team.place.count * sizeof *team.envelopes);
    team.lost = true;
    team.cause = *error;
    return team.parted = status == TH_RETRY ? STATUS_RANK_LOST : status;
}

const char *team_loss(void)
{
    return team.lost ? team.cause.message : alarm_loss();
}

double team_grace(void)
{
    return fmin(fmax(team.timeout, LEAST_GRACE_SECONDS), MOST_GRACE_SECONDS);
}

static const char *letter_of(int rank)
{
    return team.letters ? team.letters + (size_t)rank * team.stride : team.envelopes[rank].letter;
}

parcel team_parcel(int rank)
{
    return team_count() == 1 ? (parcel){team.alone.data, team.alone.bytes}
                             : (parcel){letter_of(rank), team.envelopes[rank].parcel_bytes};
}

static th_status exchange(envelope *own, const buffer *letter, th_error *error)
{
    const channel *link = &team.link;
    own->bytes = (uint32_t)letter->bytes;
    if (letter->bytes)
        memcpy(own->letter, letter->data, MIN(letter->bytes, sizeof own->letter));
    free(team.letters);
    team.letters = NULL;
    TH_TRY(link->table.gather(link->instance, own, sizeof *own, team.envelopes, error));

    team.stride = 0;
    for (int rank = 0; rank < team_count(); rank++)
        team.stride = MAX(team.stride, (size_t)round_up(team.envelopes[rank].bytes, 8));
    if (team.stride <= sizeof own->letter)
        return TH_OK;
    team.letters = memory_new(team.stride * (team.place.count + 1));
    char *padded = team.letters + team.stride * team.place.count;
    if (letter->bytes)
        memcpy(padded, letter->data, letter->bytes);
    return link->table.gather(link->instance, padded, team.stride, team.letters, error);
}

/* Only this rank knows the credentials that it has fetched. */
static void add_cause(buffer *letter, th_status status, const th_error *cause)
{
    char *text = secret_make_printable(cause->message);
    size_t start = letter->bytes;
    if (team_is_leader() || (alarm_cause() && text_equal(cause->message, alarm_cause())))
        buffer_print(letter, "%s", text);
    else if (status == STATUS_STOPPED)
        buffer_print(letter, "%s%s", text, own_place().text);
    else
        buffer_print(letter, "%s: %s", own_name().text, text);
    alarm_raise(letter->data + start);
    free(text);
}

static th_status hold_meeting(th_status status, parcel mine, const th_error *cause, th_error *error)
{
    buffer letter = {0};
    if (mine.bytes)
        buffer_add(&letter, mine.data, mine.bytes);
    relay_take(&letter);
    envelope own = {status, (uint32_t)mine.bytes, (uint32_t)(letter.bytes - mine.bytes), 0, ""};
    if (status != TH_OK)
        add_cause(&letter, status, cause);
    th_status exchanged = exchange(&own, &letter, error);
    free(letter.data);
    if (exchanged != TH_OK)
        return team_lose(exchanged, error);
    for (int rank = 1; rank < team_count() && team_is_leader(); rank++)
        relay_repeat(rank, letter_of(rank) + team.envelopes[rank].parcel_bytes,
                     team.envelopes[rank].relay_bytes);
    return TH_OK;
}

static int gravity(th_status status)
{
    return status == TH_OK ? 0 : status == STATUS_STOPPED ? 1 : 2;
}

static void part_if_one_has_failed(void)
{
    int worst = 0;
    for (int rank = 1; rank < team_count(); rank++)
        if (gravity(team.envelopes[rank].status) > gravity(team.envelopes[worst].status))
            worst = rank;
    const envelope *chosen = &team.envelopes[worst];
    uint32_t before = chosen->parcel_bytes + chosen->relay_bytes;
    if (chosen->status == TH_OK)
        return;
    char *printable = text_slice(letter_of(worst) + before, chosen->bytes - before);
    char *lines = printable_mark_breaks(printable);
    team.parted = th_fail(&team.cause, chosen->status, "%s", lines);
    free(lines);
    free(printable);
    alarm_raise(team.cause.message); /* for this rank's other threads, if it has not come yet */
}

th_status team_meet(th_status status, const void *mine, size_t bytes, th_error *error)
{
    if (team_count() == 1) {
        team.alone.bytes = 0;
        buffer_add(&team.alone, mine, bytes);
        return status;
    }
    if (team.parted) {
        memset(team.envelopes, 0, team.place.count * sizeof *team.envelopes);
        if (gravity(status) == 2 || status == team.parted)
            return status;
    } else {
        th_error loss;
        if (hold_meeting(status, (parcel){mine, bytes}, error, &loss) == TH_OK)
            part_if_one_has_failed();
        else if (gravity(status) == 2) /* its own cause says more */
            return status;
    }
    if (team.parted)
        *error = team.cause;
    return team.parted;
}

th_status team_share(th_status status, buffer *data, th_error *error)
{
    size_t bytes = data->bytes;
    TH_TRY(team_meet(status, &bytes, sizeof bytes, error));
    bytes = *(const size_t *)team_parcel(0).data;
    if (team_count() == 1 || bytes == 0)
        return TH_OK;
    if (!team_is_leader())
        *data = (buffer){memory_new(bytes + 1), bytes, bytes + 1};
    status = team.link.table.broadcast(team.link.instance, data->data, bytes, 0, error);
    return status == TH_OK ? TH_OK : team_lose(status, error);
}

th_status team_share_json(th_status status, json_t **shared, th_error *error)
{
    if (team_count() == 1)
        return status;
    char *own = *shared ? json_dumps(*shared, JSON_COMPACT) : NULL;
    buffer text = {own, own ? strlen(own) : 0, 0};
    status = team_share(status, &text, error);
    if (status == TH_OK && !team_is_leader() && text.bytes)
        *shared = json_loads(text.data, 0, NULL);
    free(text.data);
    return status;
}

const char *team_stop_reason(void)
{
    return team.parted == STATUS_STOPPED ? team.cause.message : NULL;
}

static int abandon(int exit_status)
{
    if (!team_is_leader())
        clock_sleep(team_grace());
    watchdog_start(LEAST_GRACE_SECONDS, exit_status, "the launcher does not answer");
    team.link.table.abandon(team.link.instance, exit_status);
    return exit_status;
}

int team_leave(int exit_status)
{
    if (!team.envelopes)
        return exit_status;
    th_error error;
    alarm_stop();
    fflush(stdout); /* a launcher kills all ranks once one has ended badly */
    if (team.lost)
        return abandon(exit_status);
    if (hold_meeting(TH_OK, (parcel){&exit_status, sizeof exit_status}, NULL, &error) != TH_OK) {
        message_warning("%s", error.message);
        return abandon(team_is_leader() ? exit_status : EXIT_RESUMABLE);
    }
    if (team_count() > 1)
        exit_status = *(const int *)team_parcel(0).data;
    exit_status = supervisor_report(exit_status, team_is_leader());
    watchdog_start(team.timeout, exit_status, "a rank has not answered at the end");
    team.link.table.destroy(team.link.instance);
    watchdog_stop();
    return exit_status;
}
