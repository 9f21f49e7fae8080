#include "id_file.h"

#include <inttypes.h>

#include "dataset/location.h"
#include "dataset/numbers.h"
#include "dataset/stream.h"

#define HEAD_BYTES 4096
#define LLMC_HEADER_BYTES 1024
#define NOTE_FORM "%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64

/* Its header starts with three int32: one of these marks, a version and the number of ids. */
static const struct llmc_kind {
    uint32_t mark;
    int64_t width, vocabulary;
} llmc_kinds[] = {{20240520, 2, 50257}, {20240801, 4, 128256}};

/* The messages of these complete "the file ...". */

static th_status check_count(const id_file *file, uint64_t stated, th_error *error)
{
    uint64_t bytes = file->object.bytes - smaller(file->start, file->object.bytes);
    if (file->object.bytes >= (uint64_t)file->start && bytes % file->width == 0 &&
        bytes / file->width == stated)
        return TH_OK;
    return th_fail(error, TH_DAMAGED,
                   "has %s bytes of ids, but its header says %s ids of %" PRId64
                   " bytes; write or copy it again",
                   grouped(bytes).text, grouped(stated).text, file->width);
}

static th_status read_npy(id_file *file, const uint8_t *head, uint64_t bytes, th_error *error)
{
    stored_numbers numbers;
    TH_TRY(npy_parse(head, bytes, &numbers, error));
    uint32_t width = numbers.width;
    if ((numbers.kind != 'u' && numbers.kind != 'i') || !width || width > 8 ||
        (width & (width - 1)))
        return th_fail(error, TH_INVALID, "does not hold integers; save ids.astype(np.uint32)");
    if (numbers.shape.rank != 1)
        return th_fail(error, TH_INVALID,
                       "has %u dimensions, but `tokens` reads one run of ids; save ids.ravel()",
                       numbers.shape.rank);
    file->start = numbers.data - head;
    file->width = width;
    file->is_signed = numbers.kind == 'i';
    return check_count(file, numbers.shape.dims[0], error);
}

/* Small ids of four bytes look like pairs of two, of which the second is 0. */
static bool looks_wider(const uint8_t *head, uint64_t bytes)
{
    uint64_t low = 0, high = 0;
    for (uint64_t at = 0; at + 4 <= bytes; at += 4) {
        low |= little_endian(head + at, 2);
        high |= little_endian(head + at + 2, 2);
    }
    return bytes >= 64 && low && !high;
}

static th_status read_bare(id_file *file, const uint8_t *head, uint64_t bytes, bare_form bare,
                           th_error *error)
{
    file->width = bare.width;
    if (!bare.is_chosen && !location_ends_with(file->url, ".bin"))
        return th_fail(error, TH_INVALID,
                       "is no .npy or .bin file; set `dtype` if it holds bare ids, or `plugin = "
                       "text` if it is text");
    if (!bare.is_chosen && bare.width == 2 && looks_wider(head, bytes))
        return th_fail(
            error, TH_INVALID,
            "has 0 for every second id as uint16, so it may hold wider ones; set `dtype`");
    if (file->object.bytes % bare.width)
        return th_fail(error, TH_DAMAGED,
                       "ends inside an id of %" PRId64 " bytes; set `dtype`, or copy it again",
                       bare.width);
    return TH_OK;
}

static th_status read_head(id_file *file, const uint8_t *head, uint64_t bytes, bare_form bare,
                           th_error *error)
{
    file->hash = (int64_t)(bytes_hash(0, head, bytes) >> 1);
    if (location_ends_with(file->url, ".npy") || (bytes >= 6 && memcmp(head, "\x93NUMPY", 6) == 0))
        return read_npy(file, head, bytes, error);
    for (size_t i = 0; i < TH_COUNT(llmc_kinds) && bytes >= 12; i++)
        if (little_endian(head, 4) == llmc_kinds[i].mark) {
            file->start = LLMC_HEADER_BYTES;
            file->width = llmc_kinds[i].width;
            file->vocabulary = llmc_kinds[i].vocabulary;
            return check_count(file, little_endian(head + 8, 4), error);
        }
    return read_bare(file, head, bytes, bare, error);
}

static bool read_note(id_file *file, const char *note)
{
    int64_t *facts[] = {&file->start, &file->width, &file->is_signed, &file->vocabulary,
                        &file->hash};
    for (size_t i = 0; i < TH_COUNT(facts); i++) {
        char *end;
        *facts[i] = strtoll(note, &end, 10);
        note = end;
    }
    return file->start >= 0 && (uint64_t)file->start <= file->object.bytes && file->width >= 1 &&
           file->width <= 8;
}

th_status id_file_open(id_file *file, const th_dataset_context *context, bare_form bare,
                       th_error *error)
{
    const th_survey *survey = context->survey;
    file->object.size = sizeof file->object;
    TH_TRY(context->io->stat(context->io, file->url, &file->object, error));
    char topic[32], note[128];
    snprintf(topic, sizeof topic, "tokens 1 %" PRId64, bare.width);
    const char *known = survey->recall(survey, file->url, &file->object, topic);
    id_file recalled = *file;
    if (known && read_note(&recalled, known)) {
        *file = recalled;
        return TH_OK;
    }
    uint8_t head[HEAD_BYTES];
    uint64_t bytes = smaller(sizeof head, file->object.bytes);
    TH_TRY(context->io->read_range(context->io, file->url, &file->object, 0, bytes, head, error));
    th_status status = read_head(file, head, bytes, bare, error);
    if (status != TH_OK)
        return th_fail(error, status, "%s: %s", file->url, error->message);
    snprintf(note, sizeof note, NOTE_FORM, file->start, file->width, file->is_signed,
             file->vocabulary, file->hash);
    survey->keep(survey, file->url, &file->object, topic, note);
    return TH_OK;
}

static th_status pass_ids(const id_file *file, byte_stream *stream, index_range ids,
                          int64_t vocabulary, block_cutter *cutter, th_error *error)
{
    enum {
        AT_ONCE = 1024
    };
    uint64_t sign = file->is_signed ? UINT64_C(1) << (8 * file->width - 1) : 0;
    for (; ids.first < ids.end; ids.first += AT_ONCE) {
        uint8_t stored[AT_ONCE * 8];
        int64_t read[AT_ONCE], count = (int64_t)smaller(AT_ONCE, ids.end - ids.first);
        TH_TRY(stream_read(stream, stored, count * file->width, &(uint64_t){0}, error));
        for (int64_t i = 0; i < count; i++) {
            read[i] =
                (int64_t)((little_endian(stored + i * file->width, file->width) ^ sign) - sign);
            if (read[i] < 0 || read[i] >= vocabulary)
                return th_fail(
                    error, TH_INVALID,
                    "%s: its token %s has the id %" PRId64 ", but the vocabulary has %s; "
                    "check `tokenizer`, `vocabulary` and `dtype`",
                    file->url, grouped(ids.first + i).text, read[i], grouped(vocabulary).text);
        }
        TH_TRY(block_cutter_add(cutter, read, count, error));
    }
    return TH_OK;
}

th_status id_file_read(const id_file *file, const th_io *io, index_range ids, int64_t vocabulary,
                       block_cutter *cutter, th_error *error)
{
    byte_stream *stream;
    th_status status =
        stream_open_range(io, file->url, &file->object, file->start + ids.first * file->width,
                          (ids.end - ids.first) * file->width, &stream, error);
    if (status == TH_OK)
        status = pass_ids(file, stream, ids, vocabulary, cutter, error);
    stream_close(stream);
    return status;
}
