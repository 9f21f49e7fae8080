/* The agenda and its ranking, against a search of all the uses. */
#include "data/agenda.h"

#include "base/random.h"
#include "check.h"

enum {
    SHARDS = 40,
    EPOCHS = 3,
    AHEAD = 5,
};

/* As the cache keeps one. */
typedef struct follower {
    agenda times;
    ranking by_next_use;
} follower;

static void follow(void *user, int64_t index)
{
    follower *self = user;
    if (self->times.shards[index].in_use)
        ranking_remove(&self->by_next_use, index);
    else
        ranking_set(&self->by_next_use, index, self->times.shards[index].next_use);
}

/* Returns the samples of the shards in use. */
static int64_t check_shards(const follower *self, const shard_uses *all, int64_t now)
{
    int64_t current = 0;
    ranked first = {NEVER, -1};
    for (int64_t index = 0; index < SHARDS; index++) {
        int64_t next = NEVER;
        for (const shard_use *use = all->items; use < all->items + all->count; use++)
            next = use->shard == index && use->to >= now ? MIN(next, use->from) : next;
        const outlook *one = &self->times.shards[index];
        assert_int_equal(one->in_use, next <= now);
        assert_true(next <= now ? one->next_use <= now : one->next_use == next);
        current += next <= now ? self->times.data->shards[index].samples : 0;
        if (next > now && (first.shard < 0 || next < first.key))
            first = (ranked){next, index};
    }
    const ranked *found = ranking_first(&self->by_next_use);
    assert_int_equal(found ? found->shard : -1, first.shard);
    return current;
}

static void check_all(const follower *self, const shard_uses *all, int64_t now)
{
    int64_t wanted = check_shards(self, all, now);
    wanted = MAX(wanted, AHEAD);
    size_t reach = 0;
    for (; reach < all->count && wanted > 0; reach++)
        if (all->items[reach].from > now)
            wanted -= self->times.data->shards[all->items[reach].shard].samples;
    assert_int_equal(self->times.reach, reach);
}

static void go_through(follower *self, const order_rules *rules)
{
    int64_t total = rules->starts[SHARDS];
    shard_uses all = {0};
    for (int64_t now = 0, epoch = 0; now < EPOCHS * total;
         now += 1 + (int64_t)(random_bits(rules->seed, (uint64_t)now) % 9)) {
        if (epoch < EPOCHS && now >= (epoch - 1) * total) {
            size_t before = all.count;
            epoch_order *plan = order_new(rules, epoch);
            order_add_uses(plan, total, total * epoch++, &all);
            order_free(plan);
            agenda_expect(&self->times, &(shard_uses){all.items + before, all.count - before, 0},
                          now);
        } else if (now >= self->times.next_change) {
            agenda_advance(&self->times, now);
        }
        check_all(self, &all, now);
    }
    agenda_end(&self->times);
    free(all.items);
}

static void it_agrees_with_a_search(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 30; seed++) {
        shard shards[SHARDS] = {{0}};
        int64_t starts[SHARDS + 1] = {0};
        for (uint64_t i = 0; i < SHARDS; i++) {
            shards[i].samples = (int64_t)(random_bits(seed, i) % 12);
            starts[i + 1] = starts[i] + shards[i].samples;
        }
        const source data = {.info.shard_count = SHARDS, .shards = shards};
        follower self = {0};
        agenda_open(&self.times, &data, follow, &self);
        self.times.ahead = AHEAD;
        const order_rules rules = {.seed = seed,
                                   .shuffle = true,
                                   .lanes = 1 + (int64_t)seed % 4,
                                   .window = 1 + (int64_t)(seed * seed) / 2,
                                   .batch_size = 7,
                                   .shard_count = SHARDS,
                                   .starts = starts};
        go_through(&self, &rules);
        go_through(&self, &rules);
        agenda_close(&self.times);
        ranking_free(&self.by_next_use);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_agrees_with_a_search)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
