#include "plugin/architectures.h"

#include <fnmatch.h>

#define TRANSFORMERS TRANSFORMERS_NAME_KEY
#define TIMM TIMM_NAME_KEY

#define DECODER                                                                                    \
    "'use_sliding_window': false, 'partial_rotary_factor': 1, 'quantization_config': null"
#define RESNET(name, depths, layer, widths)                                                        \
    {                                                                                              \
        TRANSFORMERS, "resnet", name,                                                              \
            "{'depths': " depths ", 'layer_type': '" layer "', 'hidden_sizes': " widths            \
            ", 'embedding_size': 64, "                                                             \
            "'hidden_act': 'relu', 'downsample_in_first_stage': false, "                           \
            "'downsample_in_bottleneck': false}",                                                  \
            "{'library': 'transformers'}", "ResNetForImageClassification", false                   \
    }
#define NARROW "[64, 128, 256, 512]"
#define WIDE "[256, 512, 1024, 2048]"

#define TIMM_MODEL(names, name, pool, options)                                                     \
    {                                                                                              \
        TIMM, names, name, "{'global_pool': '" pool "'}", "{" options "}", NULL, false             \
    }
#define TIMM_VIT(size, layers, width, heads, inner)                                                \
    TIMM_MODEL("@(vit|deit)_" size "_patch@(8|16|32)_@(224|384)?(_in21k)", "vit", "token",         \
               "'library': 'timm', 'layer_norm_eps': 1e-6, 'num_hidden_layers': " #layers          \
               ", 'hidden_size': " #width ", 'num_attention_heads': " #heads                       \
               ", 'intermediate_size': " #inner)

static const architecture architectures[] = {
    {TRANSFORMERS, "gpt2", NULL, "{'pruned_heads': null, 'quantization_config': null}", NULL,
     "GPT2LMHeadModel", true},
    {TRANSFORMERS, "llama", NULL, "{" DECODER "}", NULL, "LlamaForCausalLM", true},
    {TRANSFORMERS, "qwen2", "llama", "{" DECODER "}", NULL, "Qwen2ForCausalLM", true},
    {TRANSFORMERS, "qwen3", "llama", "{" DECODER "}", NULL, "Qwen3ForCausalLM", true},
    {TRANSFORMERS, "bert", NULL,
     "{'position_embedding_type': 'absolute', 'is_decoder': false, 'pruned_heads': null}", NULL,
     "BertForSequenceClassification", false},
    {TRANSFORMERS, "vit", NULL, "{'pruned_heads': null}", NULL, "ViTForImageClassification", false},
    RESNET("resnet50", "[3, 4, 6, 3]", "bottleneck", WIDE), /* first, as the defaults are its */
    RESNET("resnet18", "[2, 2, 2, 2]", "basic", NARROW),
    RESNET("resnet34", "[3, 4, 6, 3]", "basic", NARROW),
    RESNET("resnet101", "[3, 4, 23, 3]", "bottleneck", WIDE),
    RESNET("resnet152", "[3, 8, 36, 3]", "bottleneck", WIDE),
    {TRANSFORMERS, "convnext", "convnext_tiny",
     "{'depths': [3, 3, 9, 3], 'hidden_sizes': [96, 192, 384, 768], 'patch_size': 4, 'hidden_act': "
     "'gelu', "
     "'layer_norm_eps': 1e-12, 'drop_path_rate': 0}",
     "{'library': 'transformers', 'stochastic_depth_prob': 0}", "ConvNextForImageClassification",
     false},
    TIMM_VIT("tiny", 12, 192, 3, 768),
    TIMM_VIT("small", 12, 384, 6, 1536),
    TIMM_VIT("base", 12, 768, 12, 3072),
    TIMM_VIT("large", 24, 1024, 16, 4096),
    TIMM_MODEL("resnet@(18|34|50|101|152)", NULL, "avg", ""),
    TIMM_MODEL("resnetv2_50", "resnet50v2", "avg", "'hidden_layer': false, 'dropout': 0"),
    TIMM_MODEL("densenet@(121|161|169|201)", NULL, "avg", ""),
    TIMM_MODEL("inception_v3", NULL, "avg", "'dropout': 0"),
    TIMM_MODEL("vgg@(11|13|16|19)?(_bn)", NULL, "avg", "'library': 'timm', 'dropout': 0"),
    TIMM_MODEL("efficientnet_b0", NULL, "avg",
               "'library': 'timm', 'dropout': 0, 'stochastic_depth_prob': 0"),
    TIMM_MODEL("convnext_tiny", NULL, "avg", "'library': 'timm', 'stochastic_depth_prob': 0"),
};

static json_t *parse(const char *quoted)
{
    char *text = text_copy(quoted ? quoted : "{}");
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *object = json_loads(text, 0, NULL);
    free(text);
    return object;
}

static bool is_silent(const json_t *member)
{
    return !member || json_is_null(member) || (json_is_object(member) && !json_object_size(member));
}

/* The first of timm's arguments that changes the model beyond what the rest of the file says. */
static const char *find_argument(const json_t *config)
{
    const char *key;
    const json_t *ignored;
    json_object_foreach (json_object_get(config, TIMM_ARGUMENTS_KEY), key, ignored)
        if (fnmatch("@(num_classes|in_chans|global_pool|img_size|patch_size)", key, FNM_EXTMATCH))
            return key;
    return NULL;
}

/* The first key of `config` that the architecture cannot do with, or NULL. */
static const char *find_obstacle(const architecture *each, const json_t *config)
{
    json_t *needs = parse(each->needs);
    const char *key, *obstacle = find_argument(config);
    const json_t *is;
    json_object_foreach ((json_t *)config, key, is) {
        const json_t *needed = json_object_get(needs, key);
        const bool same = json_is_number(needed) && json_is_number(is)
                              ? json_number_value(needed) == json_number_value(is)
                              : json_equal(needed, is);
        if (needed && !same && !is_silent(is) && !obstacle)
            obstacle = key;
    }
    json_decref(needs);
    return obstacle;
}

/* A timm model's file may also have transformers' key, which then names a wrapper. */
static const char *name_key(const json_t *config)
{
    return json_member_text(config, TIMM) ? TIMM : TRANSFORMERS;
}

const char *architecture_name(const json_t *config)
{
    return json_member_text(config, name_key(config));
}

const architecture *architecture_find(const json_t *config, const char **obstacle)
{
    const char *name = architecture_name(config);
    *obstacle = NULL;
    for (const architecture *each = architectures;
         name && each < architectures + TH_COUNT(architectures); each++) {
        if (!text_equal(each->name_key, name_key(config)) ||
            fnmatch(each->names, name, FNM_EXTMATCH))
            continue;
        const char *key = find_obstacle(each, config);
        if (!key)
            return each;
        *obstacle = *obstacle ? *obstacle : key;
    }
    return NULL;
}

const architecture *architecture_of_plugin(const char *plugin_name, const char *name)
{
    for (const architecture *each = architectures; each < architectures + TH_COUNT(architectures);
         each++)
        if (!each->options && text_equal(each->names, name ? name : plugin_name) &&
            text_equal(each->plugin ? each->plugin : each->names, plugin_name))
            return each;
    return NULL;
}

/* A ViT's name has its patches' size, as in vit_base_patch16_224, unless an argument changes it. */
json_t *architecture_options(const architecture *found, const json_t *config)
{
    const char *name = architecture_name(config), *named_size = strstr(name, "_patch");
    json_t *all = parse(found->options);
    json_object_set_new(all, "plugin", json_string(found->plugin ? found->plugin : name));
    if (!named_size)
        return all;
    const json_t *argument =
        json_object_get(json_object_get(config, TIMM_ARGUMENTS_KEY), "patch_size");
    const json_int_t side =
        json_integer_value(json_is_array(argument) ? json_array_get(argument, 0) : argument);
    const json_t *input = json_object_get(json_object_get(config, TIMM_INPUT_KEY), "input_size");
    json_object_update_new(
        all, json_pack("{sI s[OO]}", "patch_size",
                       side ? side : strtoll(named_size + strlen("_patch"), NULL, 10), "image_size",
                       json_array_get(input, 1), json_array_get(input, 2)));
    return all;
}
