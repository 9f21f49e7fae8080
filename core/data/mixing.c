#include "data/mixing.h"

#include "base/message.h"
#include "data/target.h"

#define FEWEST_BATCHES 4
#define FEWEST_SAMPLES 64

static int compare_labels(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void count_batch(mixing *seen, const batch *samples)
{
    size_t count = (size_t)samples->count;
    int64_t *labels =
        memcpy(memory_new(count * sizeof *labels), samples->targets, count * sizeof *labels);
    qsort(labels, count, sizeof *labels, compare_labels);
    for (size_t i = 0; i < count; i++)
        seen->distinct += i == 0 || labels[i] != labels[i - 1];
    seen->highest = MAX(seen->highest, labels[count - 1]);
    seen->samples += samples->count;
    seen->batches++;
    free(labels);
}

void mixing_watch(mixing *seen, const split *data, const batch *samples)
{
    bool shuffled_whole = data->rules.shuffle && data->rules.window == data->samples;
    if (seen->has_warned || shuffled_whole || !target_is_one_class(data) || samples->count == 0)
        return;
    count_batch(seen, samples);
    /* The model's classes are no guide: it may have far more than the data. */
    double classes = (double)MAX(data->source.info.classes, seen->highest + 1);
    double by_chance =
        classes * (1 - pow(1 - 1 / classes, (double)seen->samples / (double)seen->batches));
    double found = (double)seen->distinct / (double)seen->batches;
    if (seen->batches < FEWEST_BATCHES || seen->samples < FEWEST_SAMPLES ||
        found > 0.55 * by_chance)
        return;
    seen->has_warned = true;
    message_warning(
        "a batch holds %.1f classes on average, and mixed data would give %.1f: the data "
        "seems to be sorted by class; %s",
        found, by_chance,
        data->rules.shuffle ? "shuffle it once with `trainhost pack`, or raise [cache] "
                              "limit and shuffle_window"
                            : "set [train] shuffle = true, or shuffle it once with "
                              "`trainhost pack`");
}
