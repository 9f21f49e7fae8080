/* faulty://PATH is the local file PATH, behind a store that fails the call that it is told to. It
 * cannot append, as a bucket cannot. */
#include <trainhost/plugin.h>

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SLOW_MICROSECONDS 300000

enum fault {
    FAULT_RETRY,
    FAULT_LOST_REPLY,
    FAULT_FAIL,
    FAULT_KILL,
    FAULT_OUTAGE,
    FAULT_PAUSE,
    FAULT_HANG,
    FAULT_SLOW
};

static const th_option *const options[] = {
    TH_OPTION("module", TH_OPTION_TEXT, "the file store", .flags = TH_OPTION_REQUIRED),
    TH_OPTION("fault", TH_OPTION_CHOICE,
              "what happens; `pause` is SIGSTOP, and `slow` delays that call and all later ones",
              .fallback = "retry", .choices = "retry|lost_reply|fail|kill|outage|pause|hang|slow"),
    TH_OPTION("at", TH_OPTION_INTEGER, "to which call, from 1", .fallback = "0"),
    TH_OPTION("only", TH_OPTION_TEXT, "count only calls whose \"OPERATION PATH\" holds this"),
    TH_OPTION("token", TH_OPTION_TEXT, "unused, but secret", .flags = TH_OPTION_SECRET),
    NULL,
};

typedef struct faulty {
    const th_store *inner;
    void *state;
    const th_options *options;
    _Atomic int64_t calls;
} faulty;

typedef struct faulty_upload {
    faulty *store;
    void *inner;
} faulty_upload;

/* `*after` becomes the result of a call that succeeds. */
static th_status enter(faulty *store, const char *operation, const th_request *request,
                       th_status *after, th_error *error)
{
    char call[4096];
    snprintf(call, sizeof call, "%s %s", operation, request->path);
    const char *only = th_option_text(store->options, "only");
    int64_t at = th_option_integer(store->options, "at");
    int64_t fault = th_option_integer(store->options, "fault");
    int64_t number = !only || strstr(call, only) ? ++store->calls : 0;
    *after = TH_OK;
    if (fault == FAULT_SLOW && at && number >= at)
        usleep(SLOW_MICROSECONDS);
    if (fault == FAULT_SLOW || at == 0 ||
        (fault == FAULT_OUTAGE ? store->calls < at : number != at))
        return TH_OK;
    fprintf(stderr, "injected at %s\n", call);
    if (fault == FAULT_HANG)
        for (;;)
            pause();
    if (fault == FAULT_KILL || fault == FAULT_PAUSE) {
        raise(fault == FAULT_KILL ? SIGKILL : SIGSTOP);
        return TH_OK;
    }
    th_error_set(error, "injected fault");
    *after = TH_RETRY;
    return fault == FAULT_LOST_REPLY ? TH_OK : fault == FAULT_FAIL ? TH_FAILED : TH_RETRY;
}

#define PASS_ON(store, slot, state, ...)                                                           \
    th_status after;                                                                               \
    TH_TRY(enter(store, #slot, request, &after, error));                                           \
    TH_TRY((store)->inner->slot(state, request, __VA_ARGS__));                                     \
    return after

static th_status create(const th_store_context *context, void **created, th_error *error)
{
    void *module = dlopen(th_option_text(context->options, "module"), RTLD_NOW | RTLD_LOCAL);
    const th_plugin *const *(*entry)(void) = NULL;
    if (module)
        *(void **)&entry = dlsym(module, "trainhost_plugins");
    faulty *store = entry ? calloc(1, sizeof *store) : NULL;
    if (!store)
        return th_fail(error, TH_FAILED, "cannot load the file store");
    store->inner = entry()[0]->table;
    store->options = context->options;
    *created = store;
    return store->inner->create(context, &store->state, error);
}

static void destroy(void *state)
{
    faulty *store = state;
    store->inner->destroy(store->state);
    free(store);
}

static th_status stat_object(void *state, const th_request *request, th_object *object,
                             th_error *error)
{
    faulty *store = state;
    PASS_ON(store, stat, store->state, object, error);
}

static th_status read_range(void *state, const th_request *request, const char *version,
                            uint64_t offset, uint64_t bytes, void *buffer, th_error *error)
{
    faulty *store = state;
    PASS_ON(store, read, store->state, version, offset, bytes, buffer, error);
}

static th_status list(void *state, const th_request *request, uint32_t recursive, th_visit visit,
                      void *user, th_error *error)
{
    faulty *store = state;
    PASS_ON(store, list, store->state, recursive, visit, user, error);
}

static th_status put(void *state, const th_request *request, const th_write *write,
                     const void *data, th_error *error)
{
    faulty *store = state;
    PASS_ON(store, put, store->state, write, data, error);
}

static th_status remove_object(void *state, const th_request *request, th_error *error)
{
    faulty *store = state;
    PASS_ON(store, remove, store->state, error);
}

static th_status sweep(void *state, const th_request *request,
                       int32_t (*wanted)(void *user, const char *name), void *user, th_error *error)
{
    faulty *store = state;
    PASS_ON(store, sweep, store->state, wanted, user, error);
}

static th_status upload_begin(void *state, const th_request *request, const th_write *write,
                              void **begun, th_error *error)
{
    faulty *store = state;
    void *inner;
    TH_TRY(store->inner->upload_begin(store->state, request, write, &inner, error));
    faulty_upload *upload = *begun = malloc(sizeof *upload);
    if (!upload)
        return th_fail(error, TH_NO_MEMORY, "no memory");
    *upload = (faulty_upload){store, inner};
    return TH_OK;
}

static th_status upload_part(void *state, const th_request *request, uint32_t index,
                             const void *data, uint64_t bytes, th_error *error)
{
    faulty_upload *upload = state;
    PASS_ON(upload->store, upload_part, upload->inner, index, data, bytes, error);
}

static th_status upload_finish(void *state, const th_request *request, const th_write *write,
                               th_error *error)
{
    faulty_upload *upload = state;
    PASS_ON(upload->store, upload_finish, upload->inner, write, error);
}

static void upload_close(void *state, const th_request *request)
{
    faulty_upload *upload = state;
    upload->store->inner->upload_close(upload->inner, request);
    free(upload);
}

static const th_store table = {
    .size = sizeof table,
    .create = create,
    .destroy = destroy,
    .stat = stat_object,
    .read = read_range,
    .list = list,
    .put = put,
    .remove = remove_object,
    .upload_begin = upload_begin,
    .upload_part = upload_part,
    .upload_finish = upload_finish,
    .upload_close = upload_close,
    .sweep = sweep,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_STORE, .name = "faulty", .options = options, .table = &table))
