#include "data/holdout.h"

#include "base/random.h"
#include "config/url.h"

#include <inttypes.h>

#define ROW_MASK ((INT64_C(1) << 41) - 1) /* no split has more, and the products below fit */

typedef struct candidate {
    int64_t label;
    uint64_t hash;
    int64_t index;
} candidate;

static int compare_candidates(const void *first, const void *second)
{
    const candidate *a = first, *b = second;
    return a->label != b->label ? (a->label > b->label ? 1 : -1)
           : a->hash != b->hash ? (a->hash > b->hash ? 1 : -1)
                                : (a->index > b->index) - (a->index < b->index);
}

static void choose(const th_holdout *table, int64_t count, const char *const *keys,
                   const int64_t *labels, uint8_t *kept)
{
    holdout *part = (holdout *)table;
    part->by_class = true;
    candidate *all = memory_new((size_t)count * sizeof *all);
    for (int64_t i = 0; i < count; i++)
        all[i] = (candidate){labels[i], random_of_text(RANDOM_HOLDOUT, keys[i]), i};
    qsort(all, (size_t)count, sizeof *all, compare_candidates);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && all[end].label == all[first].label)
            end++;
        const int64_t rounded = ((end - first) * part->share + HOLDOUT_WHOLE / 2) / HOLDOUT_WHOLE;
        const int64_t held_end = MIN(first + rounded, end - 1);
        for (int64_t i = first; i < end; i++)
            kept[all[i].index] = (i < held_end) == part->is_held;
    }
    free(all);
}

holdout holdout_new(int64_t share, bool is_held)
{
    return (holdout){{.size = sizeof(th_holdout), .choose = choose}, share, is_held, false};
}

row_place holdout_first_place(const char *url)
{
    char *name = url_name(url);
    const row_place place = {random_of_text(RANDOM_HOLDOUT, name), 0};
    free(name);
    return place;
}

row_place holdout_next_place(row_place earlier, int64_t rows)
{
    return rows < 0 ? (row_place){random_bits(earlier.file, UINT64_MAX), 0}
                    : (row_place){earlier.file, (earlier.first + rows) & ROW_MASK};
}

static int64_t held_before(const holdout *part, uint64_t file, int64_t row)
{
    const int64_t run = row * part->share / HOLDOUT_WHOLE;
    const int64_t start = divide_up(run * HOLDOUT_WHOLE, part->share);
    const int64_t length = divide_up((run + 1) * HOLDOUT_WHOLE, part->share) - start;
    return run + (start + (int64_t)(random_bits(file, (uint64_t)run) % (uint64_t)length) < row);
}

int64_t holdout_count(const holdout *part, row_place place, int64_t rows)
{
    if (!holdout_goes_by_row(part))
        return rows;
    const int64_t held = held_before(part, place.file, place.first + rows) -
                         held_before(part, place.file, place.first);
    return part->is_held ? held : rows - held;
}

bool holdout_keeps(const holdout *part, row_place place, int64_t row)
{
    return holdout_count(part, (row_place){place.file, place.first + row}, 1) == 1;
}

char *holdout_fingerprint(const holdout *part, row_place place, const char *whole)
{
    const uint64_t hash =
        random_bits(random_bits(place.file, (uint64_t)place.first), (uint64_t)part->share);
    return text_format("%s, %s %016" PRIx64, whole, part->is_held ? "holdout" : "without", hash);
}
