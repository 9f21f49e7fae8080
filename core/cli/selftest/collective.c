/* The promises of collective.h, among as many ranks as a launcher has started. */
#include "plugin/services.h"
#include "selftest.h"

#include <internal/clock.h>

#define FLOATS 100003 /* more than a transport sends in one piece */
#define BUCKETS 3
#define TIMEOUT 120

static const th_collective *table;
static void *collective;
static th_ranks ranks;

static void it_finds_its_ranks(void)
{
    const th_collective_context context = {.size = sizeof context,
                                           .host = &host_services,
                                           .options = &tested.options->reader,
                                           .timeout = TIMEOUT};
    ranks = (th_ranks){.size = sizeof ranks};
    th_status status =
        tested.plugin->collective.create(&context, &collective, &ranks, &check_error);
    if (status == TH_UNSUPPORTED)
        check_skip(check_error.message);
    require_ok(status);
    table = &tested.plugin->collective;
    require(ranks.rank < ranks.count && ranks.local_rank < ranks.local_count &&
                ranks.local_count <= ranks.count,
            "it is rank %u of %u, and %u of %u on its machine", ranks.rank, ranks.count,
            ranks.local_rank, ranks.local_count);
}

/* Small whole numbers, whose weighted sums are exact in any order. */
static float value_of(uint32_t rank, int index)
{
    return (float)((index + (int)rank) % 13);
}

static float weight_of(uint32_t rank)
{
    return rank % 2 ? 2 : 0.5F;
}

static void several_weighted_sums_run_at_once(void)
{
    float *values = kept(memory_new(sizeof(float[BUCKETS][FLOATS])));
    for (int i = 0; i < BUCKETS * FLOATS; i++)
        values[i] = value_of(ranks.rank, i);
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        require_ok(table->sum_begin(
            collective, (th_bucket){values + bucket * FLOATS, FLOATS, weight_of(ranks.rank), false},
            &check_error));
    require_ok(table->wait(collective, &check_error));
    for (int i = 0; i < BUCKETS * FLOATS; i++) {
        float expected = 0;
        for (uint32_t rank = 0; rank < ranks.count; rank++)
            expected += weight_of(rank) * value_of(rank, i);
        require(values[i] == expected, "sum %d is %g, not %g", i, values[i], expected);
    }
}

static void a_broadcast_comes_from_its_root(void)
{
    uint32_t root = ranks.count - 1;
    uint32_t heard = ranks.rank;
    require_ok(table->broadcast(collective, &heard, sizeof heard, root, &check_error));
    require(heard == root, "it has the bytes of rank %u, not %u", heard, root);
}

static void a_gather_is_in_the_order_of_the_ranks(void)
{
    uint32_t mine = ranks.rank + 1;
    uint32_t *all = kept(memory_new(ranks.count * sizeof *all));
    require_ok(table->gather(collective, &mine, sizeof mine, all, &check_error));
    for (uint32_t rank = 0; rank < ranks.count; rank++)
        require(all[rank] == rank + 1, "the place of rank %u holds other bytes", rank);
}

static void an_alarm_reaches_every_rank(void)
{
    if (!table->alarm)
        check_skip("it has no `alarm`");
    bool raises = ranks.rank == ranks.count - 1;
    char heard[TH_ALARM_BYTES] = "";
    double deadline = clock_now() + TIMEOUT;
    do {
        table->alarm(collective, raises ? "fire" : NULL, heard);
        clock_sleep(0.001);
    } while (!raises && !*heard && clock_now() < deadline);
    require(raises || text_equal(heard, "fire"), "it has heard \"%s\"", heard);
}

th_status collective_suite(th_error *error)
{
    (void)error;
    static const check first[] = {CHECK(it_finds_its_ranks)};
    static const check checks[] = {
        CHECK(several_weighted_sums_run_at_once), CHECK(a_broadcast_comes_from_its_root),
        CHECK(a_gather_is_in_the_order_of_the_ranks), CHECK(an_alarm_reaches_every_rank)};
    if (checks_run(first, TH_COUNT(first)) && table) {
        checks_run(checks, TH_COUNT(checks));
        table->destroy(collective);
    }
    return TH_OK;
}
