#include "train/replicas.h"

#include "base/checksum.h"
#include "base/message.h"
#include "config/run_keys.h"
#include "data/rank_sync.h"
#include "ranks/cores.h"
#include "ranks/team.h"

#define TIMEOUT_KEY "rank_timeout"
#define PIECE_FLOATS (INT64_C(1) << 22)

double replicas_timeout(const settings *all)
{
    const th_option *const *declared = run_keys;
    while (!text_equal((*declared)->name, TIMEOUT_KEY))
        declared++;
    const char *text = settings_value(all, "run", TIMEOUT_KEY);
    value seconds;
    th_error ignored;
    if (!text || value_parse(*declared, text, &seconds, &ignored) != TH_OK)
        value_parse(*declared, (*declared)->fallback, &seconds, &ignored);
    return seconds.number.amount;
}

th_status replicas_join(workspace *space, th_error *error)
{
    TH_TRY(team_join(space->plugins, replicas_timeout(&space->settings), error));
    return cores_share(error);
}

/* Each line has its section. Machines may keep the same data and their caches in other folders. */
static buffer describe_settings(const job *work)
{
    buffer text = {0};
    buffer lines = {0};
    run_config_write(&work->config, &text);
    buffer_print(&lines, "\nthe version %s\n", TRAINHOST_VERSION);
    buffer_print(&lines, "the backend %s\n", work->config.backend.plugin->name);
    const char *section = "";
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        if (*line == '[')
            section = line;
        else if (*line && !text_after(line, "source =") && !text_after(line, "dir ="))
            buffer_print(&lines, "%s %s\n", section, line);
    }
    free(text.data);
    return lines;
}

/* The first of the lines that the others lack, or "". */
static phrase find_own_line(const char *lines, const char *others)
{
    phrase own = {""};
    for (const char *start = lines, *end; !*own.text && (end = strchr(start + 1, '\n'));
         start = end)
        if (!memmem(others, strlen(others), start, (size_t)(end - start + 1)))
            snprintf(own.text, sizeof own.text, "%.*s", (int)(end - start - 1), start + 1);
    return own;
}

th_status replicas_compare_settings(const job *work, th_error *error)
{
    if (team_count() == 1)
        return TH_OK;
    buffer own = describe_settings(work);
    buffer leaders = team_is_leader() ? describe_settings(work) : (buffer){0};
    th_status status = team_share(TH_OK, &leaders, error);
    if (status == TH_OK && !text_equal(own.data, leaders.data)) {
        phrase here = find_own_line(own.data, leaders.data);
        phrase there = find_own_line(leaders.data, own.data);
        status = th_fail(error, TH_INVALID,
                         "it has %s, but rank 0 has %s; give all ranks the same settings, and the "
                         "environment that those read",
                         *here.text ? here.text : "no such key",
                         *there.text ? there.text : "no such key");
    }
    free(own.data);
    free(leaders.data);
    return team_agree(status, error);
}

/* What every rank needs of the position, and what the leader computes with. */
typedef struct common_start {
    int64_t step;
    int64_t optimizer_steps;
    int64_t evaluated_step;
    int64_t since_best;
    double schedule[TH_SCHEDULE_STATE];
    phrase variant;
} common_start;

static th_status copy_position(const engine *model, th_status status, position *at, th_error *error)
{
    common_start own = {at->step, at->optimizer_steps, at->evaluated_step, at->since_best, {0},
                        {""}};
    memcpy(own.schedule, at->schedule, sizeof own.schedule);
    snprintf(own.variant.text, sizeof own.variant.text, "%s",
             model->table->variant(model->backend));
    TH_TRY(team_meet(status, &own, sizeof own, error));
    const common_start *leaders = team_parcel(0).data;
    at->step = leaders->step;
    at->optimizer_steps = leaders->optimizer_steps;
    at->evaluated_step = leaders->evaluated_step;
    at->since_best = leaders->since_best;
    memcpy(at->schedule, leaders->schedule, sizeof at->schedule);
    if (!text_equal(own.variant.text, leaders->variant.text))
        message_warning("its backend is %s, but rank 0's is %s: their weights may drift apart by "
                        "rounding",
                        own.variant.text, leaders->variant.text);
    return TH_OK;
}

/* Machines may have different builds of a plugin. */
static th_status compare_variables(const variables *all, th_error *error)
{
    uint32_t own = 0;
    for (size_t i = 0; i < all->list.count; i++) {
        const variable *each = &all->list.items[i];
        const int64_t places[] = {each->at, each->gradient_at, th_shape_count(&each->shape)};
        own = checksum_crc32c(own, each->name, strlen(each->name));
        own = checksum_crc32c(own, places, sizeof places);
    }
    TH_TRY(team_meet(TH_OK, &own, sizeof own, error));
    for (int rank = 1; rank < team_count(); rank++)
        if (memcmp(team_parcel(rank).data, team_parcel(0).data, sizeof own) != 0)
            return th_fail(error, TH_INVALID,
                           "rank %d has other tensors than rank 0; give all machines the same "
                           "model and optimizer plugins",
                           rank);
    return TH_OK;
}

static th_status copy_piece(engine *model, int64_t at, int64_t count, th_error *error)
{
    buffer piece = {0};
    th_status status = TH_OK;
    if (team_is_leader()) {
        size_t bytes = (size_t)count * sizeof(float);
        piece = (buffer){memory_new(bytes), bytes, bytes};
        status = model->table->read(model->backend, TH_PLACE_STATE, at, count, (float *)piece.data,
                                    error);
    }
    status = team_share(status, &piece, error);
    if (status == TH_OK && !team_is_leader())
        status = model->table->write(model->backend, TH_PLACE_STATE, at, count,
                                     (const float *)piece.data, error);
    free(piece.data);
    return status;
}

th_status replicas_copy_start(job *work, th_status status, position *at, th_error *error)
{
    if (team_count() == 1)
        return status;
    engine *model = &work->engine;
    TH_TRY(copy_position(model, status, at, error));
    TH_TRY(compare_variables(&model->variables, error));
    int64_t floats = model->variables.state_floats;
    for (int64_t start = 0; start < floats; start += PIECE_FLOATS)
        TH_TRY(copy_piece(model, start, MIN(PIECE_FLOATS, floats - start), error));
    TH_TRY(rank_sync_exchange(&work->train, TH_OK, error)); /* the bad samples of earlier starts */
    return job_split(&work->eval) ? rank_sync_exchange(&work->eval, TH_OK, error) : TH_OK;
}

th_status replicas_sum(double *totals, int64_t count, th_error *error)
{
    const size_t bytes = (size_t)count * sizeof *totals;
    TH_TRY(team_meet(TH_OK, totals, bytes, error));
    if (team_count() == 1)
        return TH_OK;
    memset(totals, 0, bytes);
    for (int rank = 0; rank < team_count(); rank++) {
        if (team_parcel(rank).bytes != bytes)
            return th_fail(error, TH_INVALID,
                           "rank %d has other sums; give all machines the same task plugin", rank);
        for (int64_t i = 0; i < count; i++)
            totals[i] += ((const double *)team_parcel(rank).data)[i];
    }
    return TH_OK;
}
