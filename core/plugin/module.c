#include "plugin/module.h"

#include "base/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#define ENTRY_POINT "trainhost_plugins"

typedef struct slot {
    const char *name;
    size_t offset;
} slot;

/* clang-format off */
#define SLOT(table, member) {#member, offsetof(table, member)}

/* Each kind's table, and the slots that must be filled. */
static const struct kind {
    const char *name;
    size_t bytes;
    slot required[10];
} kinds[KIND_COUNT + 1] = {
    [TH_KIND_MODEL] = {"model", sizeof(th_model), {SLOT(th_model, describe)}},
    [TH_KIND_TASK] = {"task", sizeof(th_task), {SLOT(th_task, describe)}},
    [TH_KIND_OPTIMIZER] = {"optimizer", sizeof(th_optimizer),
        {SLOT(th_optimizer, describe), SLOT(th_optimizer, compute_scalars)}},
    [TH_KIND_SCHEDULE] = {"schedule", sizeof(th_schedule), {SLOT(th_schedule, rate)}},
    [TH_KIND_DATASET] = {"dataset", sizeof(th_dataset),
        {SLOT(th_dataset, create), SLOT(th_dataset, destroy), SLOT(th_dataset, describe_shard),
         SLOT(th_dataset, read_shard)}},
    [TH_KIND_TRANSFORM] = {"transform", sizeof(th_transform),
        {SLOT(th_transform, create), SLOT(th_transform, destroy), SLOT(th_transform, apply)}},
    [TH_KIND_STORE] = {"store", sizeof(th_store),
        {SLOT(th_store, create), SLOT(th_store, destroy), SLOT(th_store, stat),
         SLOT(th_store, read)}},
    [TH_KIND_LOGGER] = {"logger", sizeof(th_logger),
        {SLOT(th_logger, create), SLOT(th_logger, destroy)}},
    [TH_KIND_BACKEND] = {"backend", sizeof(th_backend),
        {SLOT(th_backend, create), SLOT(th_backend, destroy), SLOT(th_backend, variant),
         SLOT(th_backend, compile), SLOT(th_backend, memory_needed), SLOT(th_backend, reserve),
         SLOT(th_backend, read), SLOT(th_backend, write), SLOT(th_backend, run)}},
    [TH_KIND_COLLECTIVE] = {"collective", sizeof(th_collective),
        {SLOT(th_collective, create), SLOT(th_collective, destroy), SLOT(th_collective, sum_begin),
         SLOT(th_collective, wait)}},
};
/* clang-format on */

const char *module_kind_name(uint32_t kind)
{
    return kinds[kind].name;
}

void module_copy_struct(void *ours, size_t our_bytes, const void *theirs)
{
    uint32_t their_bytes;
    memcpy(&their_bytes, theirs, sizeof their_bytes);
    memset(ours, 0, our_bytes);
    memcpy(ours, theirs, MIN(our_bytes, their_bytes));
}

/* dlopen maps a file without looking at its length, so a cut one would end in SIGBUS. */
static th_status check_whole(int file, th_error *error)
{
    struct stat about;
    ElfW(Ehdr) header;
    if (fstat(file, &about) != 0 || !S_ISREG(about.st_mode) ||
        pread(file, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return th_fail(error, TH_INVALID, "is not a shared library");
    if (header.e_phentsize != sizeof(ElfW(Phdr)))
        return th_fail(error, TH_INVALID, "was built for another kind of machine");
    uint64_t bytes = (uint64_t)about.st_size;
    for (size_t i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        off_t at = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(file, &segment, sizeof segment, at) != sizeof segment ||
            segment.p_offset > bytes || segment.p_filesz > bytes - segment.p_offset)
            return th_fail(error, TH_INVALID, "is truncated; build or install it again");
    }
    return TH_OK;
}

static th_status open_module(const char *path, const th_plugin *const **offered, th_error *error)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return th_fail(error, TH_INVALID, "cannot be opened: %s", strerror(errno));
    th_status status = check_whole(file, error);
    close(file);
    TH_TRY(status);

    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!module)
        return th_fail(error, TH_INVALID, "cannot be loaded: %s", dlerror());
    const th_plugin *const *(*entry)(void);
    *(void **)&entry = dlsym(module, ENTRY_POINT);
    if (!entry)
        return th_fail(error, TH_INVALID,
                       "is not a trainhost plugin: it does not export " ENTRY_POINT);
    *offered = entry();
    return TH_OK;
}

static th_status find_declaration(const th_plugin *const *offered, uint32_t kind, const char *name,
                                  th_plugin *found, th_error *error)
{
    for (; offered && *offered; offered++) {
        module_copy_struct(found, sizeof *found, *offered);
        if (found->kind != kind || !found->name || !text_equal(found->name, name))
            continue;
        if (found->oldest_host > TH_SDK_VERSION)
            return th_fail(error, TH_INVALID,
                           "needs a newer host: SDK version %u, and this trainhost has %d; upgrade "
                           "trainhost, or build the plugin against this one's SDK",
                           found->oldest_host, TH_SDK_VERSION);
        return TH_OK;
    }
    return th_fail(error, TH_INVALID,
                   "holds no %s named \"%s\"; a module's file is named <kind>_<name>.so after the "
                   "plugin in it",
                   kinds[kind].name, name);
}

static th_status copy_table(const th_plugin *declared, plugin *into, th_error *error)
{
    const struct kind *kind = &kinds[declared->kind];
    char *table = (char *)&into->model; /* where every member of the union starts */
    if (declared->table)
        module_copy_struct(table, kind->bytes, declared->table);
    for (const slot *required = kind->required; required->name; required++) {
        void (*function)(void);
        memcpy(&function, table + required->offset, sizeof function);
        if (!function)
            return th_fail(error, TH_INVALID,
                           "its %s table lacks `%s`; set that slot, and the table's `size`",
                           kind->name, required->name);
    }
    return TH_OK;
}

static th_status copy_options(const th_plugin *declared, pool *owner, plugin *into, th_error *error)
{
    size_t count = 0;
    while (declared->options && declared->options[count])
        count++;
    const th_option **options = pool_keep(owner, memory_new((count + 1) * sizeof *options));
    for (size_t i = 0; i < count; i++) {
        th_option *option = pool_keep(owner, memory_new(sizeof *option));
        module_copy_struct(option, sizeof *option, declared->options[i]);
        if (!option->name || option->type < TH_OPTION_BOOL ||
            option->type > TH_OPTION_EVALUATIONS ||
            (option->type == TH_OPTION_CHOICE && !option->choices))
            return th_fail(error, TH_INVALID,
                           "its option %zu lacks a size, a name, a known type or its choices",
                           i + 1);
        if (!option->help)
            option->help = "";
        options[i] = option;
    }
    into->options = options;
    return TH_OK;
}

static th_status load(plugin *into, pool *owner, th_error *error)
{
    const th_plugin *const *offered;
    th_plugin declared;
    TH_TRY(open_module(into->path, &offered, error));
    TH_TRY(find_declaration(offered, into->kind, into->name, &declared, error));
    TH_TRY(copy_table(&declared, into, error));
    into->summary = declared.summary ? declared.summary : "";
    into->extension = declared.extension;
    return copy_options(&declared, owner, into, error);
}

th_status module_load(const char *path, uint32_t kind, const char *name, pool *owner,
                      const plugin **loaded, th_error *error)
{
    plugin *fresh = pool_keep(owner, memory_new(sizeof *fresh));
    fresh->kind = kind;
    fresh->name = pool_keep(owner, text_copy(name));
    fresh->path = pool_keep(owner, text_copy(path));
    th_status status = load(fresh, owner, error);
    if (status != TH_OK)
        return th_fail(error, status, "%s: %s", path, error->message);
    *loaded = fresh;
    return TH_OK;
}
