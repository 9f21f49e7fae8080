/* Dropout with the draws that program.h defines, so th_random is computed on the device. */
#include "ir/dropout.h"
#include "operations.h"

static hlo with(const char *name, hlo x, uint64_t bits)
{
    return hlo_binary(name, x, hlo_filled_bits(x, bits));
}

static hlo folded(hlo x, uint64_t shift)
{
    return hlo_binary("xor", x, with("shift_right_logical", x, shift));
}

/* th_random_mix */
static hlo mixed(hlo x)
{
    x = with("multiply", folded(x, 30), UINT64_C(0xBF58476D1CE4E5B9));
    x = with("multiply", folded(x, 27), UINT64_C(0x94D049BB133111EB));
    return folded(x, 31);
}

/* th_random, where the keys are broadcast to the counters. */
static hlo random_bits(hlo keys, hlo counters)
{
    const uint64_t golden = UINT64_C(0x9E3779B97F4A7C15);
    const hlo start = hlo_expand(mixed(with("add", keys, golden)), counters.type.shape);
    return mixed(hlo_binary("add", start, with("multiply", with("add", counters, 1), golden)));
}

hlo dropout(const call *op)
{
    const int64_t samples = op->shape.dims[0];
    const th_shape rows = SHAPE(samples, th_shape_count(&op->shape) / samples);
    const dropout_draws draws = dropout_odds_of(op->node);
    hlo keys = hlo_reshape(hlo_slice(op->sample_keys, 0, 0, samples, 1), SHAPE(samples, 1));
    keys = random_bits(
        keys, hlo_filled_bits(keys, (uint64_t)node_integer(op->node, TH_ATTRIBUTE_RANDOM_STREAM)));

    const hlo element = hlo_iota(op->body, (hlo_type){HLO_U64, rows}, 1);
    const hlo pair = random_bits(keys, with("shift_right_logical", element, 1));
    const hlo half = with("shift_left", with("and", element, 1), 5); /* 0 or 32 */
    const hlo bits = with("and", hlo_binary("shift_right_logical", pair, half), UINT32_MAX);
    const hlo is_kept = hlo_compare(bits, "GE", hlo_filled_bits(bits, draws.threshold));

    /* Multiplying by 0 keeps a NaN, as PyTorch does. */
    const hlo x = op->in[0], kept = hlo_filled(x, draws.kept);
    return hlo_binary("multiply", x,
                      hlo_select(hlo_reshape(is_kept, op->shape), kept, hlo_filled(x, 0)));
}
