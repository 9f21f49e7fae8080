/* A backend compiles whole programs and runs them over one state. It alone chooses layouts, fuses
 * and plans memory. Only the main thread calls it. Not installed: it may still change.
 *
 * Results depend on nothing but the program, its operands, the number of threads and the `variant`:
 * not on timing, nor on what ran before. An exact resume rests on that.
 */
#ifndef TRAINHOST_BACKEND_H
#define TRAINHOST_BACKEND_H

#include "host.h"
#include "options.h"
#include "program.h"

#include <stdbool.h>

enum th_precision {
    TH_PRECISION_FP32 = 0,
    TH_PRECISION_BF16 = 1, /* products take bf16 and sum in fp32; the state stays fp32 */
    TH_PRECISION_TF32 = 2,
};

typedef struct th_backend_context {
    uint32_t size;
    uint32_t threads;
    const th_host *host;
    const th_options *options;
    int64_t state_floats;    /* parameters, buffers and the optimizer's state */
    int64_t gradient_floats; /* one flat array, in the parameters' order */
    uint32_t precision;      /* enum th_precision; a backend that lacks it says so and uses fp32 */
    uint32_t local_rank;     /* among the ranks of this machine; it picks the device */
} th_backend_context;

/* A stretch of a run that one thread, or a device, spent on one node. */
typedef struct th_interval {
    const th_node *node; /* NULL for work that belongs to none */
    const char *method;  /* a constant text, such as "winograd", or NULL */
    double start;        /* in seconds from the call of `run` */
    double seconds;
    uint32_t thread;
    uint32_t reserved;
} th_interval;

/* Where the state and the gradients lie, for a collective. */
typedef struct th_memory {
    float *state;
    float *gradients;
    /* The rest is 0 for the host's memory. */
    const char *collective; /* the plugin that can sum this memory */
    void *stream;           /* in whose order the device works */
    int32_t device;
    uint32_t has_one_stream; /* no kernel may run beside those of `stream` */
} th_memory;

#define TH_MAX_DEVICES 64

typedef struct th_run th_run;
struct th_run {
    uint32_t size;
    uint32_t accumulate; /* TH_PROGRAM_TRAIN: add to the gradients instead of replacing them */
    const void *const *inputs; /* host memory, aligned for its type */
    void *const *outputs;      /* host memory, complete when `run` returns */
    const double *scalars;     /* used as fp32 */
    /* A sample's randomness comes from th_host.random(random_key, first_sample + its index). */
    uint64_t random_key;
    int64_t first_sample;

    /* Either may be NULL. The main thread calls them during `run`, with `listener`. */
    void *listener;
    /* TH_PROGRAM_TRAIN: the gradients from float `from` on are final (on a device: once its stream
     * gets here), and the run leaves them alone. `from` never rises, and ends at 0. The calls
     * depend on the program's batch size, so ranks need not make the same. */
    void (*gradients_ready)(void *listener, int64_t from);
    /* With this the run is timed, which may slow it. */
    void (*interval)(void *listener, const th_interval *spent);

    /* Where the backend has several devices, each is a replica of the state. An update runs on all.
     * Any other program runs on `device`, and at once on those of the runs that follow `beside`,
     * with their inputs, outputs and first samples; the gradients are summed over them. */
    uint32_t device;
    const th_run *beside;
    /* In a step's last training run: each device's weight in the average of the running
     * statistics, which are its own until then. Else NULL. */
    const float *shares;

    /* Only for TH_BACKEND_TAKES_BYTES; else NULL. The first input is then images [N, C, H, W] of at
     * most TH_BYTE_CHANNELS, and each sample's place begins with bytes [H, W, C] instead of floats.
     * This is what they stand for: [C, 256]. */
    const float *byte_values;
};

#define TH_BYTE_CHANNELS 3

enum th_backend_flag {
    TH_BACKEND_TAKES_BYTES = 1,
};

#define TH_FETCHES 2
#define TH_FETCH_FLOATS 256

typedef struct th_backend {
    uint32_t size;
    uint32_t flags; /* enum th_backend_flag */

    /* Allocates nothing large. TH_UNSUPPORTED where this machine cannot run it. */
    th_status (*create)(const th_backend_context *context, void **backend, th_error *error);
    /* Frees the plans too. */
    void (*destroy)(void *backend);

    /* What else decides the bits of a result: the instruction set and the libraries' versions. */
    const char *(*variant)(void *backend);

    /* Before `create`. Whether it runs this composite, and its backward pass, by kernels of its
     * own. The host decomposes the others. `program` has the node's operands, but not yet its
     * outputs. */
    bool (*claims)(const th_program *program, const th_node *node, uint32_t precision);

    /* Allocates nothing large. The program outlives the backend. TH_UNSUPPORTED for an operation
     * or an attribute that the backend does not know. */
    th_status (*compile)(void *backend, const th_program *program, void **plan, th_error *error);

    /* The bytes of the host's memory that `reserve` will take: state, gradients, and work space
     * that the plans share. Whether those fit a device is for `compile` and `reserve` to say. */
    uint64_t (*memory_needed)(void *backend);

    /* After `compile`, and before the slots below. State and gradients start as 0. After a further
     * `compile` it is called again: then only the work space may move, and the state, the
     * gradients, what is pinned and the fetches under way stay. */
    th_status (*reserve)(void *backend, th_error *error);

    /* Copy floats of TH_PLACE_STATE or TH_PLACE_GRADIENT. Training waits for a checkpoint's
     * `read`, so it should be fast. */
    th_status (*read)(void *backend, uint32_t place, int64_t at, int64_t count, float *values,
                      th_error *error);
    th_status (*write)(void *backend, uint32_t place, int64_t at, int64_t count,
                       const float *values, th_error *error);

    /* Allocates nothing. */
    th_status (*run)(void *backend, void *plan, const th_run *run, th_error *error);

    /* From this call on a collective may change the gradients, and the buffers in the state,
     * whenever no run is using them. Where it is NULL, the host sums by `read` and `write`. */
    th_memory (*share)(void *backend);

    /* The enum th_precision in use. NULL means fp32. */
    uint32_t (*precision)(void *backend);

    /* The rest is for a device, and NULL otherwise. */

    /* Before `create`. It says why this machine cannot run it, and then costs little: TH_NOT_FOUND
     * where it sees no device, and TH_UNSUPPORTED for one that it cannot use. The host checks such
     * a backend against one that runs on the processor. */
    th_status (*probe)(th_error *error);

    /* Before `create`. How many devices it will have with these options; NULL means one. */
    th_status (*count_devices)(const th_options *options, uint32_t *count, th_error *error);

    /* Before `claims`, whose answers may then depend on the device and the options. The context is
     * that of `create`, but without the sizes, and what it points to outlives the claims. */
    void (*prepare_claims)(const th_backend_context *context);

    /* Lets the device read this memory of the host directly, in place of any that was pinned
     * before; NULL for none. Inputs that lie in it must then stay as they are until `inputs_wait`
     * returns.
     */
    th_status (*pin)(void *backend, void *memory, uint64_t bytes, th_error *error);
    th_status (*inputs_wait)(void *backend, th_error *error);

    /* `read` of up to TH_FETCH_FLOATS gradients in two parts, of which only the second waits. It
     * ends the oldest fetch, and TH_FETCHES may be under way. A run without outputs does not wait
     * for the device either, so with these the host can stay a step ahead. */
    th_status (*fetch_begin)(void *backend, int64_t at, int64_t count, th_error *error);
    th_status (*fetch_end)(void *backend, float *values, int64_t count, th_error *error);

    /* A second state on the device, which may outlive the backend. `copy_take` fills it in the
     * device's order, without waiting, and any one thread may then read it while training goes on.
     */
    th_status (*copy_create)(void *backend, void **copy, th_error *error);
    th_status (*copy_take)(void *backend, void *copy, th_error *error);
    th_status (*copy_read)(void *copy, int64_t at, int64_t count, float *values, th_error *error);
    void (*copy_destroy)(void *copy);
} th_backend;

#endif
