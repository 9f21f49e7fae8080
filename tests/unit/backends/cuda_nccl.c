/* Two ranks that sum through NCCL, as two processes with a socket in MPI's place.
 *
 * NCCL refuses two ranks on one GPU of one host. So each claims to be another host, and they talk
 * over loopback: then one GPU is enough. */
#include "cuda_suite.h"
#include "plugin/module.h"

#include <internal/clock.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define RANKS 2

static int peer; /* the socket */
static trial *tried;
static runner on;
static th_memory memory;
static const th_collective *nccl;
static void *sums;

static th_status gather(void *collective, const void *mine, uint64_t bytes, void *all,
                        th_error *error)
{
    (void)collective;
    memcpy((char *)all + local_rank * bytes, mine, bytes);
    if (send(peer, mine, bytes, MSG_NOSIGNAL) != (ssize_t)bytes ||
        recv(peer, (char *)all + (1 - local_rank) * bytes, bytes, MSG_WAITALL) != (ssize_t)bytes)
        return th_fail(error, TH_FAILED, "the other rank has ended");
    return TH_OK;
}

static void meet(void)
{
    char all[RANKS];
    th_error error;
    assert_ok(gather(NULL, "", 1, all, &error), &error);
}

static th_status join(th_error *error)
{
    tried = trial_new(case_named("linear: wide"), TH_PROGRAM_TRAIN, 0, 1);
    open_cuda(&on, tried);
    memory = on.table->share(on.backend);
    char *path = pool_keep(&on.owner, text_format("%.*s/collective_nccl.so",
                                                  (int)(strrchr(module_path, '/') - module_path),
                                                  module_path));
    const plugin *loaded;
    TH_TRY(module_load(path, TH_KIND_COLLECTIVE, "nccl", &on.owner, &loaded, error));
    nccl = &loaded->collective;
    th_ranks place = {.rank = local_rank, .count = RANKS, .local_count = 1};
    const th_collective_context context = {.size = sizeof context,
                                           .memory = &memory,
                                           .bootstrap = &(th_collective){.gather = gather},
                                           .bootstrap_ranks = &place};
    return nccl->create(&context, &sums, &place, error);
}

/* Small whole numbers, whose weighted sums are exact. */
static float value_of(uint32_t rank, int64_t index)
{
    return (float)((index + rank) % 13 + 1);
}

/* In a small bucket and a large one, for which NCCL has different protocols. */
static void check_sum(const float weights[RANKS], bool is_plain)
{
    const int64_t count = tried->all.gradient_floats, small = 5;
    const float weight = weights[local_rank];
    float *floats = tried->gradients;
    for (int64_t i = 0; i < count; i++)
        floats[i] = weight == 0 ? NAN : value_of(local_rank, i);
    th_error error;
    assert_ok(on.table->write(on.backend, TH_PLACE_GRADIENT, 0, count, floats, &error), &error);
    const th_bucket buckets[] = {{memory.gradients, small, weight, is_plain},
                                 {memory.gradients + small, count - small, weight, is_plain}};
    for (size_t i = 0; i < TH_COUNT(buckets); i++)
        assert_ok(nccl->sum_begin(sums, buckets[i], &error), &error);
    assert_ok(nccl->wait(sums, &error), &error);
    assert_ok(on.table->read(on.backend, TH_PLACE_GRADIENT, 0, count, floats, &error), &error);
    assert_ok(nccl->check(sums, &error), &error);
    for (int64_t i = 0; i < count; i++)
        assert_true(floats[i] == weights[0] * value_of(0, i) + weights[1] * value_of(1, i));
}

static void test_a_plain_sum(void **state)
{
    (void)state;
    check_sum((const float[]){1, 1}, true);
}

static void test_a_rank_without_samples_is_left_out(void **state)
{
    (void)state;
    check_sum((const float[]){1, 0}, true);
}

static void test_a_weighted_sum(void **state)
{
    (void)state;
    check_sum((const float[]){0.25F, 1}, false);
}

static void *cancel_soon(void *unused)
{
    clock_sleep(0.3);
    nccl->cancel(sums);
    return unused;
}

/* Rank 1 stays away from the sum. */
static void test_cancelling_ends_a_wait_for_the_gpu(void **state)
{
    (void)state;
    meet();
    if (local_rank == 0) {
        th_error error;
        pthread_t other;
        float first;
        assert_ok(nccl->sum_begin(sums, (th_bucket){memory.gradients, 5, 1, true}, &error), &error);
        assert_ok(nccl->wait(sums, &error), &error);
        assert_int_equal(pthread_create(&other, NULL, cancel_soon, NULL), 0);
        assert_ok(on.table->read(on.backend, TH_PLACE_GRADIENT, 0, 1, &first, &error), &error);
        pthread_join(other, NULL);
        assert_int_equal(nccl->check(sums, &error), TH_RETRY);
    }
    meet();
}

static int run_rank(void)
{
    setenv("NCCL_HOSTID", local_rank ? "second" : "first", 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("NCCL_IB_DISABLE", "1", 1);
    th_error error;
    if (join(&error) != TH_OK) {
        fprintf(stderr, "%s\n", error.message);
        return strstr(error.message, "a GPU of its own") ? NOT_RUN : 1;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_plain_sum),
                                       cmocka_unit_test(test_a_rank_without_samples_is_left_out),
                                       cmocka_unit_test(test_a_weighted_sum),
                                       cmocka_unit_test(test_cancelling_ends_a_wait_for_the_gpu)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    nccl->destroy(sums);
    runner_close(&on);
    trial_free(tried);
    return failed != 0;
}

int run_nccl_tests(void)
{
    int ends[RANKS];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return 1;
    const pid_t second = fork(); /* before CUDA starts */
    if (second < 0)
        return 1;
    local_rank = second == 0;
    peer = ends[local_rank];
    close(ends[1 - local_rank]);
    if (local_rank) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return run_rank();
    }
    int own = run_rank(), theirs = 1;
    if (own == 0)
        waitpid(second, &theirs, 0);
    return own ? own : theirs != 0;
}
