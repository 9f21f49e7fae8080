#include "caption.h"

#include <inttypes.h>
#include <utf8proc.h>

#define MOST_ITEMS 12
#define LEAST_SHARE 0.05F /* of a class that is worth naming */

/* The number stands before the name, which the font may be unable to show. */
static void add_class(buffer *text, const th_dataset_info *info, int64_t label)
{
    buffer_print(text, "%s%" PRId64, text->bytes ? ", " : "", label);
    if (!info->class_names || label < 0 || label >= info->classes)
        return;
    uint8_t *plain = NULL;
    utf8proc_map((const uint8_t *)info->class_names[label], 0, &plain,
                 UTF8PROC_NULLTERM | UTF8PROC_COMPAT | UTF8PROC_DECOMPOSE | UTF8PROC_STRIPMARK);
    buffer_add(text, " ", plain ? 1 : 0);
    for (const uint8_t *at = plain; at && *at; at++)
        if ((*at & 0xC0) != 0x80)
            buffer_add(text, *at < 0x80 ? (const char *)at : "?", 1);
    free(plain);
}

static void add_shares(buffer *text, const split *data, const float *shares)
{
    for (int64_t label = 0, shown = 0; label < data->target.dims[0] && shown < MOST_ITEMS;
         label++) {
        if (shares[label] < LEAST_SHARE)
            continue;
        shown++;
        add_class(text, &data->source.info, label);
        if (data->config->target_kind == TH_TARGET_CLASSES)
            buffer_print(text, " %.0f%%", 100.0 * shares[label]);
    }
}

char *caption_write(const split *data, const void *target)
{
    uint32_t kind = data->config->target_kind;
    bool are_reals = data->target.type == TH_FLOAT32;
    int64_t count = MIN(th_shape_count(&data->target), MOST_ITEMS);
    buffer text = {0};
    if (are_reals && (kind == TH_TARGET_CLASSES || kind == TH_TARGET_LABELS))
        add_shares(&text, data, target);
    else if (are_reals)
        for (int64_t i = 0; i < count; i++)
            buffer_print(&text, "%s%.4g", i ? ", " : "", (double)((const float *)target)[i]);
    else
        for (int64_t i = 0; i < count; i++)
            add_class(&text, &data->source.info, ((const int64_t *)target)[i]);
    buffer_print(&text, "%s", text.bytes ? "" : "-");
    return buffer_take(&text);
}
