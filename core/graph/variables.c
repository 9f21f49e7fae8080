#include "graph/variables.h"

#include "base/random.h"
#include "base/thread.h"

#include <fnmatch.h>

#define ALIGNMENT_FLOATS 16
#define PIECE_FLOATS (1 << 14) /* that a thread initialises at a time */

int64_t variables_find(const variables *all, const char *name)
{
    for (size_t i = 0; i < all->list.count; i++)
        if (text_equal(all->list.items[i].name, name))
            return (int64_t)i;
    return -1;
}

static int64_t take_place(int64_t *floats, const th_shape *shape)
{
    int64_t at = *floats;
    *floats += round_up(th_shape_count(shape), ALIGNMENT_FLOATS);
    return at;
}

int64_t variables_add(variables *all, const char *name, uint32_t role, const th_shape *shape,
                      const th_initializer *initializer)
{
    int64_t at = role == TH_ROLE_COUNTER ? all->counters++ : take_place(&all->state_floats, shape);
    *list_add(&all->list) = (variable){.name = text_copy(name),
                                       .role = role,
                                       .shape = *shape,
                                       .initializer = *initializer,
                                       .at = at,
                                       .gradient_at = NO_GRADIENT};
    return (int64_t)all->list.count - 1;
}

void variables_tie(variables *all, const char *name, int64_t existing)
{
    variable tied = all->list.items[existing];
    tied.name = text_copy(name);
    tied.role = ROLE_TIED;
    tied.tied_to = existing;
    *list_add(&all->list) = tied;
}

void variables_train(variables *all, variable *parameter)
{
    if (parameter->gradient_at == NO_GRADIENT)
        parameter->gradient_at = take_place(&all->gradient_floats, &parameter->shape);
}

uint64_t variables_largest_bytes(const variables *all)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < all->list.count; i++)
        bytes = MAX(bytes, th_shape_bytes(&all->list.items[i].shape));
    return (uint64_t)bytes;
}

variable variable_piece(const variable *whole, int64_t first, int64_t count)
{
    variable piece = *whole;
    piece.shape = (th_shape){whole->shape.type, 1, {count}};
    piece.at += first;
    piece.training_at += first;
    return piece;
}

void variables_free(variables *all)
{
    for (size_t i = 0; i < all->list.count; i++)
        free(all->list.items[i].name);
    free(all->list.items);
    *all = (variables){0};
}

bool variables_match(const text_list *globs, const char *name)
{
    for (size_t i = 0; globs && i < globs->count; i++)
        if (fnmatch(globs->items[i], name, 0) == 0)
            return true;
    return false;
}

/* In (0, 1), from the low 23 bits. */
static float unit_interval(uint64_t bits)
{
    return ((float)(bits & 0x7FFFFF) + 0.5F) * 0x1p-23F;
}

/* Box and Muller's method: two values from each draw. `first` is even. */
static void fill_normal(uint64_t key, float mean, float deviation, int64_t first, int64_t end,
                        float *values)
{
    for (int64_t i = first; i < end; i += 2) {
        uint64_t bits = random_bits(key, (uint64_t)i);
        float radius = deviation * sqrtf(-2 * logf(unit_interval(bits)));
        float sine;
        float cosine;
        sincosf(2 * (float)M_PI * unit_interval(bits >> 32), &sine, &cosine);
        values[i] = mean + radius * cosine;
        if (i + 1 < end)
            values[i + 1] = mean + radius * sine;
    }
}

typedef struct filling {
    const variable *fresh;
    uint64_t key;
    float *values;
} filling;

static th_status fill_piece(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker, (void)error;
    const filling *job = user;
    const th_initializer *given = &job->fresh->initializer;
    const float a = (float)given->a, b = (float)given->b;
    const int64_t first = index * PIECE_FLOATS;
    const int64_t end = MIN(first + PIECE_FLOATS, th_shape_count(&job->fresh->shape));
    float *values = job->values;
    switch (given->distribution) {
    case TH_INIT_NORMAL:
        fill_normal(job->key, a, b, first, end, values);
        break;
    case TH_INIT_UNIFORM:
        for (int64_t i = first; i < end; i++)
            values[i] = a + (b - a) * unit_interval(random_bits(job->key, (uint64_t)i));
        break;
    default:
        for (int64_t i = first; i < end; i++)
            values[i] = given->distribution == TH_INIT_CONSTANT ? a : 0;
    }
    return TH_OK;
}

void variable_initialize_on(int threads, const variable *fresh, uint64_t seed, void *values)
{
    if (fresh->first_values || fresh->role == TH_ROLE_COUNTER) {
        memcpy(values, fresh->first_values ? fresh->first_values : &(int64_t){0},
               (size_t)th_shape_bytes(&fresh->shape));
        return;
    }
    filling job = {fresh, random_bits(seed, RANDOM_INITIALIZE), values};
    for (const char *letter = fresh->name; *letter; letter++)
        job.key = random_bits(job.key, (unsigned char)*letter);
    int64_t pieces = divide_up(th_shape_count(&fresh->shape), PIECE_FLOATS);
    th_error never;
    thread_run_tasks((int)MIN(threads, divide_up(pieces, 2)), pieces, fill_piece, &job, &never);
}

void variable_initialize(const variable *fresh, uint64_t seed, void *values)
{
    variable_initialize_on(1, fresh, seed, values);
}
