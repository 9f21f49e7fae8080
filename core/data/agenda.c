#include "data/agenda.h"

void agenda_open(agenda *times, const source *data, void (*changed)(void *, int64_t), void *user)
{
    *times = (agenda){.data = data,
                      .shards = memory_new((size_t)data->info.shard_count * sizeof(outlook)),
                      .changed = changed,
                      .user = user,
                      .now = NO_STREAM};
    for (int64_t i = 0; i < data->info.shard_count; i++)
        times->shards[i].turn = NEVER;
}

void agenda_close(agenda *times)
{
    free(times->shards);
    free(times->uses.items);
    ranking_free(&times->ending);
}

static int64_t end_of_turns(const agenda *times)
{
    return times->first + (int64_t)times->uses.count;
}

static appointment *at_turn(const agenda *times, int64_t turn)
{
    return &times->uses.items[turn - times->first];
}

static int64_t start_of(const agenda *times, int64_t turn)
{
    return turn < end_of_turns(times) ? at_turn(times, turn)->use.from : NEVER;
}

static int64_t samples_of(const agenda *times, int64_t turn)
{
    return times->data->shards[at_turn(times, turn)->use.shard].samples;
}

/* For a shard that is not in use. */
static void look_ahead(agenda *times, int64_t index)
{
    outlook *one = &times->shards[index];
    one->turn = one->coming;
    one->next_use = start_of(times, one->coming);
    times->changed(times->user, index);
}

static void begin_use(agenda *times)
{
    const appointment *next = at_turn(times, times->begun);
    outlook *one = &times->shards[next->use.shard];
    int64_t samples = samples_of(times, times->begun);
    times->beyond -= times->begun < times->reach ? samples : 0;
    times->begun++;
    times->reach = MAX(times->reach, times->begun);
    times->current += one->in_use ? 0 : samples;
    one->last_use = one->in_use ? MAX(one->last_use, next->use.to) : next->use.to;
    one->coming = next->following;
    one->in_use = true;
    ranking_set(&times->ending, next->use.shard, one->last_use);
    times->changed(times->user, next->use.shard);
}

static void end_use(agenda *times, int64_t index)
{
    ranking_remove(&times->ending, index);
    times->shards[index].in_use = false;
    times->current -= times->data->shards[index].samples;
    look_ahead(times, index);
}

/* As many samples again as the shards in use have. */
static void move_reach(agenda *times)
{
    int64_t wanted = MAX(times->current, times->ahead);
    while (times->reach < end_of_turns(times) && times->beyond < wanted)
        times->beyond += samples_of(times, times->reach++);
    while (times->reach > times->begun &&
           times->beyond - samples_of(times, times->reach - 1) >= wanted)
        times->beyond -= samples_of(times, --times->reach);
}

void agenda_advance(agenda *times, int64_t now)
{
    times->now = now;
    while (start_of(times, times->begun) <= now)
        begin_use(times);
    const ranked *first;
    while ((first = ranking_first(&times->ending)) && first->key < now)
        end_use(times, first->shard);
    times->next_change = MIN(start_of(times, times->begun), first ? first->key + 1 : NEVER);
    move_reach(times);
}

void agenda_expect(agenda *times, const shard_uses *uses, int64_t now)
{
    times->uses.count = (size_t)(end_of_turns(times) - times->begun);
    if (times->uses.count)
        memmove(times->uses.items, at_turn(times, times->begun),
                times->uses.count * sizeof(appointment));
    times->first = times->begun;
    for (size_t i = 0; i < uses->count; i++)
        list_add(&times->uses)->use = uses->items[i];

    for (int64_t i = 0; i < times->data->info.shard_count; i++)
        times->shards[i].coming = NEVER;
    for (int64_t turn = end_of_turns(times); turn-- > times->begun;) {
        appointment *each = at_turn(times, turn);
        each->following = times->shards[each->use.shard].coming;
        times->shards[each->use.shard].coming = turn;
    }
    for (int64_t i = 0; i < times->data->info.shard_count; i++)
        if (!times->shards[i].in_use)
            look_ahead(times, i);
    agenda_advance(times, now);
}

void agenda_end(agenda *times)
{
    times->now = NO_STREAM;
    times->uses.count = 0;
    times->first = times->begun = times->reach = times->current = times->beyond = 0;
    ranking_free(&times->ending);
    for (int64_t i = 0; i < times->data->info.shard_count; i++) {
        times->shards[i].turn = NEVER;
        times->shards[i].in_use = false;
        times->changed(times->user, i);
    }
}
