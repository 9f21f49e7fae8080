#include "engine/all_reduce.h"

#include "base/status.h"
#include "ranks/watchdog.h"

/* Buckets are cut at its multiples: each rank's backward pass may report at other places. */
#define BUCKET_FLOATS (INT64_C(1) << 21)

void all_reduce_arrange(all_reduce *all, variables *stored)
{
    int64_t old_end = stored->state_floats;
    int64_t new_end = old_end;
    for (size_t i = stored->list.count; i-- > 0;) {
        variable *each = &stored->list.items[i];
        if (each->role == TH_ROLE_COUNTER || each->role == ROLE_TIED)
            continue;
        int64_t floats = old_end - each->at;
        old_end = each->at;
        if (each->is_statistic) {
            each->at = all->statistics_floats;
            all->statistics_floats += floats;
        } else {
            each->at = new_end -= floats;
        }
    }
    for (size_t i = 0; i < stored->list.count; i++)
        if (stored->list.items[i].role == ROLE_TIED)
            stored->list.items[i].at = stored->list.items[stored->list.items[i].tied_to].at;
}

static th_status allocate_copy(all_reduce *all, const th_backend *table, void *backend,
                               th_error *error)
{
    TH_TRY(memory_large((uint64_t)(all->statistics_floats + all->gradient_floats) * sizeof(float),
                        "the sums over the ranks", (void **)&all->memory.state, error));
    all->memory.gradients = all->memory.state + all->statistics_floats;
    all->table = table;
    all->backend = backend;
    return TH_OK;
}

th_status all_reduce_open(all_reduce *all, int64_t gradient_floats, const th_backend *table,
                          void *backend, th_error *error)
{
    all->gradient_floats = gradient_floats;
    if (table->share)
        all->memory = table->share(backend);
    else
        TH_TRY(allocate_copy(all, table, backend, error));
    if (all->memory.collective)
        TH_TRY(team_open_channel(&all->memory, &all->device, error));
    all->link = all->memory.collective ? &all->device : team_channel();
    return TH_OK;
}

bool all_reduce_is_on_device(const all_reduce *all)
{
    return all->link == &all->device;
}

void all_reduce_close(all_reduce *all)
{
    if (all_reduce_is_on_device(all))
        all->device.table.destroy(all->device.instance);
    if (all->table)
        free(all->memory.state);
    all->table = NULL;
    all->link = NULL;
}

/* A cancelled sum can hand the other ranks wrong values without an error, and the leader must never
 * store those. So only the leader cancels; the others wait for it to end them. */
static const char *look_for_loss(const void *user)
{
    const channel *device = user;
    th_error error;
    if (device->table.check(device->instance, &error) != TH_OK)
        team_announce_loss(&error);
    if (team_loss() && team_is_leader())
        device->table.cancel(device->instance);
    return team_loss();
}

void all_reduce_watch(const all_reduce *all)
{
    if (all_reduce_is_on_device(all))
        watchdog_start_patrol(team_timeout(), EXIT_RESUMABLE,
                              "the GPUs have not finished a step within [run] rank_timeout",
                              look_for_loss, &all->device, team_grace());
}

th_status all_reduce_end_watch(const all_reduce *all, th_status status, th_error *error)
{
    if (!all_reduce_is_on_device(all))
        return status;
    watchdog_stop();
    TH_TRY(status);
    status = all->device.table.check(all->device.instance, error);
    return status == TH_OK ? TH_OK : team_lose(status, error);
}

void all_reduce_begin(all_reduce *all, double share)
{
    all->share = (float)share;
    all->unsent = all->gradient_floats;
}

static void send_bucket(all_reduce *all, th_bucket bucket)
{
    if (all->status == TH_OK)
        all->status = all->link->table.sum_begin(all->link->instance, bucket, &all->error);
}

void all_reduce_send(all_reduce *all, int64_t from)
{
    if (!all->link)
        return;
    for (int64_t start; all->unsent; all->unsent = start) {
        start = (all->unsent - 1) / BUCKET_FLOATS * BUCKET_FLOATS;
        if (start < from)
            break;
        send_bucket(all, (th_bucket){all->memory.gradients + start, all->unsent - start,
                                     all->share > 0, .is_plain = true});
    }
    if (all->status == TH_OK && all->link->table.advance)
        all->status = all->link->table.advance(all->link->instance, &all->error);
}

static th_status fill_copy(const all_reduce *all, th_error *error)
{
    TH_TRY(all->table->read(all->backend, TH_PLACE_STATE, 0, all->statistics_floats,
                            all->memory.state, error));
    return all->table->read(all->backend, TH_PLACE_GRADIENT, 0, all->gradient_floats,
                            all->memory.gradients, error);
}

static th_status return_copy(const all_reduce *all, th_error *error)
{
    TH_TRY(all->table->write(all->backend, TH_PLACE_STATE, 0, all->statistics_floats,
                             all->memory.state, error));
    return all->table->write(all->backend, TH_PLACE_GRADIENT, 0, all->gradient_floats,
                             all->memory.gradients, error);
}

th_status all_reduce_finish(all_reduce *all, th_status status, th_error *error)
{
    if (!all->link)
        return status;
    if (all->table && status == TH_OK)
        status = fill_copy(all, error);
    all_reduce_watch(all); /* a collective may connect its ranks only now */
    all_reduce_send(all, 0);
    for (int64_t start = 0; start < all->statistics_floats; start += BUCKET_FLOATS)
        send_bucket(all, (th_bucket){all->memory.state + start,
                                     MIN(BUCKET_FLOATS, all->statistics_floats - start), all->share,
                                     .is_plain = false});
    if (all->status == TH_OK)
        all->status = all->link->table.wait(all->link->instance, &all->error);
    all->status = all_reduce_end_watch(all, all->status, &all->error);
    if (all->status == TH_OK)
        return all->table && status == TH_OK ? return_copy(all, error) : status;
    if (status == TH_OK)
        *error = all->error;
    return team_lose(status == TH_OK ? all->status : status, error);
}
