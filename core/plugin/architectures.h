/* The architectures of transformers and timm that our models compute. */
#ifndef CORE_PLUGIN_ARCHITECTURES_H
#define CORE_PLUGIN_ARCHITECTURES_H

#include "base/json.h"

/* The keys of config.json that name one. */
#define TRANSFORMERS_NAME_KEY "model_type"
#define TIMM_NAME_KEY "architecture"

/* Objects in timm's. */
#define TIMM_INPUT_KEY "pretrained_cfg"
#define TIMM_ARGUMENTS_KEY "model_args"

typedef struct architecture {
    const char *name_key;
    const char *names;  /* an extended glob */
    const char *plugin; /* NULL where it has the architecture's name */
    /* JSON objects, with ' for ". What config.json must say unless it is silent, and the plugin's
     * options where it is. */
    const char *needs, *options;
    const char *class_name; /* in transformers, of the model with our head */
    bool scores_tokens;     /* so its classes are its vocabulary */
} architecture;

/* The name in a config.json, or NULL. */
const char *architecture_name(const json_t *config);

/* NULL where none fits. `*obstacle` is then the key that stands in the way, or NULL for the name.
 */
const architecture *architecture_find(const json_t *config, const char **obstacle);

/* transformers' architecture for this plugin, where its options alone make a config.json; or NULL.
 * `name` is its option TRANSFORMERS_NAME_KEY, or NULL. */
const architecture *architecture_of_plugin(const char *plugin_name, const char *name);

/* With `plugin`. The caller releases them. */
json_t *architecture_options(const architecture *found, const json_t *config);

#endif
