#include "split_folders.h"

#include <strings.h>

#include "dataset/location.h"
#include "dataset/splits.h"

#define SEPARATORS " _-.()0123456789"

static const char *const fillers[] = {"",       "set", "data", "dataset", "split",
                                      "images", "img", "imgs", NULL};

typedef struct folder {
    const char *name; /* ends at a '/' */
    unsigned purpose; /* enum split_bit, or 0 */
    bool is_plain;    /* "Train_set" says nothing else; "bullet train" does */
    bool has_folders;
} folder;

static bool is_filler(const char *word, size_t bytes)
{
    for (const char *const *each = fillers; *each; each++)
        if (strlen(*each) == bytes && strncasecmp(word, *each, bytes) == 0)
            return true;
    return false;
}

static unsigned purpose_of(const char *word, size_t bytes)
{
    for (const split_word *each = split_words; each->text; each++)
        if (strncasecmp(word, each->text, strlen(each->text)) == 0 &&
            is_filler(word + strlen(each->text), bytes - strlen(each->text)))
            return each->split;
    return 0;
}

/* Describes the folder of file `*index`, and moves past its files. */
static folder read_folder(const catalog *images, int64_t *index)
{
    folder found = {catalog_file(images, *index)->path, .is_plain = true};
    const char *at = found.name;
    for (size_t bytes; *(at += strspn(at, SEPARATORS)) != '/'; at += bytes) {
        bytes = strcspn(at, SEPARATORS "/");
        unsigned purpose = purpose_of(at, bytes);
        found.purpose = found.purpose ? found.purpose : purpose;
        found.is_plain &= purpose || is_filler(at, bytes);
    }
    found.is_plain &= found.purpose != 0;
    size_t bytes = at + 1 - found.name;
    for (; *index < images->paths.count &&
           strncmp(catalog_file(images, *index)->path, found.name, bytes) == 0;
         ++*index)
        found.has_folders |= strchr(catalog_file(images, *index)->path + bytes, '/') != NULL;
    return found;
}

static th_status suggest(const char *source, const folder *one, const char *section,
                         th_error *error)
{
    char *name, *url = NULL;
    TH_TRY(string_format(&name, error, "%.*s", (int)strcspn(one->name, "/"), one->name));
    th_status status = location_join(source, name, &url, error);
    if (status == TH_OK)
        th_error_set(error, "%s `source = %s` in [%s]", error->message, url, section);
    free(name);
    free(url);
    return status;
}

/* Either may lack a name. */
static th_status refuse(const char *source, const folder *train, const folder *eval,
                        th_error *error)
{
    const char *first = train->name ? train->name : eval->name;
    if (train->name && eval->name)
        th_error_set(error, "%s: \"%.*s\" and \"%.*s\" look like splits, not classes; set", source,
                     (int)strcspn(first, "/"), first, (int)strcspn(eval->name, "/"), eval->name);
    else
        th_error_set(error, "%s: \"%.*s\" looks like a split, not a class; set", source,
                     (int)strcspn(first, "/"), first);
    if (train->name)
        TH_TRY(suggest(source, train, "train", error));
    if (train->name && eval->name)
        th_error_set(error, "%s and", error->message);
    if (eval->name)
        TH_TRY(suggest(source, eval, "eval", error));
    return th_fail(error, TH_INVALID, "%s, or give a real class another name", error->message);
}

th_status split_folders_refuse(const catalog *images, const char *source, th_error *error)
{
    folder likeliest[SPLIT_TEST + 1] = {{0}};
    int64_t all = 0, named = 0, plain = 0;
    bool any_has_folders = false;
    for (int64_t index = 0; index < images->paths.count; all++) {
        const folder each = read_folder(images, &index);
        named += each.purpose != 0;
        plain += each.is_plain;
        any_has_folders |= each.has_folders;
        if (!likeliest[each.purpose].name || each.is_plain > likeliest[each.purpose].is_plain)
            likeliest[each.purpose] = each;
    }
    const folder *train = &likeliest[SPLIT_TRAIN];
    const folder *eval =
        &likeliest[likeliest[SPLIT_VALIDATION].name ? SPLIT_VALIDATION : SPLIT_TEST];
    bool is_pair = train->has_folders && eval->name &&
                   (2 * named > all || (train->is_plain && eval->is_plain));
    bool are_splits = all == 1 ? any_has_folders : plain == all || is_pair;
    return are_splits && (train->name || eval->name) ? refuse(source, train, eval, error) : TH_OK;
}
