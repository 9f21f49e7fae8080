/* WebDataset: tars in which adjacent files that share a name up to its first dot are one sample. */
#include <ctype.h>

#include "dataset/gzip.h"
#include "dataset/numbers.h"
#include "dataset/shard_set.h"
#include "tar.h"

enum warning {
    WARNED_OF_LINK = 1,
    WARNED_OF_SURPLUS = 2,
};

#define USUAL_INPUT "jpg;jpeg;png;ppm;webp;pgm;input.npy;jfif;bmp;gif;tif;tiff;avif;heic;heif"
#define USUAL_TARGET "cls;target.npy"
#define USUAL_MASK "target.npy;mask.png;mask.gif;mask.tif;mask.tiff;mask.npy;seg.png"

static const th_option *const options[] = {
    SHARD_SET_OPTIONS(USUAL_INPUT, USUAL_TARGET),
    NULL,
};

static bool is_shard(const char *name)
{
    return string_ends_with(name, ".tar;.tgz;.tar.gz;.tar.bz2;.tar.xz;.tar.zst;.tar.zstd");
}

static void warn_once(shard_set *set, enum warning which, const th_error *text)
{
    if (!(atomic_fetch_or(&set->warned, which) & which))
        set->host->say(TH_LEVEL_WARNING, text->message);
}

/* The dot that ends the key, or NULL for a member that belongs to no sample. */
static char *find_key_end(char *name)
{
    size_t first = strcspn(name, "/");
    if (first >= 4 && strncmp(name, "__", 2) == 0 && strncmp(name + first - 2, "__", 2) == 0)
        return NULL;
    char *slash = strrchr(name, '/'), *last = slash ? slash + 1 : name;
    return *last == '.' ? NULL : strchr(last, '.');
}

static th_status unpack_field(const sample *record, sample_field *one, th_error *error)
{
    byte_stream *stream;
    byte_buffer unpacked = {0};
    th_status status = stream_over("is gzip", one->stored.data, one->stored.bytes, &stream, error);
    uint64_t limit = record->rules->most_bytes;
    if (status == TH_OK && gzip_stated_bytes(stream) > limit)
        status = th_fail(error, TH_DAMAGED, "is gzip that is cut, or unpacks to more than %s bytes",
                         grouped(limit).text);
    if (status == TH_OK)
        status = gzip_unpack(&stream, error);
    if (status == TH_OK)
        status = stream_read_rest(stream, limit, &unpacked, error);
    stream_close(stream);
    free(one->stored.data);
    one->stored = unpacked;
    sample_set_bytes(one, unpacked.data, unpacked.bytes);
    return status;
}

static th_status decode_field(const sample *record, sample_field *one, const void *user,
                              th_error *error)
{
    (void)user;
    if (string_ends_with(one->field.name, ".gz"))
        TH_TRY(unpack_field(record, one, error));
    if (!string_ends_with(one->field.name, "npy;npy.gz"))
        return TH_OK;
    stored_numbers numbers;
    TH_TRY(npy_parse(one->stored.data, one->stored.bytes, &numbers, error));
    return numbers_convert(&numbers, &one->converted, &one->field.array, error);
}

static th_status finish_sample(sample *record, th_error *error)
{
    return record->count > 0 ? sample_emit(record, decode_field, NULL, error) : TH_OK;
}

static th_status add_member(tar_reader *tar, char *dot, sample *record, th_error *error)
{
    const char *key = (const char *)tar->name.data;
    size_t key_bytes = dot - key;
    if (key_bytes != record->key.bytes || memcmp(key, record->key.data, key_bytes) != 0) {
        TH_TRY(finish_sample(record, error));
        TH_TRY(sample_begin(record, key, key_bytes, error));
    }
    uint64_t bytes = tar->bytes, limit = record->rules->most_bytes;
    for (uint32_t index = 0; index < record->count; index++)
        bytes += record->fields[index].stored.bytes;
    if (bytes > limit)
        return sample_place_error(record, NULL, sample_fail_size(bytes, limit, error), error);

    for (char *at = dot + 1; *at; at++)
        *at = (char)tolower((uint8_t)*at);
    sample_field *one;
    TH_TRY(sample_add(record, dot + 1, strlen(dot + 1), &one, error));
    TH_TRY(bytes_resize(&one->stored, tar->bytes, error));
    sample_set_bytes(one, one->stored.data, tar->bytes);
    return tar_read(tar, one->stored.data, error);
}

static th_status read_surplus(shard_set *set, tar_reader *tar, const char *url, th_error *error)
{
    tar_surplus surplus;
    TH_TRY(
        tar_find_surplus(tar, set->has_begun ? UINT64_MAX : MOST_SURPLUS_BYTES, &surplus, error));
    if (surplus == SURPLUS_TOO_LONG)
        return th_fail(error, TH_FAILED,
                       "%s: more than %s bytes follow its end marker; where tars were joined with "
                       "cat, keep them as separate shards",
                       url, grouped(MOST_SURPLUS_BYTES).text);
    if (surplus == SURPLUS_DATA) {
        th_error_set(error, "%s: what follows its end marker, perhaps a second tar, is ignored",
                     url);
        warn_once(set, WARNED_OF_SURPLUS, error);
    }
    return TH_OK;
}

static th_status read_members(shard_set *set, tar_reader *tar, sample *record, th_error *error)
{
    for (;;) {
        TH_TRY(tar_next(tar, error));
        if (tar->kind == MEMBER_END)
            break;
        char *dot = find_key_end((char *)tar->name.data);
        if (dot && tar->kind == MEMBER_FILE)
            TH_TRY(add_member(tar, dot, record, error));
        if (dot && tar->kind == MEMBER_LINK) {
            th_error_set(error,
                         "%s: \"%s\" is a link, and links are skipped; to store their content, "
                         "give tar --dereference --hard-dereference",
                         record->url, (const char *)tar->name.data);
            warn_once(set, WARNED_OF_LINK, error);
        }
    }
    TH_TRY(read_surplus(set, tar, record->url, error));
    return finish_sample(record, error);
}

static th_status read_tar(shard_set *set, byte_stream **stream, sample *record, th_error *error)
{
    record->advice =
        "a sample's files must be adjacent in the tar (tar --sort=name), a key ends at "
        "the first dot, and `input` and `target` choose the fields";
    record->has_paths = true;
    TH_TRY(unpack_by_content(stream, error));
    tar_reader tar;
    th_status status = tar_open(&tar, *stream, error);
    if (status == TH_OK)
        status = read_members(set, &tar, record, error);
    tar_close(&tar);
    return status;
}

static th_status create(const th_dataset_context *context, void **dataset, th_dataset_info *info,
                        th_error *error)
{
    static const shard_format format = {
        {USUAL_INPUT, USUAL_TARGET, USUAL_MASK}, is_shard, read_tar, NULL};
    return shard_set_create(&format, context, dataset, info, error);
}

static const th_dataset table = {
    .size = sizeof table,
    .flags = TH_DATASET_ENCODED,
    .create = create,
    .destroy = shard_set_destroy,
    .describe_shard = shard_set_describe,
    .read_shard = shard_set_read,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_DATASET, .name = "webdataset", .options = options,
                    .table = &table, .summary = "tar shards, plain or compressed"))
