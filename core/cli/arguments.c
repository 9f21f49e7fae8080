#include "cli/arguments.h"

#include "base/message.h"

#include <sys/stat.h>

static const struct flag_row {
    const char *name;
    const char *short_name;
    const char *value; /* NULL for a switch */
    const char *help;
} rows[FLAG_COUNT] = {
    [FLAG_CONFIG] = {"--config", "-c", "FILE", "the run's settings: a path or a URL"},
    [FLAG_SET] = {"--set", NULL, "SECTION.KEY=VALUE", "override a key; may be repeated"},
    [FLAG_RANKS] = {"--ranks", "-n", "N", "the ranks that train, on this machine"},
    [FLAG_CHECKPOINT] = {"--checkpoint", NULL, "best|latest|URL", "which weights to use"},
    [FLAG_PER_CLASS] = {"--per-class", NULL, NULL, "add each class's scores"},
    [FLAG_REPORT] = {"--report", NULL, "F.html",
                     "write a page of those, and of the worst mistakes"},
    [FLAG_WITH_PREPROCESSING] = {"--with-preprocessing", NULL, NULL,
                                 "the file takes the bytes of images of any size"},
    [FLAG_FORMAT] = {"--format", NULL, "json|csv", "JSON lines, the default, or a row a sample"},
    [FLAG_TOP] = {"--top", NULL, "K", "how many classes to print for each sample; 5 by default"},
    [FLAG_TEXT] = {"--text", NULL, "TEXT", "a sample for a model of text"},
    [FLAG_TOKENS] = {"--tokens", NULL, "N", "the most tokens to add; 64 by default"},
    [FLAG_TEMPERATURE] = {"--temperature", NULL, "T",
                          "of the sampling; 0, the default, takes the likeliest token"},
    [FLAG_SPLIT] = {"--split", NULL, "train|eval", "which data to read"},
    [FLAG_EPOCH] = {"--epoch", NULL, "E", "whose order and augmentation, from 0"},
    [FLAG_KEYS] = {"--keys", NULL, NULL, "print only each sample's key, in order"},
    [FLAG_DUMP] = {"--dump", NULL, "F.safetensors", "write the first batch: inputs, targets"},
    [FLAG_PREVIEW] = {"--preview", NULL, "F.png", "draw the first batch"},
    [FLAG_SHARD_SIZE] = {"--shard-size", NULL, "64MiB", "the most that one shard takes"},
    [FLAG_JSON] = {"--json", NULL, NULL, "print JSON"},
    [FLAG_FOLLOW] = {"--follow", "-f", NULL, "go on printing until the run ends"},
    [FLAG_RECURSIVE] = {"--recursive", "-r", NULL, "all that a folder holds"},
    [FLAG_INPUT] = {"--input", NULL, "3,32,32", "the shape of a model's sample"},
    [FLAG_KEEP] = {"--keep", NULL, NULL, "test a store in URL itself, and leave the objects"},
    [FLAG_SKIP] = {"--skip", NULL, "CHECK,...", "leave out the checks of these names"},
    [FLAG_HELP] = {"--help", "-h", NULL, "show this help"},
    [FLAG_VERSION] = {"--version", NULL, NULL, "show the version"},
};

/* The flag that `word` is; `*attached` is the value in --name=value or -cVALUE, or NULL. */
static th_status find_flag(char *word, enum flag *found, char **attached, th_error *error)
{
    char *name = text_slice(word, word[1] == '-' ? strcspn(word, "=") : 2);
    char *rest = word + strlen(name);
    *attached = !*rest ? NULL : word[1] == '-' ? rest + 1 : rest;
    speller spelling = {.wrong = name};
    for (*found = 0; *found < FLAG_COUNT; ++*found) {
        const struct flag_row *row = &rows[*found];
        if (text_equal(name, row->name) || (row->short_name && text_equal(name, row->short_name)))
            break;
        speller_consider(&spelling, row->name);
    }
    th_error_set(error, "there is no option %s%s", text_excerpt(name).text,
                 spelling.nearest ? speller_hint(&spelling).text : "; see `trainhost --help`");
    free(name);
    return *found < FLAG_COUNT ? TH_OK : TH_INVALID;
}

th_status arguments_parse(int argc, char **argv, arguments *given, th_error *error)
{
    *given = (arguments){.overrides_source = rows[FLAG_SET].name, .line = argv};
    bool only_words = false;
    for (int i = 1; i < argc; i++) {
        if (!only_words && text_equal(argv[i], "--")) {
            only_words = true;
            continue;
        }
        if (only_words || argv[i][0] != '-' || !argv[i][1]) {
            *list_add(&given->words) = argv[i];
            continue;
        }
        enum flag flag;
        char *text;
        TH_TRY(find_flag(argv[i], &flag, &text, error));
        const struct flag_row *row = &rows[flag];
        if (text && !row->value)
            return th_fail(error, TH_INVALID, "%s takes no value", row->name);
        if (row->value && !text && !(text = argv[++i]))
            return th_fail(error, TH_INVALID, "%s needs a value: %s", row->name, row->value);
        if (flag == FLAG_SET)
            *list_add(&given->overrides) = text;
        else if (given->flags[flag] && text)
            return th_fail(error, TH_INVALID, "%s is given twice", row->name);
        given->flags[flag] = text ? text : "";
    }
    return TH_OK;
}

void arguments_free(arguments *given)
{
    free(given->overrides.items);
    free(given->words.items);
}

th_status arguments_allow(const arguments *given, uint32_t allowed, const char *who,
                          th_error *error)
{
    for (int flag = 0; flag < FLAG_COUNT; flag++)
        if (given->flags[flag] && !(allowed & FLAG_BIT(flag)))
            return th_fail(error, TH_INVALID, "%s does not take %s", who, rows[flag].name);
    return TH_OK;
}

th_status arguments_need_lasting_config(const arguments *given, const char *who, th_error *error)
{
    const char *config = given->flags[FLAG_CONFIG];
    struct stat about;
    if (text_equal(config, "/dev/stdin") || (stat(config, &about) == 0 && !S_ISREG(about.st_mode)))
        return th_fail(error, TH_INVALID,
                       "%s: %s reads the settings, so they must be a file or a URL", config, who);
    return TH_OK;
}

void arguments_print_help(uint32_t flags)
{
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        const struct flag_row *row = &rows[flag];
        if (!(flags & FLAG_BIT(flag)))
            continue;
        char *form =
            text_format("%s%s%s %s", row->short_name ? row->short_name : "",
                        row->short_name ? ", " : "", row->name, row->value ? row->value : "");
        message_result("  %-30s %s", form, row->help);
        free(form);
    }
}
