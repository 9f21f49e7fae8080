/* From a label as it is stored, a number or a name, to its class. */
#ifndef DATASETS_LABELS_H
#define DATASETS_LABELS_H

#include <jansson.h>

#include "bytes.h"

#define LABEL_OPTIONS                                                                              \
    TH_OPTION("first_label", TH_OPTION_INTEGER, "the stored number of the first class",            \
              .fallback = "0", .range = "[0, 1e9]"),                                               \
        TH_OPTION("class_names", TH_OPTION_TEXT,                                                   \
                  "the classes in order, for labels that are names", .max_items = 32768)

/* Zeroed, it knows no names. */
typedef struct label_rules {
    int64_t first;
    string_list names; /* none where it goes by an index's, or by numbers */
    json_t *classes;   /* by composed name; -1 for a name that several have */
    int64_t count;     /* of the classes that have names */
    bool has_numerals; /* among `class_names`, so a text is never taken for a number */
    bool is_learning;  /* an unknown name joins `names`; for one thread only */
} label_rules;

/* Reads the options. The caller frees the rules, also after a failure. */
th_status labels_read(label_rules *rules, const th_dataset_context *context, th_error *error);
void labels_free(label_rules *rules);

/* Where the rules know no names yet, takes these, if any. With `as_own`, they become `names`. */
th_status labels_adopt(label_rules *rules, const char *const *names, int64_t count, bool as_own,
                       th_error *error);

/* Ends the learning, and numbers the names in sorted order, as imagefolder does. */
th_status labels_settle(label_rules *rules, th_error *error);

/* Declares the own names, if there are any. */
void labels_describe(const label_rules *rules, th_dataset_info *info);

/* The messages of these three complete "the field ...". */
th_status labels_find_number(const label_rules *rules, int64_t number, int64_t *found,
                             th_error *error);
th_status labels_find_name(label_rules *rules, const char *name, int64_t *found, th_error *error);

/* A number in decimal or a name, with white space around it. */
th_status labels_find_text(label_rules *rules, const void *data, uint64_t bytes, int64_t *found,
                           th_error *error);

#endif
