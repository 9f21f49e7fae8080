#include "data/plan.h"

#include "base/message.h"
#include "base/thread.h"
#include "config/url.h"
#include "data/rank_sync.h"
#include "data/window.h"
#include "ir/shapes.h"
#include "ranks/team.h"

#include <inttypes.h>

#define QUIET_COUNT_BYTES (256 * MIB)
#define MAX_SAMPLES (INT64_C(1) << 40)

static const json_t *stored_shard(const json_t *stored, int64_t index)
{
    return json_array_get(json_object_get(stored, "shards"), (size_t)index);
}

static bool member_is(const json_t *object, const char *key, const char *text)
{
    json_t *printable = json_printable(text);
    bool same = json_equal(json_object_get(object, key), printable);
    json_decref(printable);
    return same;
}

static int64_t member_integer(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    return json_is_integer(member) ? json_integer_value(member) : -1;
}

const json_t *plan_notes(const json_t *stored)
{
    return json_object_get(stored, "notes");
}

/* Shards to read, the most urgent first. */
typedef struct errand {
    split *data;
    LIST(int64_t) shards;
    uint64_t bytes;
    progress_note wait;
} errand;

static void errand_add(errand *job, int64_t index)
{
    *list_add(&job->shards) = index;
    job->bytes += job->data->source.shards[index].bytes;
}

/* Leaves this rank a stretch of the shards. In the first epoch's order, that is much what its lanes
 * will need. */
static void errand_share(errand *job)
{
    const slice own = order_slice(&job->data->rules, (int64_t)job->shards.count);
    if (job->shards.items)
        memmove(job->shards.items, job->shards.items + own.first,
                (size_t)own.count * sizeof *job->shards.items);
    job->shards.count = (size_t)own.count;
}

static th_status read_one(void *user, int64_t rank, int worker, th_error *error)
{
    (void)worker;
    errand *job = user;
    TH_TRY(cache_read(job->data->cache, job->shards.items[rank], rank, error));
    progress_step(&job->wait);
    return TH_OK;
}

static th_status errand_run(errand *job, const char *doing, th_error *error)
{
    int64_t count = (int64_t)job->shards.count;
    if (count == 0) { /* also for a split that is closed */
        free(job->shards.items);
        return TH_OK;
    }
    job->wait = (progress_note){.unit = "shards", .left = count};
    progress_begin(&job->wait, "%s of [%s]", doing, job->data->source.config->section);
    th_status status = thread_run_tasks(job->data->source.readers, count, read_one, job, error);
    progress_end(&job->wait);
    free(job->shards.items);
    return status;
}

th_status plan_count(split *data, const json_t *stored, th_error *error)
{
    shard *shards = data->source.shards;
    int64_t count = data->rules.shard_count;
    int64_t *first_epoch = order_shards(&data->rules, 0);
    errand counting = {.data = data};
    for (int64_t i = 0; i < count; i++) {
        shard *one = &shards[first_epoch[i]];
        const json_t *known = stored_shard(stored, first_epoch[i]);
        if (one->samples < 0 && member_integer(known, "checksum") >= 0 &&
            member_is(known, "fingerprint", one->fingerprint) &&
            (!data->accepts_repairs || member_is(known, "version", one->version)))
            one->samples = MIN(member_integer(known, "samples"), INT32_MAX);
        if (one->samples < 0)
            errand_add(&counting, first_epoch[i]);
    }
    free(first_epoch);
    if (counting.bytes > QUIET_COUNT_BYTES)
        message_info("counting the samples of [%s] in %zu shards (%s); `trainhost index` or "
                     "shard_samples spares this",
                     data->config->section, counting.shards.count, text_bytes(counting.bytes).text);
    errand_share(&counting);
    TH_TRY(rank_sync_exchange(data, errand_run(&counting, "counting the samples", error), error));
    for (int64_t i = 0; i < count; i++)
        if (shards[i].samples < 0)
            return th_fail(error, TH_INVALID, "[%s] " OTHER_SHARDS, data->config->section);

    data->rules.starts = data->starts = memory_new((size_t)(count + 1) * sizeof *data->starts);
    for (int64_t i = 0; i < count; i++)
        data->starts[i + 1] = data->starts[i] + shards[i].samples;
    data->samples = data->starts[count];
    if (data->samples > MAX_SAMPLES)
        return th_fail(error, TH_INVALID, "[%s] has more than 2^40 samples", data->config->section);
    return TH_OK;
}

static json_t *shape_to_json(const th_shape *shape)
{
    json_t *dims = json_array();
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        json_array_append_new(dims, json_integer(shape->dims[axis]));
    return json_pack("{sb so}", "integers", shape->type == TH_INT64, "dims", dims);
}

static bool shape_from_json(const json_t *stored, th_shape *shape)
{
    const json_t *dims = json_object_get(stored, "dims");
    bool integers = json_is_true(json_object_get(stored, "integers"));
    *shape = (th_shape){integers ? TH_INT64 : TH_FLOAT32, (uint32_t)json_array_size(dims), {0}};
    for (uint32_t axis = 0; axis < MIN(shape->rank, TH_MAX_RANK); axis++)
        shape->dims[axis] = json_integer_value(json_array_get(dims, axis));
    th_error ignored;
    return dims && shape->rank < TH_MAX_RANK && shape_check(shape, &ignored) == TH_OK;
}

static json_t *describe_input(const split *data, int index)
{
    json_t *about = shape_to_json(&data->inputs[index]);
    if (data->input_count > 1)
        json_object_set_new(about, "name", json_printable(data->input_names[index]));
    return about;
}

/* "sample" is the first input. */
static void add_shapes(json_t *plan, const split *data)
{
    json_object_set_new(plan, "sample", describe_input(data, 0));
    if (data->input_count > 1)
        json_object_set_new(plan, "further_inputs", json_array());
    for (int i = 1; i < data->input_count; i++)
        json_array_append_new(json_object_get(plan, "further_inputs"), describe_input(data, i));
    json_object_set_new(plan, "target",
                        split_has_target(data) ? shape_to_json(&data->target) : json_null());
}

static bool recall_shapes(split *data, const json_t *plan)
{
    const json_t *further = json_object_get(plan, "further_inputs");
    if (json_array_size(further) >= MAX_INPUTS)
        return false;
    data->input_count = 1 + (int)json_array_size(further);
    for (int i = 0; i < data->input_count; i++) {
        const json_t *about =
            i ? json_array_get(further, (size_t)i - 1) : json_object_get(plan, "sample");
        const char *name = json_member_text(about, "name");
        snprintf(data->input_names[i], INPUT_NAME_BYTES, "%s", name ? name : "input");
        if (!shape_from_json(about, &data->inputs[i]))
            return false;
    }
    const json_t *target = json_object_get(plan, "target");
    data->target = (th_shape){0};
    return json_is_null(target) || shape_from_json(target, &data->target);
}

/* Plans share an entry for as long as it holds, since each checkpoint has one for every shard. */
static json_t *describe_shard(shard *one)
{
    int64_t checksum = one->checksum;
    bool has_version = checksum != NO_CHECKSUM && !one->unverified, damaged = one->damaged;
    json_t *about = one->description;
    if (about && member_integer(about, "checksum") == checksum &&
        (json_object_get(about, "version") != NULL) == has_version &&
        (json_object_get(about, "damaged") != NULL) == damaged)
        return about;
    json_decref(about);
    char *name = url_name(one->url);
    about = json_pack("{so sI so}", "name", json_printable(name), "samples",
                      (json_int_t)one->samples, "fingerprint", json_printable(one->fingerprint));
    if (checksum != NO_CHECKSUM)
        json_object_set_new(about, "checksum", json_integer(checksum));
    if (has_version)
        json_object_set_new(about, "version", json_printable(one->version));
    if (damaged)
        json_object_set_new(about, "damaged", json_true());
    free(name);
    return one->description = about;
}

static json_t *describe_shards(const split *data)
{
    json_t *shards = json_array();
    for (int64_t i = 0; i < data->rules.shard_count; i++)
        json_array_append(shards, describe_shard(&data->source.shards[i]));
    return shards;
}

bool plan_recall_first_look(split *data, const json_t *stored)
{
    if (!stored)
        return false;
    json_t *current = json_pack("{so}", "shards", describe_shards(data));
    char *difference = plan_difference(stored, current, MEND_DAMAGED);
    json_decref(current);
    data->scale = json_member_number(stored, "scale");
    bool recalled = !difference && data->scale > 0 && recall_shapes(data, stored);
    free(difference);
    return recalled;
}

static bool has_sizes(const split *data)
{
    for (int64_t i = 0; i < data->rules.shard_count; i++)
        if (data->source.shards[i].samples && !data->source.shards[i].bytes)
            return false;
    return true;
}

static double units_of(const shard *one, bool by_size)
{
    return by_size && one->samples ? (double)one->bytes : (double)one->samples;
}

th_status plan_look_at_shard(split *data, int64_t passed_over, int64_t *index, th_error *error)
{
    /* A very small shard is mostly padding, and says little of the others' sizes. */
    int64_t enough = MAX(data->samples / data->rules.shard_count / 2, 1);
    int64_t *first_epoch = order_shards(&data->rules, 0);
    *index = -1;
    for (int64_t i = 0; i < data->rules.shard_count && *index < 0; i++)
        if (data->source.shards[first_epoch[i]].samples >= enough && passed_over-- == 0)
            *index = first_epoch[i];
    free(first_epoch);
    if (*index < 0)
        return TH_OK;
    progress_note wait = {0};
    progress_begin(&wait, "reading a first shard of [%s]", data->config->section);
    th_status status = cache_read(data->cache, *index, -1, error); /* no other outranks it */
    progress_end(&wait);
    TH_TRY(status);

    bool by_size = has_sizes(data);
    double bytes = 0;
    double units = 0;
    for (int64_t i = 0; i < data->rules.shard_count; i++) {
        bytes += (double)cache_known_bytes(data->cache, i);
        units += cache_known_bytes(data->cache, i) ? units_of(&data->source.shards[i], by_size) : 0;
    }
    data->scale = bytes / units;
    return TH_OK;
}

static void estimate_shards(split *data)
{
    bool by_size = has_sizes(data);
    data->estimates = memory_new((size_t)data->rules.shard_count * sizeof *data->estimates);
    for (int64_t i = 0; i < data->rules.shard_count; i++) {
        uint64_t known = cache_known_bytes(data->cache, i);
        double guess = round(data->scale * units_of(&data->source.shards[i], by_size));
        data->estimates[i] =
            cache_charge(data->cache, known ? known : (uint64_t)fmin(guess, 0x1p50));
    }
}

/* The settings' value, or the stored one; 0 or less where there is neither. */
static int64_t settled(const split *data, const json_t *stored, const char *key)
{
    int64_t given = options_integer(data->config->dataset.options, key);
    return given ? given : member_integer(stored, key);
}

/* Whether samples were added or removed since. */
static bool is_resized(const split *data, const json_t *stored)
{
    int64_t i = 0;
    while (i < data->rules.shard_count &&
           member_integer(stored_shard(stored, i), "samples") == data->source.shards[i].samples)
        i++;
    return stored && (i < data->rules.shard_count || stored_shard(stored, i));
}

th_status plan_window(split *data, const json_t *stored, th_error *error)
{
    order_rules *rules = &data->rules;
    estimate_shards(data);
    int64_t lanes = settled(data, stored, "lanes");
    rules->lanes = rules->shuffle ? MIN(lanes > 0 ? lanes : data->usual_lanes, MAX_LANES) : 1;
    rules->window = rules->shuffle
                        ? settled(data, is_resized(data, stored) ? NULL : stored, "shuffle_window")
                        : 1;
    rules->window = MIN(rules->window, data->samples);
    return window_fit(data, error);
}

json_t *plan_describe(const split *data)
{
    json_t *bad = json_array();
    for (size_t i = 0; i < data->bad.count; i++)
        json_array_append_new(bad, json_integer(data->bad.items[i]));
    json_t *plan = json_pack("{sI sI sf so so}", "lanes", (json_int_t)data->rules.lanes,
                             "shuffle_window", (json_int_t)data->rules.window, "scale", data->scale,
                             "bad_samples", bad, "shards", describe_shards(data));
    add_shapes(plan, data);
    if (json_object_size(data->source.notes.lasting))
        json_object_set(plan, "notes", data->source.notes.lasting);
    return plan;
}

char *plan_difference(const json_t *stored, const json_t *current, enum mending allowed)
{
    for (int64_t i = 0; stored_shard(stored, i) || stored_shard(current, i); i++) {
        const json_t *old = stored_shard(stored, i);
        const json_t *now = stored_shard(current, i);
        bool may_be_mended =
            allowed == MEND_ANY || (!json_object_get(old, "checksum") &&
                                    (allowed == MEND_UNREAD || json_object_get(old, "damaged")));
        bool same_count =
            json_equal(json_object_get(old, "samples"), json_object_get(now, "samples"));
        if (same_count && (may_be_mended || json_equal(json_object_get(old, "fingerprint"),
                                                       json_object_get(now, "fingerprint"))))
            continue;
        const char *name = json_member_text(now ? now : old, "name");
        return text_format("the shard %s %s", name ? name : "",
                           !now         ? "is gone"
                           : !old       ? "is new"
                           : same_count ? "differs"
                                        : "differs in its number of samples");
    }
    return NULL;
}

bool plan_is_resized(const json_t *stored, const json_t *current)
{
    char *difference = stored && current ? plan_difference(stored, current, MEND_ANY) : NULL;
    free(difference);
    return difference != NULL;
}

static bool may_have_changed(const shard *one, const json_t *known)
{
    int64_t checksum = member_integer(known, "checksum");
    if (checksum >= 0 && one->checksum != NO_CHECKSUM)
        return one->checksum != checksum;
    return known && (!member_is(known, "fingerprint", one->fingerprint) ||
                     (checksum >= 0 && !member_is(known, "version", one->version)));
}

static void tell_repairs(split *data, const json_t *stored)
{
    int64_t count = 0;
    const char *first = NULL;
    for (int64_t i = 0; i < data->rules.shard_count; i++)
        if (may_have_changed(&data->source.shards[i], stored_shard(stored, i)) && count++ == 0)
            first = data->source.shards[i].url;
    if (count && !data->repairs_told)
        message_warning("accept_repairs: taking the shards of [%s] that were written anew as they "
                        "are now: %" PRId64 " of %" PRId64 ", first %s",
                        data->config->section, count, data->rules.shard_count, first);
    data->repairs_told |= count > 0;
}

th_status plan_adopt(split *data, const json_t *stored, enum mending allowed, th_error *error)
{
    const json_t *bad = json_object_get(stored, "bad_samples");
    data->bad.count = 0;
    if (is_resized(data, stored)) /* nothing is where it was */
        return TH_OK;
    for (size_t i = 0; i < json_array_size(bad); i++)
        *list_add(&data->bad) = json_integer_value(json_array_get(bad, i));

    if (allowed == MEND_ANY)
        tell_repairs(data, stored);
    errand checking = {.data = data};
    th_status status = TH_OK;
    for (int64_t i = 0; i < data->rules.shard_count && status == TH_OK; i++) {
        shard *one = &data->source.shards[i];
        int64_t checksum = member_integer(stored_shard(stored, i), "checksum");
        if (checksum < 0 || (allowed == MEND_ANY && may_have_changed(one, stored_shard(stored, i))))
            continue;
        bool unread = one->checksum == NO_CHECKSUM || one->unverified;
        status = source_note_checksum(one, (uint32_t)checksum, error);
        one->unverified = unread && !member_is(stored_shard(stored, i), "version", one->version);
        if (one->unverified)
            errand_add(&checking, i);
    }
    if (status != TH_OK || checking.bytes > data->cache_limit)
        checking.shards.count = 0;
    th_status checked = errand_run(&checking, "comparing the rewritten shards", error);
    return status != TH_OK ? status : checked;
}
