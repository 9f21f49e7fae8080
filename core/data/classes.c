#include "data/classes.h"

#include "base/message.h"

#include <inttypes.h>
#include <math.h>

#define MOST_CLASSES (1 << 22)
#define MOST_SHOWN 20
#define SHOWN_OF_MANY 5
#define MOST_SHARDS_COUNTED 10000 /* more would hold up the start */

void classes_count(class_tally *seen, int64_t label)
{
    seen->is_void |= label < 0 || label >= MOST_CLASSES;
    if (seen->is_void)
        return;
    while (seen->counts.count <= (size_t)label)
        *list_add(&seen->counts) = 0;
    seen->counts.items[label]++;
}

static int64_t count_of(const class_tally *seen, int64_t label)
{
    return (size_t)label < seen->counts.count ? seen->counts.items[label] : 0;
}

static void add_class(buffer *text, const char *before, const th_dataset_info *info,
                      const class_tally *seen, int64_t label)
{
    if (info->class_names && label < info->classes)
        buffer_print(text, "%s%s", before, text_excerpt(info->class_names[label]).text);
    else
        buffer_print(text, "%s%" PRId64, before, label);
    buffer_print(text, " (%s)", text_number(count_of(seen, label)).text);
}

char *classes_describe(const th_dataset_info *info, const class_tally *seen)
{
    int64_t classes = MAX(info->classes, (int64_t)seen->counts.count);
    if (seen->is_void || seen->counts.count == 0 || classes > MOST_CLASSES)
        return NULL;
    buffer text = {0};
    int64_t shown = classes <= MOST_SHOWN ? classes : SHOWN_OF_MANY;
    for (int64_t label = 0; label < shown; label++)
        add_class(&text, label ? ", " : "", info, seen, label);
    if (shown == classes)
        return buffer_take(&text);
    int64_t smallest = 0, largest = 0;
    for (int64_t label = 0; label < classes; label++) {
        smallest = count_of(seen, label) < count_of(seen, smallest) ? label : smallest;
        largest = count_of(seen, label) > count_of(seen, largest) ? label : largest;
    }
    buffer_print(&text, " and %s more", text_number(classes - shown).text);
    if (smallest != largest) {
        add_class(&text, "; the smallest is ", info, seen, smallest);
        add_class(&text, ", the largest ", info, seen, largest);
    }
    return buffer_take(&text);
}

void classes_check_numbering(const source *data)
{
    const th_dataset_info *info = &data->info;
    int64_t misplaced = -1; /* the first that comes before a lower number */
    double lowest = INFINITY;
    for (int64_t label = info->class_names && !info->is_text ? info->classes : 0; label-- > 0;) {
        const char *name = info->class_names[label];
        if (label > 0 && strcmp(info->class_names[label - 1], name) > 0)
            return; /* someone has chosen this order */
        if (!*name || name[strspn(name, "0123456789")])
            continue;
        double number = strtod(name, NULL);
        misplaced = number > lowest ? label : misplaced;
        lowest = fmin(lowest, number);
    }
    if (misplaced >= 0)
        message_warning(
            "%s: the classes are named by numbers, but are not in numeric order: \"%s\" "
            "is class %" PRId64 ", since folders are sorted as text, as in torchvision. "
            "That matters only for weights or labels from elsewhere; names of one "
            "length, as 02 and 10, sort by number",
            options_text(data->config->dataset.options, "source"),
            text_excerpt(info->class_names[misplaced]).text, misplaced);
}

static void count_cache(const split *data, class_tally *seen)
{
    seen->is_void = data->rules.shard_count > MOST_SHARDS_COUNTED;
    for (int64_t index = 0; index < data->rules.shard_count && !seen->is_void; index++) {
        const packed_shard *records = cache_peek(data->cache, index);
        seen->is_void = !records && data->source.shards[index].samples > 0;
        for (int64_t i = 0; records && i < packed_shard_count(records); i++) {
            const th_array target = packed_shard_record(records, i).target;
            bool is_class = target.shape.type == TH_INT64 && target.shape.rank == 0;
            classes_count(seen, is_class ? *(const int64_t *)target.data : -1);
        }
    }
}

void classes_announce(const split *data)
{
    if (!classes_can_count(data))
        return;
    const th_dataset_info *info = &data->source.info;
    class_tally seen = {0};
    for (int64_t label = 0; info->class_counts && label < info->classes; label++)
        *list_add(&seen.counts) = info->class_counts[label];
    if (!info->class_counts)
        count_cache(data, &seen);
    char *text = classes_describe(info, &seen);
    if (text)
        message_info("the classes of [%s], with their samples: %s", data->config->section, text);
    free(text);
    free(seen.counts.items);
    classes_check_numbering(&data->source);
}
