/* trainhost store: uses a store as a run would. */
#include "base/json.h"
#include "base/message.h"
#include "commands.h"
#include "config/url.h"
#include "entries.h"

#include <internal/clock.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* As find_entries, but a folder only where the user asked for all that it holds. */
static th_status find_objects(storage *stores, const char *url, bool recursive, listing *entries,
                              th_error *error)
{
    TH_TRY(find_entries(stores, url, recursive, entries, error));
    if (is_one_object(entries))
        return TH_OK;
    if (!recursive)
        return th_fail(error, TH_INVALID, "%s: is a folder; add -r for all that it holds", url);
    for (size_t i = 0; i < entries->count; i++)
        if (!url_name_is_safe(entries->items[i].name))
            return th_fail(error, TH_FAILED, "%s: holds \"%s\", which would lead out of the folder",
                           url, entries->items[i].name);
    return TH_OK;
}

static th_status list_url(storage *stores, const char *url, bool recursive, th_error *error)
{
    listing entries = {0};
    th_status status = find_entries(stores, url, recursive, &entries, error);
    for (size_t i = 0; i < entries.count && status == TH_OK; i++) {
        const listed *one = &entries.items[i];
        char *name = *one->name ? text_copy(one->name) : url_name(url);
        if (one->object.flags & TH_OBJECT_FOLDER)
            message_result("%14s  %s", "-", name);
        else
            message_result("%14" PRIu64 "  %s", one->object.bytes, name);
        free(name);
    }
    listing_free(&entries);
    return status;
}

static int32_t everything(void *user, const char *name)
{
    (void)user, (void)name;
    return 1;
}

/* What a link to a folder leads to is listed with the rest, but must stay. */
static th_status remove_links(storage *stores, const char *folder, th_error *error)
{
    listing entries = {0};
    th_status status = storage_list(stores, folder, false, &entries, error);
    for (size_t i = 0; i < entries.count && status == TH_OK; i++) {
        const listed *one = &entries.items[i];
        if (!(one->object.flags & TH_OBJECT_FOLDER))
            continue;
        char *name = text_slice(one->name, strlen(one->name) - strlen("/"));
        char *url = url_join(folder, name);
        if (url_name_is_safe(name))
            status = one->object.flags & TH_OBJECT_LINK ? storage_remove(stores, url, error)
                                                        : remove_links(stores, url, error);
        free(url);
        free(name);
    }
    listing_free(&entries);
    return status;
}

/* With a final '/' the URL names what the link leads to. Only its parent's listing tells a link
 * from a folder, and a user may be denied that. */
static bool is_link_to_folder(storage *stores, const char *url)
{
    th_object object;
    th_error ignored;
    if (text_ends_with(url, "/") || storage_stat(stores, url, &object, &ignored) != TH_NOT_FOUND)
        return false;
    char *parent = url_parent(url), *name = url_name(url), *as_listed = text_format("%s/", name);
    listing entries = {0};
    bool is_link = false;
    if (storage_list(stores, parent, false, &entries, &ignored) == TH_OK)
        for (const listed *one = entries.items; one < entries.items + entries.count; one++)
            is_link |= text_equal(one->name, as_listed) && one->object.flags & TH_OBJECT_LINK;
    listing_free(&entries);
    free(as_listed);
    free(name);
    free(parent);
    return is_link;
}

static th_status remove_url(storage *stores, const char *url, bool recursive, th_error *error)
{
    if (is_link_to_folder(stores, url))
        return storage_remove(stores, url, error);
    listing entries = {0};
    th_status status = find_objects(stores, url, recursive, &entries, error);
    if (status == TH_OK && !is_one_object(&entries))
        status = remove_links(stores, url, error);
    for (size_t i = 0; i < entries.count && status == TH_OK; i++) {
        char *object = entry_url(url, &entries.items[i]);
        status = storage_remove(stores, object, error);
        free(object);
    }
    if (status == TH_OK && !is_one_object(&entries))
        status = storage_sweep(stores, url, everything, NULL, error);
    listing_free(&entries);
    return status;
}

typedef struct meter {
    double start;
    double shown; /* when it last was; 0 for never */
    bool terminal;
} meter;

static void show_progress(void *user, uint64_t done, uint64_t total)
{
    meter *copying = user;
    double now = clock_now();
    double interval = copying->terminal ? 0.2 : 2;
    bool last = done == total;
    if (last ? copying->shown == 0 : now - fmax(copying->shown, copying->start) < interval)
        return;
    copying->shown = now;
    double rate = (double)done / (now - copying->start);
    fprintf(stderr, "%s%3.0f%%  %s of %s, %s/s, %.0f s left%s", copying->terminal ? "\r\033[K" : "",
            100 * (double)done / (double)total, text_bytes(done).text, text_bytes(total).text,
            text_bytes((uint64_t)rate).text, (double)(total - done) / rate,
            copying->terminal && !last ? "" : "\n");
}

static bool names_folder(const char *url)
{
    struct stat about;
    return text_ends_with(url, "/") ||
           (!url_scheme_bytes(url) && stat(url, &about) == 0 && S_ISDIR(about.st_mode));
}

/* Where one object goes: into `to` if that is a folder, else under that very name. */
static char *object_destination(const char *from, const char *to, bool into_folder)
{
    if (!into_folder && !names_folder(to))
        return text_copy(to);
    char *name = url_name(from);
    char *url = url_join(to, name);
    free(name);
    return url;
}

typedef struct transfer {
    char *from;
    char *to;
} transfer;

typedef LIST(transfer) transfers;

static th_status plan_copy(storage *stores, const char *from, const char *to, bool several,
                           bool recursive, transfers *plan, th_error *error)
{
    listing entries = {0};
    th_status status = find_objects(stores, from, recursive, &entries, error);
    for (size_t i = 0; i < entries.count && status == TH_OK; i++)
        *list_add(plan) = (transfer){entry_url(from, &entries.items[i]),
                                     is_one_object(&entries) ? object_destination(from, to, several)
                                                             : entry_url(to, &entries.items[i])};
    listing_free(&entries);
    return status;
}

static th_status check_plan(const transfers *plan, th_error *error)
{
    json_t *sources = json_object(); /* by destination */
    th_status status = TH_OK;
    for (size_t i = 0; i < plan->count && status == TH_OK; i++) {
        const transfer *one = &plan->items[i];
        const char *other = json_string_value(json_object_get(sources, one->to));
        if (other && !text_equal(other, one->from))
            status = th_fail(error, TH_INVALID,
                             "%s and %s would both become %s; copy each to a folder of its own",
                             other, one->from, one->to);
        json_object_set_new_nocheck(sources, one->to, json_string_nocheck(one->from));
    }
    json_decref(sources);
    return status;
}

/* The last of the `count` URLs is the destination. */
static th_status copy_urls(storage *stores, char *const *urls, size_t count, bool recursive,
                           th_error *error)
{
    const char *to = urls[count - 1];
    transfers plan = {0};
    th_status status = url_check(to, error);
    for (size_t i = 0; i < count - 1 && status == TH_OK; i++)
        status = plan_copy(stores, urls[i], to, count > 2, recursive, &plan, error);
    if (status == TH_OK)
        status = check_plan(&plan, error);
    for (size_t i = 0; i < plan.count; i++) {
        const transfer *one = &plan.items[i];
        meter copying = {.start = clock_now(), .terminal = isatty(STDERR_FILENO)};
        if (status == TH_OK)
            status = storage_copy(stores, one->from, one->to, show_progress, &copying, error);
        free(one->from);
        free(one->to);
    }
    free(plan.items);
    return status;
}

static th_status copy_to_output(storage *stores, const char *from, th_error *error)
{
    listing entries = {0};
    th_status status = find_entries(stores, from, false, &entries, error);
    if (status == TH_OK)
        status = is_one_object(&entries)
                     ? store_to_output(stores, from, &entries.items[0].object, error)
                     : th_fail(error, TH_INVALID,
                               "%s: is a folder, and standard output takes one object", from);
    listing_free(&entries);
    return status;
}

static th_status copy(storage *stores, const text_list *urls, bool recursive, th_error *error)
{
    if (!text_list_has(urls, "-"))
        return copy_urls(stores, urls->items, urls->count, recursive, error);
    const char *from = urls->items[0], *to = urls->items[1];
    if (urls->count > 2 || text_equal(from, to))
        return th_fail(error, TH_INVALID, "- goes with one URL: store cp URL -, or store cp - URL");
    if (text_equal(to, "-"))
        return copy_to_output(stores, from, error);
    if (names_folder(to))
        return th_fail(error, TH_INVALID,
                       "%s: is a folder, and standard input has no name; add one", to);
    return store_from_input(stores, to, error);
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    TH_TRY(settings_report(&space->settings, error));
    const char *verb = given->words.count ? given->words.items[0] : "";
    bool copying = text_equal(verb, "cp");
    bool recursive = given->flags[FLAG_RECURSIVE] != NULL;
    bool known = copying || text_equal(verb, "ls") || text_equal(verb, "cat") ||
                 text_equal(verb, "rm") || text_equal(verb, "check");
    if (!known || given->words.count < (copying ? 3U : 2U))
        return th_fail(
            error, TH_INVALID,
            "usage: trainhost store ls|cat|rm|check URL..., or trainhost store cp FROM... TO");
    size_t count = given->words.count - 1;
    char *const *urls = given->words.items + 1;
    if (copying)
        return copy(space->stores, &(text_list){given->words.items + 1, count, count}, recursive,
                    error);
    for (size_t i = 0; i < count; i++) {
        if (text_equal(verb, "ls"))
            TH_TRY(list_url(space->stores, urls[i], recursive, error));
        else if (text_equal(verb, "cat"))
            TH_TRY(copy_to_output(space->stores, urls[i], error));
        else if (text_equal(verb, "rm"))
            TH_TRY(remove_url(space->stores, urls[i], recursive, error));
        else
            TH_TRY(store_check(space->stores, urls[i], error));
    }
    return TH_OK;
}

const command store_command = {
    .name = "store",
    .usage = "store ls|cat|cp|rm|check URL...",
    .summary = "use a store as a run would",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_RECURSIVE),
    .most_words = SIZE_MAX,
    .run = run,
};
