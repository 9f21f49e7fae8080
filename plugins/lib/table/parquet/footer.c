#include "layout.h"

#define ENCRYPTED "is encrypted, which cannot be read; write it without encryption"

enum {
    MAGIC_BYTES = 4,
    TRAILER_BYTES = 8,     /* the footer's length, and the magic */
    TAIL_BYTES = 64 << 10, /* in which most footers fit */
    MOST_FOOTER_BYTES = 256 << 20,
    MOST_GROUPS = 1 << 20,
    MOST_CHUNKS = 1 << 22, /* of the chosen columns */
};

static th_status read_tail(const table *file, uint64_t bytes, byte_buffer *tail, th_error *error)
{
    const th_io *io = file->query->io;
    TH_TRY(bytes_resize(tail, bytes, error));
    return io->read_range(io, file->url, &file->object, file->object.bytes - bytes, bytes,
                          tail->data, error);
}

static th_status fetch_footer(const table *file, byte_buffer *tail, cursor *footer, th_error *error)
{
    TH_TRY(read_tail(file, smaller(file->object.bytes, TAIL_BYTES), tail, error));
    const uint8_t *trailer = tail->data + tail->bytes - TRAILER_BYTES;
    uint64_t bytes = little_endian(trailer, 4);
    if (memcmp(trailer + 4, "PARE", MAGIC_BYTES) == 0)
        return th_fail(error, TH_UNSUPPORTED, "%s: " ENCRYPTED, file->url);
    if (memcmp(trailer + 4, "PAR1", MAGIC_BYTES) != 0 ||
        MAGIC_BYTES + bytes + TRAILER_BYTES > file->object.bytes)
        return th_fail(error, TH_DAMAGED,
                       "%s: is truncated: it lacks Parquet's footer; fetch or write it again",
                       file->url);
    if (bytes > MOST_FOOTER_BYTES)
        return th_fail(error, TH_FAILED,
                       "%s: its footer takes more than 256 MiB; write it with larger row groups",
                       file->url);
    if (bytes + TRAILER_BYTES > tail->bytes)
        TH_TRY(read_tail(file, bytes + TRAILER_BYTES, tail, error));
    *footer = (cursor){tail->data + tail->bytes - TRAILER_BYTES - bytes, bytes, false};
    return TH_OK;
}

static bool is_member(const char *name, const char *holder, size_t bytes, const char *member)
{
    return strncmp(name, holder, bytes) == 0 && strcmp(name + bytes, member) == 0;
}

/* Gives the leaf NAME.bytes the name NAME where NAME.path is beside it, and returns that one's
 * place. */
static int64_t name_image(const string_list *names, int64_t place)
{
    char *name = names->items[place], *dot = strrchr(name, '.');
    if (!dot || strcmp(dot, ".bytes") != 0)
        return NO_PLACE;
    for (int64_t other = place + 1; other >= place - 1; other -= 2)
        if (other >= 0 && other < names->count &&
            is_member(names->items[other], name, dot - name, ".path")) {
            *dot = 0;
            return other;
        }
    return NO_PLACE;
}

static th_status choose_leaf(table *file, const byte_buffer *leaves, int64_t place, uint32_t column,
                             bool is_stand_in, th_error *error)
{
    const schema_leaf *leaf = (const schema_leaf *)leaves->data + place;
    const char *lacking = leaf->meaning == MEANS_TIME     ? "dates or times"
                          : leaf->depth > MOST_LIST_DEPTH ? "lists that are more than 5 deep"
                                                          : NULL;
    if (lacking)
        return th_fail(error, TH_UNSUPPORTED,
                       "%s: the column \"%.80s\" holds %s, which cannot be read; write them as "
                       "plain numbers",
                       file->url, file->facts.names[column], lacking);
    parquet_layout *layout = file->parquet;
    layout->leaves[layout->leaf_count++] = (chosen_leaf){*leaf, place, column, is_stand_in, {0}};
    return TH_OK;
}

static th_status choose_leaves(table *file, const byte_buffer *leaves, th_error *error)
{
    const string_list *header = &file->facts.header;
    int64_t *paths = malloc((header->count + 1) * sizeof *paths);
    if (!paths)
        return fail_memory(error);
    for (int64_t place = 0; place < header->count; place++)
        paths[place] = name_image(header, place);
    th_status status = columns_choose(file, error);
    for (uint32_t column = 0; column < file->query->column_count && status == TH_OK; column++) {
        int64_t place = file->places[column];
        if (place != NO_PLACE)
            status = choose_leaf(file, leaves, place, column, false, error);
        if (status == TH_OK && place != NO_PLACE && paths[place] != NO_PLACE)
            status = choose_leaf(file, leaves, paths[place], column, true, error);
    }
    free(paths);
    return status;
}

static void read_chunk_metadata(cursor *in, column_chunk *chunk)
{
    enum {
        CODEC = 4,
        VALUES = 5,
        UNPACKED_BYTES = 6,
        BYTES = 7,
        DATA_OFFSET = 9,
        DICTIONARY_OFFSET = 11,
    };
    int64_t fields[DICTIONARY_OFFSET + 1] = {0};
    thrift_integers(in, fields, TH_COUNT(fields));
    for (size_t id = 0; id < TH_COUNT(fields); id++)
        if (fields[id] < 0 || fields[id] > INT64_C(1) << 48) {
            cursor_fail(in);
            return;
        }
    int64_t dictionary = fields[DICTIONARY_OFFSET], as_numbers = fields[VALUES] * 8;
    chunk->codec = fields[CODEC];
    chunk->offset =
        dictionary > 0 && dictionary < fields[DATA_OFFSET] ? dictionary : fields[DATA_OFFSET];
    chunk->bytes = fields[BYTES];
    chunk->unpacked_bytes =
        fields[UNPACKED_BYTES] > as_numbers ? fields[UNPACKED_BYTES] : as_numbers;
}

static th_status add_chunk(const table *file, chosen_leaf *chosen, cursor *in, th_error *error)
{
    column_chunk chunk = {0};
    for (thrift_field field = {0}; thrift_next(in, &field);) {
        if (field.id == 1 && thrift_bytes(in, &field).left > 0)
            return th_fail(error, TH_UNSUPPORTED,
                           "%s: only describes other files; let `source` name those", file->url);
        if (field.id == 8)
            return th_fail(error, TH_UNSUPPORTED, "%s: the column \"%.80s\" " ENCRYPTED, file->url,
                           file->facts.names[chosen->column]);
        if (field.id == 3)
            read_chunk_metadata(in, &chunk);
        else if (field.id == 4 || field.id == 5)
            *(field.id == 4 ? &chunk.index_offset : &chunk.index_bytes) = thrift_count(in, &field);
        else if (field.id != 1)
            thrift_skip(in, &field);
    }
    if ((uint64_t)(chunk.offset + chunk.bytes) > file->object.bytes)
        cursor_fail(in);
    return bytes_append(&chosen->chunks, &chunk, sizeof chunk, error);
}

/* `starts` has room for a cursor for each of the schema's leaves. */
static th_status add_group(const table *file, cursor *in, cursor *starts, th_error *error)
{
    parquet_layout *layout = file->parquet;
    int64_t end = layout_group_start(layout, layout->group_count), rows = 0, chunks = -1;
    for (thrift_field field = {0}; thrift_next(in, &field);) {
        if (field.id == 3)
            rows = thrift_count(in, &field);
        else if (field.id != 1)
            thrift_skip(in, &field);
        else if ((chunks = thrift_structs(in, &field)) != file->facts.header.count)
            cursor_fail(in);
        for (int64_t place = 0; field.id == 1 && place < chunks && !in->failed; place++) {
            starts[place] = *in;
            thrift_integers(in, NULL, 0);
        }
    }
    end += rows;
    if (chunks < 0 || end > INT64_C(1) << 40)
        cursor_fail(in);
    if (rows == 0)
        return TH_OK;
    for (uint32_t index = 0; index < layout->leaf_count && !in->failed; index++) {
        cursor own = starts[layout->leaves[index].place];
        TH_TRY(add_chunk(file, &layout->leaves[index], &own, error));
        if (own.failed)
            cursor_fail(in);
    }
    layout->group_count++;
    return bytes_append(&layout->group_starts, &end, sizeof end, error);
}

static th_status read_groups(const table *file, cursor *in, int64_t count, th_error *error)
{
    if (count > MOST_GROUPS || count * file->parquet->leaf_count > MOST_CHUNKS)
        return th_fail(error, TH_FAILED, "%s: has %s row groups; write it with larger ones",
                       file->url, grouped(count).text);
    cursor *starts = calloc(file->facts.header.count + 1, sizeof *starts);
    th_status status = starts ? TH_OK : fail_memory(error);
    for (int64_t group = 0; group < count && status == TH_OK && !in->failed; group++)
        status = add_group(file, in, starts, error);
    free(starts);
    return status;
}

static th_status read_schema(table *file, cursor *in, int64_t count, th_error *error)
{
    byte_buffer leaves = {0};
    th_status status = schema_read(in, count, &leaves, &file->facts.header, error);
    if (status != TH_OK)
        th_error_set(error, "%s: %s", file->url, error->message);
    else if (!in->failed)
        status = choose_leaves(file, &leaves, error);
    free(leaves.data);
    return status;
}

static th_status read_key_values(table *file, cursor *in, int64_t count, th_error *error)
{
    static const char wanted[] = "huggingface";
    cursor json = {0};
    for (int64_t pair = 0; pair < count && !in->failed; pair++) {
        cursor key = {0}, value = {0};
        for (thrift_field field = {0}; thrift_next(in, &field);)
            *(field.id == 1 ? &key : &value) = thrift_bytes(in, &field);
        if (key.left == strlen(wanted) && memcmp(key.at, wanted, key.left) == 0)
            json = value;
    }
    return json.left > 0 ? features_read(file, json, error) : TH_OK;
}

static th_status read_footer(table *file, cursor *in, th_error *error)
{
    enum {
        SCHEMA = 2,
        ROWS = 3,
        GROUPS = 4,
        KEY_VALUES = 5,
    };
    uint16_t last = 0; /* the fields come once and in order, and the others need the schema */
    bool has_schema = false;
    int64_t rows = -1;
    for (thrift_field field = {0}; thrift_next(in, &field); last = field.id) {
        has_schema |= field.id == SCHEMA;
        if (field.id <= last || (field.id > SCHEMA && !has_schema))
            cursor_fail(in);
        else if (field.id == SCHEMA)
            TH_TRY(read_schema(file, in, thrift_structs(in, &field), error));
        else if (field.id == ROWS)
            rows = thrift_count(in, &field);
        else if (field.id == GROUPS)
            TH_TRY(read_groups(file, in, thrift_structs(in, &field), error));
        else if (field.id == KEY_VALUES)
            TH_TRY(read_key_values(file, in, thrift_structs(in, &field), error));
        else
            thrift_skip(in, &field);
    }
    if (in->failed || rows != layout_rows(file->parquet))
        return th_fail(error, TH_DAMAGED, "%s: its footer is damaged; fetch or write it again",
                       file->url);
    return TH_OK;
}

th_status parquet_describe(table *file, th_error *error)
{
    parquet_layout *layout = file->parquet = calloc(1, sizeof *layout);
    if (!layout ||
        !(layout->leaves = calloc(2 * (size_t)file->query->column_count + 1, sizeof(chosen_leaf))))
        return fail_memory(error);
    TH_TRY(bytes_append(&layout->group_starts, &(int64_t){0}, sizeof(int64_t), error));
    byte_buffer tail = {0};
    cursor footer;
    th_status status = fetch_footer(file, &tail, &footer, error);
    if (status == TH_OK)
        status = read_footer(file, &footer, error);
    free(tail.data);
    return status;
}

void parquet_forget(table *file)
{
    parquet_layout *layout = file->parquet;
    if (!layout)
        return;
    for (uint32_t index = 0; index < layout->leaf_count; index++) {
        chosen_leaf *chosen = &layout->leaves[index];
        for (uint64_t group = 0; group < chosen->chunks.bytes / sizeof(column_chunk); group++)
            free(leaf_chunk(chosen, (int64_t)group)->marks.data);
        free(chosen->chunks.data);
    }
    free(layout->leaves);
    free(layout->group_starts.data);
    free(layout);
    file->parquet = NULL;
}
