/* A store moves bytes for one URL scheme. It makes one attempt per call and classifies the
 * result; the host owns retries, back-off, splitting, parallelism and the site's policy.
 *
 * Any thread may call any slot, several at once. A call that returns TH_RETRY is repeated with the
 * same arguments, so it must cope with an earlier attempt that did take effect. Messages give the
 * cause and the remedy; the host puts the URL in front.
 */
#ifndef TRAINHOST_STORE_H
#define TRAINHOST_STORE_H

#include "host.h"
#include "options.h"

#define TH_VERSION_BYTES 256

typedef struct th_request th_request;
struct th_request {
    uint32_t size;
    uint32_t reserved;
    const char *url;  /* whole; its scheme is the instance's name, not always the plugin's */
    const char *path; /* what follows "://", as the user wrote it; a local file's path */
    double timeout;   /* return TH_RETRY after this many seconds without progress */

    /* Ask before following a redirect to another object; pass a refusal on. */
    th_status (*permit)(const th_request *request, const char *url, th_error *error);
#if TH_TARGET_SDK >= 2
    /* A `read` is of the whole version, whose checksum the host lacks. A store that can get one
     * with the content verifies it, and returns TH_DAMAGED where it differs. */
    uint32_t verify_whole;
    uint32_t reserved2;

    /* Before returning TH_RETRY, on the thread that was called: the server wants so many seconds to
     * pass before the next try. */
    void (*delay_retry)(const th_request *request, double seconds);

    /* Fixes what a name that can move, such as a branch, stands for. Returns the value that holds,
     * which outlives the instance: the one that the run began with, else the first that was given.
     * A NULL `value` only asks, and the answer may be NULL. Both are stored, so hold no secret. */
    const char *(*pin)(const th_request *request, const char *name, const char *value);
#endif
};

enum th_object_flag {
    TH_OBJECT_FOLDER = 1,     /* only in a listing that is not recursive */
    TH_OBJECT_HAS_CRC32C = 2, /* `crc32c` is that of the whole object */
    TH_OBJECT_LINK = 4,       /* a listed folder that lies elsewhere: `remove` takes the link */
#if TH_TARGET_SDK >= 2
    TH_OBJECT_BROKEN_LINK = 8, /* listed, but no object: the host only warns of it */
#endif
};

typedef struct th_object {
    uint32_t size;
    uint32_t flags; /* enum th_object_flag */
    uint64_t bytes;
    uint32_t crc32c;
    uint32_t reserved;
    char version[TH_VERSION_BYTES]; /* changes when the content does; "" where unknown */
} th_object;

/* Takes one entry of a listing; `name` is relative to the folder, and a folder's may end in '/'.
 * The caller sets the object's `size`. A failure ends the listing. The host's visits never call the
 * store that is listing. */
typedef th_status (*th_visit)(void *user, const char *name, const th_object *object,
                              th_error *error);

enum th_condition {
    TH_WRITE_ALWAYS = 0,
    TH_WRITE_IF_ABSENT = 1,
    TH_WRITE_IF_VERSION = 2,
};

/* An object to be written. It appears whole or not at all, and is durable once it has. */
typedef struct th_write {
    uint32_t size;
    uint32_t condition;  /* enum th_condition; TH_CONFLICT where it does not hold */
    const char *version; /* for TH_WRITE_IF_VERSION */
    uint64_t bytes;
    uint64_t part_bytes; /* of an upload: the length of every part but the last */
    uint32_t crc32c;     /* of the whole object; in an upload it is known only to `upload_finish` */
    uint32_t reserved;
} th_write;

/* How the host should drive an instance. Zero means the default. */
typedef struct th_store_traits {
    uint32_t size;
    uint32_t parallel_reads; /* ranges of one object worth reading at once; 1 */
    uint32_t parallel_parts; /* parts of one upload that may be sent at once; 1, and in order */
    uint32_t max_parts;      /* the host enlarges the parts to stay within this; no limit */
    double rewrite_seconds;  /* the least time between two writes of one object; none */
#if TH_TARGET_SDK >= 2
    uint32_t parallel_objects; /* small objects worth reading at once; 8, and at most 64 */
    uint32_t reserved;
#endif
} th_store_traits;

typedef struct th_store_context {
    uint32_t size;
    uint32_t reserved;
    const th_host *host;
    const th_options *options;
    const char *name;        /* the instance's: its scheme, and its section [store.NAME] */
    th_store_traits *traits; /* for `create` to fill in */
} th_store_context;

#if TH_TARGET_SDK >= 2
enum th_store_flag {
    TH_STORE_PINS = 1, /* it uses th_request's `pin`, and a `stat` pins what its URL names */
};
#endif

typedef struct th_store {
    uint32_t size;
    uint32_t reserved;

    /* Does not touch the network. */
    th_status (*create)(const th_store_context *context, void **store, th_error *error);
    void (*destroy)(void *store);

    /* Fills in `object`, which arrives zeroed but for its `size`. TH_NOT_FOUND only where the
     * object is definitely absent; a folder is no object. */
    th_status (*stat)(void *store, const th_request *request, th_object *object, th_error *error);

    /* Reads exactly `bytes` (above 0) from `offset`, a range that `stat` showed to exist.
     * TH_CONFLICT where `version` is not "" and the object has another. */
    th_status (*read)(void *store, const th_request *request, const char *version, uint64_t offset,
                      uint64_t bytes, void *buffer, th_error *error);

    /* The slots from here on are optional. To hold a run's output a store needs `list`, and `put`
     * with its conditions; without `remove` old checkpoints stay. */

    /* Visits what the folder holds, in any order, but no unfinished write. The URL ends in '/'.
     * A missing folder is an empty one, and a folder inside may be visited more than once. */
    th_status (*list)(void *store, const th_request *request, uint32_t recursive, th_visit visit,
                      void *user, th_error *error);

    /* Writes a whole object, making its folders where the store has such things. */
    th_status (*put)(void *store, const th_request *request, const th_write *write,
                     const void *data, th_error *error);

    /* Removing what is absent succeeds. */
    th_status (*remove)(void *store, const th_request *request, th_error *error);

    /* A large object in parts, which are a multiple of 8 MiB long; without these four slots the
     * host uses `put`. Part `index` (from 0) starts at index * part_bytes. After a successful
     * `upload_begin` the host always calls `upload_close`, which discards what is unfinished.
     * TH_NOT_FOUND from a part or the finish means that the store has lost the upload, and the
     * host begins again. */
    th_status (*upload_begin)(void *store, const th_request *request, const th_write *write,
                              void **upload, th_error *error);
    th_status (*upload_part)(void *upload, const th_request *request, uint32_t index,
                             const void *data, uint64_t bytes, th_error *error);
    th_status (*upload_finish)(void *upload, const th_request *request, const th_write *write,
                               th_error *error);
    void (*upload_close)(void *upload, const th_request *request);

    /* Makes the object its first `offset` bytes followed by `data`; at offset 0 it creates it.
     * Need not be atomic or durable. Logs use it where it exists. */
    th_status (*append)(void *store, const th_request *request, uint64_t offset, const void *data,
                        uint64_t bytes, th_error *error);

    /* Below the folder, discards unfinished writes (temporary files, open uploads) and empty
     * folders, but only where `wanted` returns non-zero for the relative name of the object that
     * was being written, or of the folder. */
    th_status (*sweep)(void *store, const th_request *request,
                       int32_t (*wanted)(void *user, const char *name), void *user,
                       th_error *error);
#if TH_TARGET_SDK >= 2
    uint32_t flags; /* enum th_store_flag */
    uint32_t reserved2;
#endif
} th_store;

#endif
