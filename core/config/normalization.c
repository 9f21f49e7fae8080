#include "config/normalization.h"

#include "config/run_keys.h"
#include "config/syntax.h"
#include "config/transforms.h"
#include "plugin/defaults.h"

#include <math.h>

#define ROUNDING 1e-6

static const normalization none = {{0, 0, 0}, {1, 1, 1}};

static double channel_value(const options *all, const char *name, uint32_t channel)
{
    const option *values = options_find(all, name);
    return values->items[MIN(channel, values->count - 1)].number.amount;
}

static void add_transform(normalization *so_far, const component *part)
{
    if (!text_equal(part->plugin->name, NORMALIZE_TRANSFORM))
        return;
    for (uint32_t c = 0; c < NORMALIZED_CHANNELS; c++) {
        so_far->mean[c] += channel_value(part->options, "mean", c) * so_far->std[c];
        so_far->std[c] *= channel_value(part->options, "std", c);
    }
}

normalization normalization_of(const components *transforms)
{
    normalization all = none;
    for (size_t i = 0; i < transforms->count; i++)
        add_transform(&all, &transforms->items[i]);
    return all;
}

/* The other transforms need not be installed here. */
bool normalization_recorded(const char *transforms, registry *plugins, normalization *found)
{
    text_list calls = {0};
    buffer wanted = {0};
    th_error ignored;
    bool is_read = transforms && syntax_split(transforms, &calls, &ignored) == TH_OK;
    for (size_t i = 0; is_read && i < calls.count; i++)
        if (text_after(calls.items[i], NORMALIZE_TRANSFORM "("))
            buffer_join(&wanted, ", ", calls.items[i]);
    settings scratch = {.source = ""};
    const options *split = options_new(&scratch, "", (origin){"", 0}, train_keys, NULL);
    const components parsed = transforms_parse(wanted.data ? wanted.data : "", split, plugins);
    is_read &= !scratch.problems.count;
    if (is_read)
        *found = normalization_of(&parsed);
    settings_free(&scratch);
    free(wanted.data);
    text_list_free(&calls);
    return is_read;
}

bool normalization_equal(const normalization *a, const normalization *b)
{
    bool equal = true;
    for (int c = 0; c < NORMALIZED_CHANNELS; c++)
        equal &=
            fabs(a->mean[c] - b->mean[c]) + fabs(a->std[c] - b->std[c]) <= ROUNDING * a->std[c];
    return equal;
}

static phrase values_text(const double values[NORMALIZED_CHANNELS])
{
    phrase text;
    if (values[0] == values[1] && values[0] == values[2])
        snprintf(text.text, sizeof text.text, "%.9g", values[0]);
    else
        snprintf(text.text, sizeof text.text, "[%.9g, %.9g, %.9g]", values[0], values[1],
                 values[2]);
    return text;
}

phrase normalization_text(const normalization *values)
{
    phrase text = {"no `" NORMALIZE_TRANSFORM "`"};
    if (!normalization_equal(values, &none))
        snprintf(text.text, sizeof text.text, NORMALIZE_TRANSFORM "(mean=%.60s, std=%.60s)",
                 values_text(values->mean).text, values_text(values->std).text);
    return text;
}

const component *normalization_find_clamp(const components *transforms)
{
    normalization so_far = none;
    for (const component *each = transforms->items; each < transforms->items + transforms->count;
         each++) {
        for (int c = 0; c < NORMALIZED_CHANNELS; c++)
            if ((each->plugin->transform.flags & TH_TRANSFORM_CLAMPS) &&
                (so_far.mean[c] > 0 || so_far.mean[c] + so_far.std[c] < 1))
                return each;
        add_transform(&so_far, each);
    }
    return NULL;
}
