#include "splits.h"

#include <ctype.h>
#include <strings.h>

#include "location.h"

const split_word split_words[] = {
    {"train", SPLIT_TRAIN},
    {"validation", SPLIT_VALIDATION},
    {"val", SPLIT_VALIDATION},
    {"test", SPLIT_TEST},
    {"valid", SPLIT_VALIDATION},
    {"training", SPLIT_TRAIN},
    {"testing", SPLIT_TEST},
    {"dev", SPLIT_VALIDATION},
    {"eval", SPLIT_VALIDATION},
    {"holdout", SPLIT_VALIDATION},
    {"trainset", SPLIT_TRAIN},
    {"valset", SPLIT_VALIDATION},
    {"testset", SPLIT_TEST},
    {"trainval", SPLIT_TRAIN},
    {"validate", SPLIT_VALIDATION},
    {"evaluation", SPLIT_VALIDATION},
    {NULL, 0},
};

static const char *split_name(unsigned split)
{
    const split_word *word = split_words;
    while (word->text && word->split != split)
        word++;
    return word->text;
}

static unsigned split_of_word(const char *text, size_t bytes)
{
    const split_word *word = split_words;
    while (word->text && (strncasecmp(word->text, text, bytes) != 0 || word->text[bytes]))
        word++;
    return word->split;
}

unsigned split_of_folder(const char *name)
{
    return split_of_word(name, strcspn(name, "/"));
}

/* A word is a run of letters, which a capital after a small one also ends. */
static bool continues_word(const char *at)
{
    uint8_t before = at[-1], letter = *at;
    return isalpha(before) && isalpha(letter) && !(islower(before) && isupper(letter));
}

static unsigned splits_in(const char *at, const char *end)
{
    unsigned splits = 0;
    while (at < end) {
        const char *word = at++;
        while (at < end && continues_word(at))
            at++;
        if (isalpha((uint8_t)*word))
            splits |= split_of_word(word, at - word);
    }
    return splits;
}

const char *split_tfds_ending(const char *name, int64_t *number, int64_t *count)
{
    static const char mark[] = ".tfrecord-", middle[] = "-of-";
    const char *ending = strrchr(name, '.');
    if (!ending || strncmp(ending, mark, strlen(mark)) != 0)
        return NULL;
    char *rest;
    *number = strtoll(ending + strlen(mark), &rest, 10);
    if (strncmp(rest, middle, strlen(middle)) != 0)
        return NULL;
    *count = strtoll(rest + strlen(middle), &rest, 10);
    return *rest ? NULL : ending;
}

/* The words that all the names start with, as the path to them, tell none from another. */
static size_t count_common_bytes(char *const *names, int64_t count)
{
    size_t bytes = location_path_bytes(names[0]);
    for (int64_t index = 1; index < count; index++) {
        size_t same = 0;
        while (same < bytes && names[index][same] == names[0][same])
            same++;
        while (same > 0 && (continues_word(names[0] + same) || continues_word(names[index] + same)))
            same--;
        bytes = same;
    }
    return bytes;
}

static unsigned splits_of_name(const char *name, size_t common)
{
    unsigned splits = splits_in(name + common, name + location_path_bytes(name));
    return !splits && split_tfds_ending(name, &(int64_t){0}, &(int64_t){0}) ? SPLIT_OTHER : splits;
}

/* For a name without others to compare it to: by the file's own name, or else its folder's. */
static unsigned splits_of_lone_name(const char *name)
{
    const char *end = name + location_path_bytes(name);
    unsigned splits = 0;
    for (int segment = 0; segment < 2 && !splits && end; segment++) {
        const char *slash = memrchr(name, '/', end - name);
        splits = splits_in(slash ? slash + 1 : name, end);
        end = slash;
    }
    return splits;
}

split_picker split_picker_new(const th_dataset_context *context)
{
    const th_options *options = context->options;
    bool is_set = th_option_is_set(options, "split");
    return (split_picker){context, is_set ? 1U << th_option_integer(options, "split") : 0, false};
}

bool split_picker_insists(const split_picker *picker)
{
    return picker->chosen ? picker->chosen != SPLIT_ALL : picker->context->inherits_source;
}

unsigned split_picker_wants(const split_picker *picker)
{
    return picker->chosen                ? picker->chosen
           : picker->context->evaluating ? SPLIT_VALIDATION | SPLIT_TEST
                                         : SPLIT_TRAIN;
}

/* What a set of names holds. */
typedef struct split_survey {
    size_t common;
    bool is_uniform;
    unsigned seen;      /* in any name */
    unsigned clear;     /* as the only split of a name */
    const char *vague;  /* a name of no split, or of several */
    const char *tested; /* a name of validation or test data */
} split_survey;

static split_survey survey_names(char *const *names, int64_t count)
{
    split_survey found = {.common = count_common_bytes(names, count), .is_uniform = true};
    for (int64_t index = 0; index < count; index++) {
        unsigned splits = splits_of_name(names[index], found.common);
        found.is_uniform &= index == 0 || splits == found.seen;
        found.seen |= splits;
        if (splits && !(splits & (splits - 1)))
            found.clear |= splits;
        else if (!found.vague)
            found.vague = names[index];
        if (!found.tested && (splits & (SPLIT_VALIDATION | SPLIT_TEST)))
            found.tested = names[index];
    }
    return found;
}

static const char *section_of(const split_picker *picker)
{
    return picker->context->evaluating ? "[eval]" : "[train]";
}

static th_status fail_absent(const split_picker *picker, const char *source, th_error *error)
{
    if (picker->chosen)
        return th_fail(error, TH_INVALID,
                       "%.300s: the shards' names show no split \"%s\"; leave out `split`, and let "
                       "`source` name the shards that %s is to read",
                       source, split_name(picker->chosen), section_of(picker));
    return th_fail(error, TH_INVALID,
                   "%.300s: [eval] needs a `source` of its own: [train]'s holds no other split",
                   source);
}

static th_status refuse_mixture(const split_picker *picker, const char *source,
                                const split_survey *found, th_error *error)
{
    const th_dataset_context *context = picker->context;
    th_error_set(error,
                 "%.300s: holds several splits, and their names do not show which %s is to read",
                 source, section_of(picker));
    if (found->vague && found->tested && found->vague != found->tested)
        th_error_set(error, "%s (%.300s, %.300s)", error->message, found->vague, found->tested);
    th_error_set(
        error, "%s; narrow `source` with a glob, or set `split` to train, validation, test or all",
        error->message);
    return refuse_unless_begun(context->host, context->has_begun, TH_INVALID, error);
}

/* `*split` is 0 for all the names. */
static th_status choose_split(const split_picker *picker, const char *source, const char *first,
                              const split_survey *found, unsigned *split, th_error *error)
{
    unsigned wants = split_picker_wants(picker), fitting = wants & found->clear;
    bool insists = split_picker_insists(picker);
    *split = 0;
    if (picker->chosen == SPLIT_ALL)
        return TH_OK;
    unsigned named = found->seen & ~SPLIT_OTHER;
    if (found->is_uniform || !named) {
        bool fits = (named ? named : splits_of_lone_name(first)) & wants;
        return fits || !insists ? TH_OK : fail_absent(picker, source, error);
    }
    if (insists && !fitting)
        return fail_absent(picker, source, error);
    if (!insists && found->seen == SPLIT_TRAIN && wants == SPLIT_TRAIN)
        return TH_OK; /* further data beside the training data, and nothing that is held out */
    if (!insists && (found->vague || !fitting))
        return refuse_mixture(picker, source, found, error);
    *split = fitting & -fitting;
    return TH_OK;
}

th_status split_pick(split_picker *picker, const char *source, char *const *names, int64_t count,
                     bool *taken, th_error *error)
{
    const split_survey found = survey_names(names, count);
    unsigned split;
    TH_TRY(choose_split(picker, source, names[0], &found, &split, error));
    int64_t kept = 0;
    for (int64_t index = 0; index < count; index++) {
        taken[index] = !split || splits_of_name(names[index], found.common) == split;
        kept += taken[index];
    }
    if (kept == count || picker->chosen || picker->has_told)
        return TH_OK;
    th_error_set(
        error, "%.300s: %s takes the split \"%s\", %s of %s shards; `split` chooses another",
        source, section_of(picker), split_name(split), grouped(kept).text, grouped(count).text);
    picker->context->host->say(TH_LEVEL_INFO, error->message);
    picker->has_told = true;
    return TH_OK;
}
