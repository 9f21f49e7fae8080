/* What the options ask of a table, and what its first file shows the columns to be. */
#ifndef TABLE_CHOICE_H
#define TABLE_CHOICE_H

#include "dataset/labels.h"
#include "table/table.h"
#include "tokenizer/tokenizer.h"

#define USUAL_INPUT "image;img;file;file_name;filename;path;image_path"
#define USUAL_TEXT "text;sentence"
#define USUAL_TARGET "label;labels;target;class"
#define USUAL_MASK "mask;annotation;label"

#define MOST_INPUTS 8 /* that the host takes */

/* It must not move. */
typedef struct choice {
    const th_io *io;
    uint32_t kind; /* enum th_target_kind */
    uint64_t most_bytes;
    bool drops_missing;
    char decimal;             /* '.' or ','; 0 where each file is to show it */
    const char *image_folder; /* or NULL */
    th_shape shape;           /* of the numbers; rank 0 where it is not set */
    tokenizer *words;         /* or NULL; with it, the inputs are texts */
    int64_t block;

    string_list names;
    string_list ignored; /* by a glob in `input` */
    table_column *columns;
    table_query query; /* the inputs' columns, and then the target's */
    uint32_t input_columns, target_columns;
    bool *is_picture; /* for each column: it holds files, or their paths */
    bool has_paths;
    string_list stored_classes; /* as the first file names them, in its metadata or its columns */
    label_rules labels;

    /* These follow from all the files. */
    int64_t length; /* to which ids are padded */
    bool input_is_whole, target_is_whole;
} choice;

/* The caller frees it, also after a failure. */
th_status choice_make(choice *chosen, const th_dataset_context *context, const char *first_url,
                      th_error *error);
void choice_free(choice *chosen);

#endif
