#include "config/run_keys.h"

#include "plugin/defaults.h"

#define BATCH_RANGE "[1, 16777216]" /* fp32 counts exactly up to here */
#define MOST_ITEMS 256

const th_option *const run_keys[] = {
    TH_OPTION("name", TH_OPTION_TEXT, "the run's folder; the config file's base name by default"),
    TH_OPTION("output", TH_OPTION_TEXT, "the folder or URL that holds the runs",
              .fallback = "./runs"),
    TH_OPTION("duration", TH_OPTION_LENGTH, "how long to train, such as 10ep, 500ba or 60000sp",
              .range = "(0, inf)", .flags = TH_OPTION_REQUIRED),
    TH_OPTION("early_stop", TH_OPTION_INTEGER,
              "finish after this many evaluations without a new best of [checkpoint] best, by "
              "default " DEFAULT_BEST,
              .range = "[1, inf)"),
    TH_OPTION("stop_after", TH_OPTION_TEXT, "save and exit 75 after this much of one start"),
    TH_OPTION("stop_timeout", TH_OPTION_SECONDS,
              "after a signal, exit once saving has made no progress for this long",
              .fallback = "60s", .range = "(0, 1e7]"),
    TH_OPTION("batch_size", TH_OPTION_INTEGER, "samples in a step", .fallback = "128",
              .range = BATCH_RANGE),
    TH_OPTION("batch_size_per_rank", TH_OPTION_INTEGER,
              "batch_size, over the number of ranks and their devices", .range = BATCH_RANGE),
    TH_OPTION("microbatch", TH_OPTION_INTEGER, "accumulate over pieces of at most this size",
              .range = BATCH_RANGE),
    TH_OPTION("recompute", TH_OPTION_CHOICE,
              "compute activations again instead of storing them; auto where memory is short",
              .fallback = "auto",
              .choices = "auto|true|false"), /* in the order of enum recompute */
    TH_OPTION("seed", TH_OPTION_INTEGER, "the source of all randomness", .fallback = "42"),
    TH_OPTION("backend", TH_OPTION_TEXT, "auto, or a backend's name", .fallback = "auto"),
    TH_OPTION("precision", TH_OPTION_CHOICE, "of the arithmetic", .fallback = "fp32",
              .choices = "fp32|bf16|tf32"), /* in the order of enum th_precision */
    TH_OPTION("threads", TH_OPTION_INTEGER,
              "of a rank; 0 for its share of the cores that are allowed", .fallback = "0",
              .range = "[0, 1024]"),
    TH_OPTION("rank_timeout", TH_OPTION_SECONDS, "the longest that a rank waits for the others",
              .fallback = "30min", .range = "(0, 1e7]"),
    TH_OPTION("loggers", TH_OPTION_TEXT, "who hears of the run", .fallback = DEFAULT_LOGGERS,
              .max_items = MOST_ITEMS),
    TH_OPTION("log_every", TH_OPTION_LENGTH, "between two rows of metrics", .fallback = "10ba",
              .range = "(0, inf)"),
    TH_OPTION("target_accuracy", TH_OPTION_REAL, "exit 21 where the resulting model is below it",
              .range = "[0, 1]"),
    TH_OPTION("profile", TH_OPTION_BOOL, "write a table of time per operation, and a Chrome trace",
              .fallback = "false"),
    NULL,
};

const th_option *const model_keys[] = {
    TH_OPTION("plugin", TH_OPTION_TEXT, "the model; `trainhost plugins` lists them, or set `from`",
              .flags = TH_OPTION_REQUIRED),
    TH_OPTION("from", TH_OPTION_TEXT,
              "a pretrained model's folder, such as hf://OWNER/NAME; it sets what is unset"),
    TH_OPTION("pretrained", TH_OPTION_BOOL,
              "take the weights of `from`, and not its architecture alone", .fallback = "true"),
    TH_OPTION("classes", TH_OPTION_INTEGER, "the outputs; by default what the data set declares",
              .range = "[1, 16777216]"),
    TH_OPTION("weights", TH_OPTION_TEXT,
              "a safetensors file to start from, an index of shards, or a folder"),
    TH_OPTION("skip_weights", TH_OPTION_TEXT, "globs of the tensors not to take from `weights`",
              .max_items = MOST_ITEMS),
    TH_OPTION("freeze", TH_OPTION_TEXT, "globs of the tensors not to train",
              .max_items = MOST_ITEMS),
    TH_OPTION("lora", TH_OPTION_TEXT,
              "globs of the linear layers that LoRA adapts; the rest is frozen, but for a new head",
              .max_items = MOST_ITEMS),
    TH_OPTION("lora_rank", TH_OPTION_INTEGER, "of LoRA's two matrices", .fallback = "8",
              .range = "[1, 65536]"),
    TH_OPTION("lora_alpha", TH_OPTION_REAL,
              "LoRA's product is scaled by this over the rank; by default twice the rank",
              .range = "(0, inf)"),
    TH_OPTION("ema", TH_OPTION_REAL,
              "the decay of a moving average of the weights, which evaluations and the result use",
              .range = "(0, 1)"),
    TH_OPTION("label_smoothing", TH_OPTION_REAL, "of the training loss", .fallback = "0",
              .range = "[0, 1]"),
    NULL,
};

const th_option *const task_keys[] = {
    TH_OPTION("plugin", TH_OPTION_TEXT,
              "the loss and the metrics; by default " DEFAULT_TASK ", or " SEQUENCE_TASK
              " for scores at each position"),
    NULL,
};

const th_option *const optimizer_keys[] = {
    TH_OPTION("plugin", TH_OPTION_TEXT, "the optimizer", .fallback = DEFAULT_OPTIMIZER),
    TH_OPTION("clip_norm", TH_OPTION_REAL, "the most that the gradients' L2 norm may be",
              .range = "(0, 1e38]"),
    TH_OPTION("no_decay", TH_OPTION_TEXT, "globs of the parameters without weight decay",
              .max_items = MOST_ITEMS),
    NULL,
};

const th_option *const group_keys[] = {
    TH_OPTION("parameters", TH_OPTION_TEXT,
              "globs of the group's parameters; the first group that matches takes one",
              .flags = TH_OPTION_REQUIRED, .min_items = 1, .max_items = MOST_ITEMS),
    TH_OPTION("plugin", TH_OPTION_TEXT, "its optimizer; by default that of [optimizer]"),
    TH_OPTION("clip_norm", TH_OPTION_REAL,
              "clips its gradients apart from the others, to this norm", .range = "(0, 1e38]"),
    TH_OPTION("no_decay", TH_OPTION_TEXT, "in place of that of [optimizer]",
              .max_items = MOST_ITEMS),
    NULL,
};

const th_option *const schedule_keys[] = {
    TH_OPTION("plugin", TH_OPTION_TEXT, "the schedule", .fallback = DEFAULT_SCHEDULE),
    TH_OPTION("warmup", TH_OPTION_LENGTH, "over which the rate rises from 0", .fallback = "0ba"),
    NULL,
};

#define SPLIT_KEYS(shuffled)                                                                       \
    TH_OPTION("plugin", TH_OPTION_TEXT, "the data's format; `trainhost plugins` lists them",       \
              .flags = TH_OPTION_REQUIRED),                                                        \
        TH_OPTION("source", TH_OPTION_TEXT, "the path or URL of the data",                         \
                  .flags = TH_OPTION_REQUIRED | TH_OPTION_PER_SPLIT),                              \
        TH_OPTION("channels", TH_OPTION_CHOICE, "what images become", .choices = "1|3"),           \
        TH_OPTION("transforms", TH_OPTION_TEXT, "applied to each sample, in order",                \
                  .max_items = MOST_ITEMS, .flags = TH_OPTION_PER_SPLIT),                          \
        TH_OPTION("shuffle", TH_OPTION_BOOL, "a new order in each epoch", .fallback = (shuffled),  \
                  .flags = TH_OPTION_PER_SPLIT),                                                   \
        TH_OPTION("shuffle_window", TH_OPTION_INTEGER,                                             \
                  "samples shuffled together, over all lanes", .range = "[1, inf)",                \
                  .flags = TH_OPTION_PER_SPLIT),                                                   \
        TH_OPTION("lanes", TH_OPTION_INTEGER,                                                      \
                  "runs of shards that a batch draws on; by default one a rank",                   \
                  .range = "[1, 65536]", .flags = TH_OPTION_PER_SPLIT),                            \
        TH_OPTION("shard_samples", TH_OPTION_INTEGER, "in each shard; spares the counting",        \
                  .range = "[1, 2147483647]", .flags = TH_OPTION_PER_SPLIT),                       \
        TH_OPTION("max_bad_samples", TH_OPTION_INTEGER, "undecodable samples to pass over",        \
                  .fallback = "0", .range = "[0, 1000000]", .flags = TH_OPTION_PER_SPLIT),         \
        TH_OPTION("exif", TH_OPTION_BOOL, "turn photos upright", .fallback = "true"),              \
        TH_OPTION("mask_values", TH_OPTION_INTEGER, "what masks hold for each class, in order",    \
                  .range = "[0, 65535]", .max_items = MOST_ITEMS),                                 \
        TH_OPTION("mask_safe", TH_OPTION_TEXT, "outside transforms that move no pixel",            \
                  .max_items = MOST_ITEMS),                                                        \
        TH_OPTION("check_normalize", TH_OPTION_BOOL, "refuse another `normalize` than training's", \
                  .fallback = "true", .flags = TH_OPTION_PER_SPLIT),                               \
        TH_OPTION("batches", TH_OPTION_INTEGER, "end each epoch after this many",                  \
                  .range = "[1, 1e11]", .flags = TH_OPTION_PER_SPLIT),                             \
        TH_OPTION("drop_last", TH_OPTION_BOOL, "leave out a smaller last batch",                   \
                  .fallback = "false", .flags = TH_OPTION_PER_SPLIT)

const th_option *const train_keys[] = {SPLIT_KEYS("true"), NULL};

const th_option *const eval_keys[] = {
    SPLIT_KEYS("false"),
    TH_OPTION("holdout", TH_OPTION_TEXT,
              "in place of `source`: a share of [train]'s, such as 10%, which is never trained on",
              .flags = TH_OPTION_PER_SPLIT),
    TH_OPTION("every", TH_OPTION_LENGTH, "between two evaluations; there is also one at the end",
              .fallback = "1ep", .range = "(0, inf)", .flags = TH_OPTION_PER_SPLIT),
    TH_OPTION("batch_size", TH_OPTION_INTEGER, "by default the run's", .range = BATCH_RANGE,
              .flags = TH_OPTION_PER_SPLIT),
    TH_OPTION("batch_size_per_rank", TH_OPTION_INTEGER,
              "batch_size, over the number of ranks and their devices", .range = BATCH_RANGE,
              .flags = TH_OPTION_PER_SPLIT),
    NULL,
};

const th_option *const checkpoint_keys[] = {
    TH_OPTION("every", TH_OPTION_TEXT, "whichever comes first, and at the end; or never",
              .fallback = "1ep, 10min", .min_items = 1, .max_items = 4),
    TH_OPTION("keep", TH_OPTION_TEXT, "how many of the newest to keep, or all", .fallback = "3"),
    TH_OPTION("best", TH_OPTION_TEXT,
              "keep the best checkpoint by this metric, such as eval/loss, and make it the result"),
    TH_OPTION("weights_only", TH_OPTION_BOOL, "leave out the optimizer, except at a stop",
              .fallback = "false"),
    TH_OPTION("accept_changes", TH_OPTION_BOOL,
              "resume with another optimizer or schedule, or a rebuilt model", .fallback = "false"),
    TH_OPTION("accept_repairs", TH_OPTION_BOOL,
              "resume after samples were corrected, added or removed", .fallback = "false"),
    TH_OPTION("async", TH_OPTION_BOOL, "store checkpoints while training goes on",
              .fallback = "true"),
    TH_OPTION("resume", TH_OPTION_TEXT, "auto, never, or another run's checkpoint or latest.json",
              .fallback = "auto"),
    NULL,
};

const th_option *const cache_keys[] = {
    TH_OPTION("limit", TH_OPTION_BYTES, "the most that the data may take on a machine",
              .fallback = "2GiB", .range = "[1, inf)"),
    TH_OPTION("dir", TH_OPTION_TEXT, "a local folder for it, which jobs may share; else memory"),
    NULL,
};

const th_option *const store_keys[] = {
    TH_OPTION("plugin", TH_OPTION_TEXT, "the plugin of a second instance"),
    TH_OPTION("retries", TH_OPTION_INTEGER, "further tries of a request", .fallback = "10",
              .range = "[0, 1000000]"),
    TH_OPTION("timeout", TH_OPTION_SECONDS, "give up a try after this long without progress",
              .fallback = "30s", .range = "(0, 86400]"),
    TH_OPTION("allow", TH_OPTION_TEXT, "site.ini only: the prefixes to read and write"),
    TH_OPTION("allow_read", TH_OPTION_TEXT, "site.ini only: the prefixes to read"),
    NULL,
};

const key_section key_sections[] = {
    {"run", run_keys},
    {"model", model_keys},
    {"task", task_keys},
    {"optimizer", optimizer_keys},
    {GROUP_FAMILY "NAME", group_keys},
    {"schedule", schedule_keys},
    {"train", train_keys},
    {"eval", eval_keys},
    {"checkpoint", checkpoint_keys},
    {"cache", cache_keys},
    {NULL, NULL},
};

bool run_keys_declare(const th_option *const *keys, const char *name)
{
    while (*keys && !text_equal((*keys)->name, name))
        keys++;
    return *keys != NULL;
}

static void check_section(settings *all, const entry *first, const char *extra)
{
    const char *const families[] = {"optimizer", "logger", "store", "backend"};
    const char *member = strchr(first->section, '.');
    char *family = text_slice(first->section, strcspn(first->section, "."));
    speller spelling = {.wrong = family};
    for (const key_section *each = key_sections; each->name && !member; each++)
        speller_consider(&spelling, each->name);
    if (extra && !member)
        speller_consider(&spelling, extra);
    for (size_t i = 0; i < TH_COUNT(families) && member; i++)
        speller_consider(&spelling, families[i]);
    if (!spelling.nearest)
        settings_problem(all, first->origin,
                         "there is no section [%s]; there are run, model, task, optimizer, "
                         "schedule, train, eval, checkpoint, cache, optimizer.NAME, logger.NAME, "
                         "store.NAME and backend.NAME",
                         first->section);
    else if (!text_equal(spelling.nearest, family))
        settings_problem(all, first->origin, "there is no section [%s]; did you mean [%s%s]?",
                         first->section, spelling.nearest, member ? member : "");
    free(family);
}

void run_keys_check_sections(settings *all, const char *extra)
{
    for (size_t i = 0; i < all->entries.count; i++) {
        const entry *each = all->entries.items[i];
        if (each == settings_find(all, each->section, NULL))
            check_section(all, each, extra);
    }
}
