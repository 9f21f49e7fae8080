/* Every pre-tokenizer is a row of three kinds of step: a split by a pattern, a space in front, and
 * the bytes as characters. */
#include <ctype.h>

#include "stages.h"

#define GPT2_PATTERN                                                                               \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define PUNCTUATION "\\p{P}!-/:-@\\[-`{-~"
#define WORD "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\\p{Join_Control}"

typedef struct splitter_step step;

static th_status add_step(splitter *self, step one, th_error *error)
{
    if (self->count == MOST_STEPS) {
        pcre2_code_free(one.pattern);
        return th_fail(error, TH_UNSUPPORTED, "has a pre-tokenizer of over %d steps", MOST_STEPS);
    }
    self->steps[self->count++] = one;
    return TH_OK;
}

/* The file's patterns are Oniguruma's. Whether PCRE2 takes what is next for something else. */
static bool differs_in_pcre2(const char *at, bool in_class)
{
    if (*at == '\\')
        return at[1] && strchr("wWbBhHvVQKGNX", at[1]);
    if (in_class)
        return *at == '[' || (*at == '&' && at[1] == '&');
    size_t count_bytes = *at == '{' ? strspn(at + 1, "0123456789,") : 0;
    return strncmp(at, "(*", 2) == 0 || strncmp(at, "(?m", 3) == 0 ||
           (count_bytes && (at[1] == ',' || strncmp(at + 1 + count_bytes, "}+", 2) == 0));
}

/* PCRE2's \s also takes U+180E. */
static th_status translate(const char *pattern, byte_buffer *into, th_error *error)
{
    bool in_class = false;
    TH_TRY(bytes_resize(into, 0, error));
    for (const char *at = pattern; *at;) {
        if (differs_in_pcre2(at, in_class))
            return th_fail(error, TH_UNSUPPORTED,
                           "has a Split whose pattern trainhost cannot follow, from \"%.20s\" on",
                           at);
        size_t bytes = *at == '\\' && at[1] ? 2 : 1;
        in_class = *at == '[' || (in_class && *at != ']');
        if (bytes == 2 && tolower((uint8_t)at[1]) == 's') {
            const char *space = at[1] == 's' ? "\\p{White_Space}" : "\\P{White_Space}";
            TH_TRY(bytes_append(into, space, strlen(space), error));
        } else
            TH_TRY(bytes_append(into, at, bytes, error));
        at += bytes;
    }
    return TH_OK;
}

static th_status compile(const char *pattern, uint32_t options, step *one, th_error *error)
{
    int fault;
    PCRE2_SIZE place;
    one->pattern = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF | options,
                                 &fault, &place, NULL);
    if (one->pattern) {
        size_t bytes = 0;
        pcre2_jit_compile(one->pattern,
                          PCRE2_JIT_COMPLETE); /* where that fails, it is only slower */
        pcre2_pattern_info(one->pattern, PCRE2_INFO_JITSIZE, &bytes);
        one->is_native = bytes > 0;
        return TH_OK;
    }
    PCRE2_UCHAR cause[128];
    pcre2_get_error_message(fault, cause, sizeof cause);
    return th_fail(error, TH_UNSUPPORTED, "has a Split whose pattern PCRE2 refuses: %s", cause);
}

static th_status add_pattern(splitter *self, const char *pattern, step one, th_error *error)
{
    byte_buffer own = {0};
    th_status status = translate(pattern, &own, error);
    if (status == TH_OK)
        status = compile((const char *)own.data,
                         PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &one, error);
    free(own.data);
    return status == TH_OK ? add_step(self, one, error) : status;
}

static th_status read_behavior(const json_t *part, step *one, th_error *error)
{
    const char *behavior = json_text_of(part, "behavior");
    bool removes = behavior && strcmp(behavior, "Removed") == 0;
    if (behavior && !removes && strcmp(behavior, "Isolated") != 0)
        return stage_refuse("pre-tokenizer's behavior", behavior, error);
    bool inverts = json_flag_of(part, "invert", false);
    *one = (step){.drops_matches = removes && !inverts, .drops_gaps = removes && inverts};
    return TH_OK;
}

static th_status read_split(splitter *self, const json_t *part, th_error *error)
{
    const json_t *given = json_object_get(part, "pattern");
    const char *pattern = json_text_of(given, "Regex"), *literal = json_text_of(given, "String");
    step one;
    TH_TRY(read_behavior(part, &one, error));
    if (json_is_kind(part, "Punctuation"))
        pattern = "[" PUNCTUATION "]";
    if (pattern)
        return add_pattern(self, pattern, one, error);
    if (!literal)
        return th_fail(error, TH_DAMAGED, "has a Split without a pattern");
    TH_TRY(compile(literal, PCRE2_LITERAL, &one, error));
    return add_step(self, one, error);
}

static th_status read_byte_level(splitter *self, const json_t *part, th_error *error)
{
    if (json_flag_of(part, "add_prefix_space", true))
        TH_TRY(add_step(self, (step){.kind = STEP_PREFIX_SPACE}, error));
    if (json_flag_of(part, "use_regex", true))
        TH_TRY(add_pattern(self, GPT2_PATTERN, (step){0}, error));
    for (int i = 0; i < self->count; i++)
        if (self->steps[i].kind == STEP_BYTES)
            return stage_refuse("pre-tokenizer", "ByteLevel twice", error);
    return add_step(self, (step){.kind = STEP_BYTES}, error);
}

static th_status read_one(void *self, const json_t *part, th_error *error)
{
    const step matches_only = {.drops_gaps = true};
    if (json_is_kind(part, "ByteLevel"))
        return read_byte_level(self, part, error);
    if (json_is_kind(part, "Split") || json_is_kind(part, "Punctuation"))
        return read_split(self, part, error);
    if (json_is_kind(part, "Digits"))
        return add_pattern(self,
                           json_flag_of(part, "individual_digits", false) ? "\\p{N}" : "\\p{N}+",
                           (step){0}, error);
    if (json_is_kind(part, "BertPreTokenizer"))
        return add_pattern(self, "[" PUNCTUATION "]|[^" PUNCTUATION "\\s]+", matches_only, error);
    if (json_is_kind(part, "Whitespace"))
        return add_pattern(self, "[" WORD "]+|[^" WORD "\\s]+", matches_only, error);
    if (json_is_kind(part, "WhitespaceSplit"))
        return add_pattern(self, "\\S+", matches_only, error);
    return stage_refuse("pre-tokenizer", json_text_of(part, "type"), error);
}

th_status splitter_read(splitter *self, const json_t *part, th_error *error)
{
    return stage_read_each(part, "pretokenizers", read_one, self, error);
}

void splitter_free(splitter *self)
{
    for (int i = 0; i < self->count; i++)
        pcre2_code_free(self->steps[i].pattern);
}

static th_status apply_from(const tokenizer *self, int index, text_view text, token_scratch *work,
                            th_error *error);

static th_status split(const tokenizer *self, int index, text_view text, token_scratch *work,
                       th_error *error)
{
    const step *one = &self->splitter.steps[index];
    const PCRE2_SIZE *found = pcre2_get_ovector_pointer(work->match);
    uint64_t done = 0;
    for (uint64_t from = 0; from < text.bytes;) {
        int result = (one->is_native ? pcre2_jit_match : pcre2_match)(
            one->pattern, text.at, text.bytes, from, PCRE2_NO_UTF_CHECK, work->match, NULL);
        if (result == PCRE2_ERROR_NOMATCH)
            break;
        if (result < 0)
            return th_fail(error, TH_FAILED, "takes the tokenizer's pattern past PCRE2's limits");
        uint64_t start = found[0], end = found[1];
        if (!one->drops_gaps)
            TH_TRY(apply_from(self, index + 1, view_between(text, done, start), work, error));
        if (!one->drops_matches)
            TH_TRY(apply_from(self, index + 1, view_between(text, start, end), work, error));
        from = done = end;
        if (start == end && end < text.bytes)
            character_next(text, &from);
    }
    return one->drops_gaps
               ? TH_OK
               : apply_from(self, index + 1, view_between(text, done, text.bytes), work, error);
}

static th_status write_bytes_as_characters(text_view text, byte_buffer *into, th_error *error)
{
    TH_TRY(bytes_resize(into, text.bytes * 2, error));
    uint8_t *next = into->data;
    for (uint64_t at = 0; at < text.bytes; at++)
        if (text.at[at] > ' ' && text.at[at] <= '~')
            *next++ = text.at[at];
        else {
            int32_t character = character_of_byte(text.at[at]); /* two bytes in UTF-8 */
            *next++ = (uint8_t)(0xC0 | character >> 6);
            *next++ = (uint8_t)(0x80 | (character & 0x3F));
        }
    into->bytes = next - into->data;
    return TH_OK;
}

static th_status apply_from(const tokenizer *self, int index, text_view text, token_scratch *work,
                            th_error *error)
{
    if (!text.bytes)
        return TH_OK;
    if (index == self->splitter.count) {
        TH_TRY(self->encode_word(self, text, work, error));
        return work->marks_words ? scratch_add_id(work, WORD_END, error) : TH_OK;
    }
    byte_buffer *rewritten = &work->rewritten[index];
    switch (self->splitter.steps[index].kind) {
    case STEP_SPLIT:
        return split(self, index, text, work, error);
    case STEP_PREFIX_SPACE:
        TH_TRY(bytes_assign(rewritten, " ", *text.at != ' ', error));
        TH_TRY(bytes_append(rewritten, text.at, text.bytes, error));
        break;
    case STEP_BYTES:
        TH_TRY(write_bytes_as_characters(text, rewritten, error));
    }
    return apply_from(self, index + 1, view_of_buffer(rewritten), work, error);
}

th_status splitter_apply(const tokenizer *self, text_view text, token_scratch *work,
                         th_error *error)
{
    return apply_from(self, 0, text, work, error);
}
