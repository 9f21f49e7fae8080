#include "rotation.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_BASE 10000

/* A frequency is divided by `factor` where it turns less than `low` times in `positions`, is kept
 * where it turns more than `high` times, and is blended in between. */
typedef struct scaling {
    double factor, low, high, positions;
} scaling;

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static scaling read_scaling(th_value ids, const json_t *given)
{
    const char *type = "default";
    json_unpack((json_t *)given, "{s?s s?s}", "type", &type, "rope_type", &type);
    scaling read = {number(given, "factor"), number(given, "low_freq_factor"),
                    number(given, "high_freq_factor"),
                    number(given, "original_max_position_embeddings")};
    if (strcmp(type, "default") == 0)
        return (scaling){.factor = 1};
    if (strcmp(type, "linear") == 0)
        read = (scaling){read.factor, 0, 1, 0};
    else if (strcmp(type, "llama3") != 0)
        refuse(ids, "it lacks the rope_type \"%.40s\"; export the model, for plugin = torch", type);
    if (read.factor <= 0 || read.high <= read.low)
        refuse(ids, "the rope_type \"%.40s\" needs its factors", type);
    return read;
}

/* [D], with each of the D / 2 frequencies twice. */
static th_value scaled_frequencies(th_value ids, int64_t width, double base, scaling by)
{
    float *values = calloc((size_t)width, sizeof *values);
    if (!values) {
        refuse(ids, "out of memory");
        return ids;
    }
    for (int64_t i = 0; i < width / 2; i++) {
        const double plain = pow(base, -2 * (double)i / (double)width);
        const double turns = by.positions * plain / (2 * M_PI);
        const double kept = fmin(fmax((turns - by.low) / (by.high - by.low), 0), 1);
        values[i] = values[i + width / 2] = (float)(plain * (kept + (1 - kept) / by.factor));
    }
    const th_value made =
        ids.graph->constant(ids.graph, &(th_shape){TH_FLOAT32, 1, {width}}, values);
    free(values);
    return made;
}

static double read_base(th_value ids, const json_t *given, const th_options *options)
{
    const double inner = number(given, "rope_theta"), outer = th_option_real(options, "rope_theta");
    if (inner > 0 && outer > 0 && inner != outer)
        refuse(ids, "rope_theta is %g, but rope_parameters says %g; change it there", outer, inner);
    return inner > 0 ? inner : outer > 0 ? outer : USUAL_BASE;
}

rotation rotation_describe(th_value ids, int64_t width, const th_options *options)
{
    const char *key =
        th_option_is_set(options, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    json_t *given =
        json_loads(th_option_is_set(options, key) ? th_option_text(options, key) : "{}", 0, NULL);
    if (!json_is_object(given))
        refuse(ids, "%s is not a JSON object", key);
    if (width % 2 || (json_object_get(given, "partial_rotary_factor") &&
                      number(given, "partial_rotary_factor") != 1))
        refuse(ids, "the rotary embedding must turn a whole head, of an even width");
    rotation made = {.base = read_base(ids, given, options)};
    const scaling by = read_scaling(ids, given);
    json_decref(given);
    if (by.factor == 1)
        return made;
    const th_value times = th_reshape(th_arange(ids.graph, th_dim(ids, 1)), -1, 1);
    const th_value angles = th_multiply(times, scaled_frequencies(ids, width, made.base, by));
    made.cosines = th_cos(angles);
    made.sines = th_sin(angles);
    return made;
}

th_value rotation_apply(const rotation *self, th_value x)
{
    if (!self->cosines.graph)
        return th_rotary(x, self->base);
    const int64_t half = th_last_dim(x) / 2;
    const th_value turned =
        th_cat(th_scale(th_narrow(x, -1, half, half), -1), th_narrow(x, -1, 0, half), -1);
    return th_add(th_multiply(x, self->cosines), th_multiply(turned, self->sines));
}
