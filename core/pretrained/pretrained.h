/* [model] from: a folder as transformers' save_pretrained or timm writes it, and the settings that
 * it implies. */
#ifndef CORE_PRETRAINED_PRETRAINED_H
#define CORE_PRETRAINED_PRETRAINED_H

#include "plugin/architectures.h"
#include "storage/storage.h"

#define PRETRAINED_CONFIG "config.json"
#define PREPROCESSOR_CONFIG "preprocessor_config.json"
#define TOKENIZER_FILE "tokenizer.json"
#define TOKENIZER_KEY "tokenizer"               /* a data set's option */
#define POSITIONS_KEY "max_position_embeddings" /* of config.json, and a model's option */
#define GPT2_POSITIONS_KEY "n_positions"
#define SOURCE_KEY "_name_or_path" /* of config.json */

#define BESIDE_TOKENIZER                                                                           \
    "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",                     \
        "generation_config.json"
#define MODEL_FOLDER_FILES PRETRAINED_CONFIG, PREPROCESSOR_CONFIG, TOKENIZER_FILE, BESIDE_TOKENIZER

/* Zeroed, the run has no `from`. */
typedef struct pretrained {
    settings *all;
    const char *from;
    char *folder; /* which was read: `from`, or the run's own */
    char *config_url;
    json_t *config;
    json_t *preprocessor;     /* NULL for none */
    const architecture *kind; /* NULL where [model] plugin names another */
    json_t *implied;          /* for the settings */
} pretrained;

/* Before the run's config is read. It prefers what an earlier start put into the run's folder, so a
 * run needs `from` only for its first weights. The caller closes it, also after a failure. */
th_status pretrained_open(pretrained *model, settings *all, storage *stores, th_error *error);
void pretrained_close(pretrained *model);

/* The classes that its head scores, as far as config.json says. `items` is NULL unless all have
 * names. The pool owns them. */
text_list pretrained_classes(const pretrained *model, pool *owner);

#endif
