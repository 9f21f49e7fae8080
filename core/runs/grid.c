#include "runs/grid.h"

#include "base/checksum.h"
#include "base/secret.h"
#include "config/syntax.h"

#include <ctype.h>

#define MOST_COMBINATIONS 10000
#define MOST_NAME_BYTES 200

void grid_free(grid *all)
{
    for (size_t i = 0; i < all->axes.count; i++) {
        free(all->axes.items[i].key);
        text_list_free(&all->axes.items[i].values);
    }
    free(all->axes.items);
}

static th_status parse_axis(const char *word, grid_axis *axis, th_error *error)
{
    const size_t head = strcspn(word, "=");
    char *written = text_slice(word, head);
    axis->key = text_copy(text_lower(text_trim(written)));
    free(written);
    if (!word[head] || !strchr(axis->key, '.'))
        return th_fail(error, TH_INVALID,
                       "write section.key=A,B with no spaces, such as optimizer.lr=0.1,0.01, not "
                       "\"%s%s\"",
                       text_excerpt(axis->key).text, word[head] ? "=..." : "");
    if (text_equal(axis->key, "run.name") || text_equal(axis->key, "run.output") ||
        text_after(axis->key, "store."))
        return th_fail(error, TH_INVALID,
                       "%s: a sweep keeps its runs in one place, so give this once, with --set",
                       axis->key);
    if (syntax_split(word + head + 1, &axis->values, error) != TH_OK)
        return th_fail(error, TH_INVALID, "%s: %s", axis->key, error->message);
    return axis->values.count ? TH_OK : th_fail(error, TH_INVALID, "%s: has no values", axis->key);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const grid_axis *)a)->key, ((const grid_axis *)b)->key);
}

th_status grid_parse(const text_list *words, grid *all, th_error *error)
{
    if (!words->count)
        return th_fail(error, TH_INVALID,
                       "name what to vary: trainhost sweep -c run.ini optimizer.lr=0.1,0.01");
    for (size_t i = 0; i < words->count; i++)
        TH_TRY(parse_axis(words->items[i], list_add(&all->axes), error));
    grid_axis *axes = all->axes.items;
    qsort(axes, all->axes.count, sizeof *axes, compare_keys);
    all->count = 1;
    for (size_t i = all->axes.count; i-- > 0;) {
        if (i && text_equal(axes[i].key, axes[i - 1].key))
            return th_fail(error, TH_INVALID, "%s: is given twice; list its values once, as A,B",
                           axes[i].key);
        axes[i].stride = all->count;
        all->count *= axes[i].values.count;
        if (all->count > MOST_COMBINATIONS)
            return th_fail(error, TH_INVALID, "a sweep may have %s combinations; split this one",
                           text_number(MOST_COMBINATIONS).text);
    }
    return TH_OK;
}

static const char *value_at(const grid_axis *axis, size_t index)
{
    return axis->values.items[index / axis->stride % axis->values.count];
}

void grid_assign(const grid *all, size_t index, text_list *into)
{
    for (const grid_axis *axis = all->axes.items; axis < all->axes.items + all->axes.count; axis++)
        *list_add(into) = text_format("%s=%s", axis->key, value_at(axis, index));
}

/* Only letters that every store and shell take as they are. Where that loses something, a checksum
 * keeps two names apart. */
char *grid_name(const grid *all, size_t index)
{
    buffer name = {0};
    for (const grid_axis *axis = all->axes.items; axis < all->axes.items + all->axes.count;
         axis++) {
        char *shown = secret_redact_value(value_at(axis, index));
        buffer_print(&name, "%s%s=%s", name.bytes ? "," : "", axis->key, shown);
        free(shown);
    }
    const uint32_t checksum = checksum_crc32c(0, name.data, name.bytes);
    bool is_exact = name.bytes <= MOST_NAME_BYTES;
    for (char *at = name.data; at < name.data + name.bytes; at++)
        if (!isalnum((unsigned char)*at) && !strchr("._-=,", *at)) {
            *at = '_';
            is_exact = false;
        }
    if (is_exact)
        return name.data;
    char *marked = text_format("%.*s-%08x", MOST_NAME_BYTES, name.data, checksum);
    free(name.data);
    return marked;
}
