#include "strays.h"

#include <internal/image_names.h>

#define LITTER "/thumbs.db;/ehthumbs.db;/desktop.ini;/picasa.ini;/icon\r;:zone.identifier"

enum {
    ALWAYS_NAMED = 5,
    MOST_NAMED = 10,
};

static const char *extension_of(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/') ? dot : "";
}

static th_status add_file(stray_files *files, const char *path, th_error *error)
{
    bool is_worth_naming = files->named.count < MOST_NAMED;
    if (files->count++ >= ALWAYS_NAMED)
        for (int64_t at = 0; at < files->named.count && is_worth_naming; at++)
            is_worth_naming = strcmp(extension_of(path), extension_of(files->named.items[at])) != 0;
    return is_worth_naming ? strings_add(&files->named, error, "%s", path) : TH_OK;
}

th_status strays_add(strays *found, const char *path, th_error *error)
{
    if (*path == '.' || strstr(path, "/.") || string_ends_with(path, LITTER))
        return TH_OK;
    if (strchr(path, '/'))
        return add_file(&found->others, path, error);
    return is_image_name(path) ? add_file(&found->outside, path, error) : TH_OK;
}

/* `what` is for one file and for several. */
static void tell(const stray_files *files, const th_dataset_context *context,
                 const char *const what[2], const char *remedy)
{
    if (files->count == 0)
        return;
    th_error text;
    th_error_set(&text, "%s: leaving out %s %s:", context->source, grouped(files->count).text,
                 what[files->count > 1]);
    for (int64_t at = 0; at < files->named.count; at++)
        th_error_set(&text, "%s%s \"%.120s\"", text.message, at ? "," : "", files->named.items[at]);
    th_error_set(&text, "%s%s; %s", text.message,
                 files->count > files->named.count ? " and more" : "", remedy);
    context->host->say(TH_LEVEL_WARNING, text.message);
}

void strays_tell(const strays *found, const th_dataset_context *context)
{
    tell(
        &found->others, context,
        (const char *[]){"file without an image's extension", "files without an image's extension"},
        "rename or convert any that is a sample");
    tell(&found->outside, context,
         (const char *[]){"image beside the class folders", "images beside the class folders"},
         "a sample belongs in the folder of its class");
}

void strays_free(strays *found)
{
    strings_free(&found->others.named);
    strings_free(&found->outside.named);
}
