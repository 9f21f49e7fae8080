#include "plugin/registry.h"

#include "plugin/defaults.h"

#include <dirent.h>
#include <limits.h>
#include <pthread.h>
#include <unistd.h>

typedef struct restriction {
    uint32_t kind;
    text_list names;
    char *origin;
} restriction;

struct registry {
    pthread_mutex_t lock;
    text_list folders; /* the last is our own */
    LIST(restriction) restrictions;
    struct {
        uint32_t kind;
        const char *name, *path;
    } pinned;
    LIST(const plugin *) loaded;
    pool memory;
};

static char *own_folder(void)
{
    char path[PATH_MAX] = "";
    if (readlink("/proc/self/exe", path, sizeof path - 1) < 0)
        return text_copy(TRAINHOST_INSTALL_PREFIX "/" TRAINHOST_PLUGIN_DIR);
    for (int level = 0; level < 2 && strchr(path, '/'); level++)
        *strrchr(path, '/') = 0;
    return text_format("%s/" TRAINHOST_PLUGIN_DIR, path);
}

registry *registry_new(void)
{
    registry *plugins = memory_new(sizeof *plugins);
    pthread_mutex_init(&plugins->lock, NULL);
    *list_add(&plugins->folders) = own_folder();
    return plugins;
}

void registry_free(registry *plugins)
{
    if (!plugins)
        return;
    for (size_t i = 0; i < plugins->restrictions.count; i++) {
        text_list_free(&plugins->restrictions.items[i].names);
        free(plugins->restrictions.items[i].origin);
    }
    free(plugins->restrictions.items);
    free(plugins->loaded.items);
    text_list_free(&plugins->folders);
    pool_free(&plugins->memory);
    free(plugins);
}

void registry_add_path(registry *plugins, const char *path)
{
    while (*(path += strspn(path, ":"))) {
        size_t bytes = strcspn(path, ":");
        char **last = list_add(&plugins->folders);
        last[0] = last[-1];
        last[-1] = text_slice(path, bytes);
        path += bytes;
    }
}

void registry_pin(registry *plugins, uint32_t kind, const char *name, const char *path)
{
    plugins->pinned.kind = kind;
    plugins->pinned.name = pool_keep(&plugins->memory, text_copy(name));
    plugins->pinned.path = /* without a '/', dlopen would search */
        pool_keep(&plugins->memory, text_format("%s%s", strchr(path, '/') ? "" : "./", path));
}

static const char *first_name(uint32_t kind, const char *name)
{
    return kind == TH_KIND_STORE ? default_store_name(name) : name;
}

void registry_restrict(registry *plugins, uint32_t kind, const text_list *names, const char *origin)
{
    restriction *rule = list_add(&plugins->restrictions);
    rule->kind = kind;
    rule->origin = text_copy(origin);
    for (size_t i = 0; i < names->count; i++)
        *list_add(&rule->names) = text_copy(first_name(kind, names->items[i]));
}

const char *registry_refusal(const registry *plugins, uint32_t kind, const char *name)
{
    if (kind == TH_KIND_STORE && text_equal(name, LOCAL_STORE))
        return NULL;
    for (size_t i = 0; i < plugins->restrictions.count; i++) {
        const restriction *rule = &plugins->restrictions.items[i];
        if (rule->kind == kind && !text_list_has(&rule->names, first_name(kind, name)))
            return rule->origin;
    }
    return NULL;
}

static bool is_plugin_name(const char *name)
{
    return *name && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")];
}

text_list registry_names(const registry *plugins, uint32_t kind)
{
    text_list names = {0};
    char *prefix = text_format("%s_", module_kind_name(kind));
    for (size_t i = 0; i < plugins->folders.count; i++) {
        DIR *folder = opendir(plugins->folders.items[i]);
        for (const struct dirent *entry; folder && (entry = readdir(folder));) {
            const char *rest = text_after(entry->d_name, prefix);
            if (!rest || !text_ends_with(rest, ".so"))
                continue;
            char *name = text_slice(rest, strlen(rest) - strlen(".so"));
            if (is_plugin_name(name) && !text_list_has(&names, name))
                *list_add(&names) = name;
            else
                free(name);
        }
        if (folder)
            closedir(folder);
    }
    free(prefix);
    text_list_sort(&names);
    return names;
}

static th_status explain_absence(const registry *plugins, uint32_t kind, const char *name,
                                 th_error *error)
{
    const char *packages = default_packages(kind, name);
    if (packages && kind != TH_KIND_DATASET && kind != TH_KIND_TRANSFORM) /* those have no .deb */
        return th_fail(error, TH_INVALID,
                       "the %s \"%s\" is not installed; install the package trainhost-%s-%s, or "
                       "install %s and build trainhost again",
                       module_kind_name(kind), name, module_kind_name(kind), first_name(kind, name),
                       packages);
    if (packages)
        return th_fail(error, TH_INVALID,
                       "the %s \"%s\" is not installed; install %s, and build trainhost again",
                       module_kind_name(kind), name, packages);
    text_list names = registry_names(plugins, kind);
    speller spelling = {.wrong = name};
    buffer all = {0};
    for (size_t i = 0; i < names.count; i++) {
        speller_consider(&spelling, names.items[i]);
        buffer_join(&all, ", ", names.items[i]);
    }
    if (default_meaning(kind, name))
        spelling.nearest = default_meaning(kind, name);
    th_error_set(error, "there is no %s \"%s\"%s", module_kind_name(kind), text_excerpt(name).text,
                 speller_hint(&spelling).text);
    if (!spelling.nearest)
        th_error_set(
            error, "%s; %s holds %s, and TRAINHOST_PLUGIN_PATH adds folders", error->message,
            all.data ? "this installation" : plugins->folders.items[plugins->folders.count - 1],
            all.data ? all.data : "none");
    free(all.data);
    text_list_free(&names);
    return TH_INVALID;
}

static const char *find_module(registry *plugins, uint32_t kind, const char *name)
{
    if (kind == plugins->pinned.kind && text_equal(name, plugins->pinned.name))
        return plugins->pinned.path;
    for (size_t i = 0; is_plugin_name(name) && i < plugins->folders.count; i++) {
        char *path =
            pool_keep(&plugins->memory, text_format("%s/%s_%s.so", plugins->folders.items[i],
                                                    module_kind_name(kind), name));
        if (access(path, F_OK) == 0)
            return path;
    }
    return NULL;
}

static th_status load(registry *plugins, uint32_t kind, const char *name, const plugin **loaded,
                      th_error *error)
{
    const char *refusal = registry_refusal(plugins, kind, name);
    if (refusal)
        return th_fail(error, TH_INVALID,
                       "the site has not enabled the %s \"%s\" (%s); `trainhost site` shows what "
                       "it has",
                       module_kind_name(kind), name, refusal);
    for (size_t i = 0; i < plugins->loaded.count; i++) {
        *loaded = plugins->loaded.items[i];
        if ((*loaded)->kind == kind && text_equal((*loaded)->name, name))
            return TH_OK;
    }
    *loaded = NULL;
    const char *path = find_module(plugins, kind, name);
    if (!path)
        return explain_absence(plugins, kind, name, error);
    TH_TRY(module_load(path, kind, name, &plugins->memory, loaded, error));
    *list_add(&plugins->loaded) = *loaded;
    return TH_OK;
}

th_status registry_load(registry *plugins, uint32_t kind, const char *name, const plugin **loaded,
                        th_error *error)
{
    char *lower = text_lower(text_copy(name));
    *loaded = NULL;
    pthread_mutex_lock(&plugins->lock);
    th_status status = load(plugins, kind, lower, loaded, error);
    pthread_mutex_unlock(&plugins->lock);
    free(lower);
    return status;
}
