/* The data set `text`. Its first start tokenizes all the files, and keeps only their findings. A
 * shard is tokenized again, from the mark before it, whenever it is read. */
#ifndef TEXT_TEXT_H
#define TEXT_TEXT_H

#include "dataset/blocks.h"
#include "dataset/stream.h"
#include "findings.h"
#include "tokenizer/tokenizer.h"

/* A plain file is surveyed in stretches of this size, several at once. With the search for its end,
 * one takes one request. */
#define STRETCH_BYTES (RANGE_PIECE_BYTES - (256 << 10))

typedef struct text_file {
    const char *url;
    table *table; /* it may turn out to be plain text */
    findings found;
    int64_t first; /* the tokens of the files before it; with a `target`, their rows */
} text_file;

typedef struct text_set {
    const th_io *io;
    uint64_t memory_limit;
    tokenizer *tokenizer;
    int64_t end_token; /* -1 for none */
    int64_t block;
    bool has_target;
    enum {
        FORMAT_AUTO,
        FORMAT_PLAIN,
        FORMAT_TABLE
    } format;
    table_column columns[2]; /* `input` and `target` */
    table_query query;

    string_list urls;
    text_file *files;    /* one for each URL */
    uint64_t mark_bytes; /* of text between two marks, about */
    uint64_t identity;   /* of all that decides the ids, but the files */
    block_layout layout; /* with a `target`, its block is what samples are padded to */
    struct text_shard *shards;
} text_set;

/* Opens the files, and fills their findings. */
th_status survey_files(text_set *set, const th_dataset_context *context, th_error *error);

/* Passes on those of a file's tokens that a shard has. */
typedef struct token_sink {
    index_range wanted;
    int64_t next; /* the number of the token that comes next */
    block_cutter *cutter;
} token_sink;

static inline th_status sink_add(token_sink *sink, const int64_t *ids, int64_t count,
                                 th_error *error)
{
    const index_range own = range_within(sink->wanted, sink->next, count);
    sink->next += count;
    return own.first < own.end
               ? block_cutter_add(sink->cutter, ids + own.first, own.end - own.first, error)
               : TH_OK;
}

/* Plain text */

/* Opens a stretch's stream of UTF-8, which the caller closes, also after a failure. The first one
 * of a packed file is all of it. */
th_status plain_open(const text_set *set, const text_file *file, int64_t stretch,
                     byte_stream **stream, th_error *error);
th_status plain_survey(const text_set *set, const text_file *file, int64_t stretch,
                       byte_stream *stream, findings *found, th_error *error);

/* The tokens from one mark to another, by their indices. */
th_status plain_read(const text_set *set, const text_file *file, index_range marks,
                     token_sink *sink, th_error *error);

/* Tables */

th_status rows_survey(const text_set *set, const text_file *file, findings *found, th_error *error);

/* Without a `target`: the tokens of those rows. */
th_status rows_read_joined(const text_set *set, const text_file *file, index_range rows,
                           token_sink *sink, th_error *error);

/* With one: a sample for each. */
th_status rows_read_samples(const text_set *set, const text_file *file, index_range rows,
                            th_emit emit, void *user, th_error *error);

#endif
