/* The draws of mixup and cutmix, which a comparison of one step with PyTorch cannot judge. */
#include "mix.h"

#include <math.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

#define DRAWS 20000
#define SIDE 8

typedef struct alphas {
    th_options reader;
    double mixup, cutmix;
} alphas;

static double read_alpha(const th_options *reader, const char *name, uint32_t item)
{
    (void)item;
    const alphas *given = (const alphas *)reader;
    return strcmp(name, "mixup") == 0 ? given->mixup : given->cutmix;
}

typedef struct draw {
    double own; /* by the target */
    int is_cut;
} draw;

/* Mixes a white image of class 0 with a black one of class 1. */
static draw mix_two(double mixup, double cutmix, uint64_t key)
{
    const alphas given = {{.real = read_alpha}, mixup, cutmix};
    const th_task_context context = {.input_count = 1,
                                     .options = &given.reader,
                                     .inputs = &(th_shape){TH_FLOAT32, 3, {1, SIDE, SIDE}},
                                     .target = &(th_shape){TH_INT64, 0, {0}},
                                     .classes = 2};
    float images[2][SIDE * SIDE] = {{0}}, targets[2][2];
    for (int i = 0; i < SIDE * SIDE; i++)
        images[0][i] = 1;
    mix_batch(&(th_mixing){.context = &context,
                           .samples = 2,
                           .random_key = key,
                           .inputs = (void *[]){images},
                           .targets = (const int64_t[]){0, 1},
                           .mixed_targets = targets});
    double white = 0;
    for (int i = 0; i < SIDE * SIDE; i++)
        white += images[0][i] / (SIDE * SIDE);
    assert_true(fabs(white - targets[0][0]) < 1e-6);
    return (draw){targets[0][0], images[0][0] == 0 || images[0][0] == 1};
}

static void the_share_has_the_moments_of_a_beta_distribution(void **state)
{
    (void)state;
    static const double tried[] = {1e-4, 0.2, 1, 8};
    for (size_t i = 0; i < TH_COUNT(tried); i++) {
        double mean = 0, variance = 0;
        for (uint64_t key = 0; key < DRAWS; key++) {
            const double own = mix_two(tried[i], 0, key).own;
            mean += own / DRAWS;
            variance += (own - 0.5) * (own - 0.5) / DRAWS;
        }
        assert_true(fabs(mean - 0.5) < 0.015);
        assert_true(fabs(variance * 4 * (2 * tried[i] + 1) - 1) < 0.04);
    }
}

static void with_both_each_gets_half_of_the_batches(void **state)
{
    (void)state;
    int alone = 0, beside_mixup = 0;
    for (uint64_t key = 0; key < DRAWS; key++) {
        alone += mix_two(0, 1, key).is_cut;
        beside_mixup += mix_two(4, 1, key).is_cut;
    }
    assert_int_equal(alone, DRAWS);
    assert_in_range(beside_mixup, DRAWS * 0.485, DRAWS * 0.515);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_share_has_the_moments_of_a_beta_distribution),
        cmocka_unit_test(with_both_each_gets_half_of_the_batches)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
