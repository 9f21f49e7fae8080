/* A record in the making, for formats whose fields have names: it gathers them, chooses the inputs
 * and the target, and says what is wrong with the URL and the key. */
#ifndef DATASETS_SAMPLE_H
#define DATASETS_SAMPLE_H

#include "labels.h"

#define MOST_FIELDS 256

/* What a format reads where the options are not set. */
typedef struct usual_fields {
    const char *input;
    const char *target;
    const char *mask; /* stands for `target` where the task takes masks */
} usual_fields;

#define SAMPLE_OPTIONS(inputs, targets)                                                            \
    TH_OPTION("input", TH_OPTION_TEXT,                                                             \
              "the field that the model sees; the first of a;b;c present; a, b for several",       \
              .fallback = (inputs)),                                                               \
        TH_OPTION("target", TH_OPTION_TEXT,                                                        \
                  "the field that it predicts, likewise; FIELD.MEMBER of JSON; folder; or none",   \
                  .fallback = (targets)),                                                          \
        TH_OPTION("shape", TH_OPTION_INTEGER, "of raw pixels: height, width, channels",            \
                  .range = "[1, 1e6]", .min_items = 1, .max_items = 3),                            \
        LABEL_OPTIONS

/* Those options' values. */
typedef struct sample_rules {
    const char *input;
    const char *target;
    bool has_usual_input, has_usual_target;
    uint32_t kind;       /* enum th_target_kind */
    th_shape shape;      /* rank 0 where it is not set */
    uint64_t most_bytes; /* of all the fields of one sample */
    label_rules *labels;
} sample_rules;

/* `labels` outlive the rules. */
sample_rules sample_rules_read(const th_dataset_context *context, const usual_fields *usual,
                               label_rules *labels);

/* A part of `input` or `target`. */
typedef struct name_list {
    const char *at;
    const char *end;
} name_list;

static inline name_list names_of(const char *text)
{
    return (name_list){text, text + strlen(text)};
}

/* Takes off `*names` what stands before the separator, without blanks around it. False where
 * nothing is left. */
bool names_cut(name_list *names, char separator, name_list *first);

/* The most bytes of one sample. */
uint64_t sample_limit(const th_dataset_context *context);

/* The failure for a sample of `bytes` above `limit`; its message completes "the sample ...". */
th_status sample_fail_size(uint64_t bytes, uint64_t limit, th_error *error);

typedef struct sample_field {
    th_field field; /* at first its bytes, as TH_FORM_ENCODED; any other form holds numbers */
    byte_buffer name;
    byte_buffer stored;    /* for the format's own use */
    byte_buffer converted; /* for numbers that are made of those bytes */
    byte_buffer prepared;  /* for what it becomes as an input or the target */
    bool is_decoded, is_input;
    bool is_mask; /* so the format is to keep a picture's numbers, and not its colours */
} sample_field;

/* Its memory is used again for each record of a shard. */
typedef struct sample {
    const sample_rules *rules;
    const char *url;
    const char *advice; /* ends a message that lists the fields */
    bool has_paths;     /* as keys */
    th_emit emit;
    void *user;

    byte_buffer key;
    uint32_t count;
    uint32_t most_used;
    sample_field fields[MOST_FIELDS];
    byte_buffer joined; /* the reals of a target that has several parts */
} sample;

th_status sample_new(const sample_rules *rules, const char *url, th_emit emit, void *user,
                     sample **made, th_error *error);
/* Takes NULL. */
void sample_free(sample *record);

/* Forgets the fields. */
th_status sample_begin(sample *record, const char *key, size_t bytes, th_error *error);

/* The same for a format without keys, whose key is the shard's name without a query and the row. */
th_status sample_begin_row(sample *record, int64_t row, th_error *error);

/* Adds a field without content, and refuses a name that it has already. */
th_status sample_add(sample *record, const char *name, size_t bytes, sample_field **added,
                     th_error *error);

/* By its name, or else by that in another case; or NULL. */
sample_field *sample_find(sample *record, const char *name, size_t bytes);

static inline void sample_set_bytes(sample_field *one, const void *data, uint64_t bytes)
{
    one->field.array =
        (th_array){.shape = {TH_UINT8, 1, {(int64_t)bytes}}, .form = TH_FORM_ENCODED, .data = data};
}

/* Lets the format interpret a chosen field; its messages complete "the field ...". */
typedef th_status (*sample_decoder)(const sample *record, sample_field *one, const void *user,
                                    th_error *error);

/* Calls `decode`, unless it is NULL or has had the field, and places its error. */
th_status sample_decode(const sample *record, sample_field *one, sample_decoder decode,
                        const void *user, th_error *error);

/* `decode` may be NULL. Bytes that are left become an image file or raw pixels as an input, and
 * text or a mask's file as the target. */
th_status sample_emit(sample *record, sample_decoder decode, const void *user, th_error *error);

/* Emits a record that has just these two fields. */
th_status sample_emit_pair(const char *key, const th_field *input, const th_field *target,
                           th_emit emit, void *user, th_error *error);

/* Puts the URL, the key and the field's name, unless `one` is NULL, in front of the message. */
th_status sample_place_error(const sample *record, const sample_field *one, th_status status,
                             th_error *error);

/* Completes the message with the fields that the sample has, and places it. */
th_status sample_fail_fields(const sample *record, th_error *error);

#endif
