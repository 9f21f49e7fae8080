/* JPEG through libjpeg-turbo, with the settings that Pillow leaves it at. */
#include <setjmp.h>

#include "exif.h"

#include <jpeglib.h>
/* After jpeglib.h, which says what the library was built with. */
#include <jerror.h>

enum {
    MAX_SCANS = 500, /* each scan of a progressive file, however short, is a pass over the image */
    ROWS_AT_ONCE = 16,
    MARGIN =
        8, /* columns beside a part, since subsampled colours are blended with their neighbours */
    CMYK_CHANNELS = 4,
    EXIF_MARKER = JPEG_APP0 + 1,
};

typedef struct jpeg_reader {
    struct jpeg_decompress_struct library; /* first, so that its address is the reader's */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    th_status status;
    th_error *error;
} jpeg_reader;

static _Noreturn void give_up(j_common_ptr library, th_status status, const char *cause)
{
    jpeg_reader *reader = (jpeg_reader *)library;
    reader->status = th_fail(reader->error, status, "%s", cause);
    longjmp(reader->escape, 1);
}

static void on_error(j_common_ptr library)
{
    char text[JMSG_LENGTH_MAX];
    library->err->format_message(library, text);
    give_up(library, library->err->msg_code == JERR_OUT_OF_MEMORY ? TH_NO_MEMORY : TH_DAMAGED,
            text);
}

/* After these two warnings the library would make up the missing pixels. */
static void on_message(j_common_ptr library, int level)
{
    (void)level;
    if (library->err->msg_code == JWRN_JPEG_EOF)
        give_up(library, TH_DAMAGED, TRUNCATED);
    if (library->err->msg_code == JWRN_HIT_MARKER)
        give_up(library, TH_DAMAGED, "a part of its pixels is missing");
}

static void on_progress(j_common_ptr library)
{
    if (((j_decompress_ptr)library)->input_scan_number > MAX_SCANS)
        give_up(library, TH_DAMAGED, "it has too many scans");
}

/* EXIF and XMP use the same marker. Of several EXIF blocks the first counts. */
static unsigned read_orientation(j_decompress_ptr library)
{
    static const char exif_start[] = "Exif", xmp_start[] = "http://ns.adobe.com/xap/1.0/";
    span exif = {0}, xmp = {0};
    for (jpeg_saved_marker_ptr at = library->marker_list; at; at = at->next) {
        const span block = {at->data, at->data_length};
        if (block.bytes >= sizeof xmp_start && !memcmp(block.data, xmp_start, sizeof xmp_start))
            xmp = block;
        if (block.bytes >= sizeof exif_start && !memcmp(block.data, exif_start, sizeof exif_start))
            exif = exif.data ? exif : block;
    }
    return orientation_of(exif_tag(exif), xmp_tag(xmp));
}

static th_extent transposed(th_extent size)
{
    return (th_extent){size.width, size.height};
}

/* The part is chosen in the upright image, and read from the stored one. */
static th_region stored_part(const decoding *job, th_extent size)
{
    bool is_on_side = job->orientation & TRANSPOSE;
    th_region part = job->sample->wanted_part(job->sample, is_on_side ? transposed(size) : size);
    if (is_on_side)
        part = (th_region){part.left, part.top, transposed(part.size)};
    if (job->orientation & MIRROR_ROWS)
        part.top = size.height - part.size.height - part.top;
    if (job->orientation & MIRROR_COLUMNS)
        part.left = size.width - part.size.width - part.left;
    return part;
}

/* All of a file that may be truncated is read, so that this shows whichever part is wanted. */
static th_region part_to_read(j_decompress_ptr library, const decoding *job, th_extent size)
{
    const uint8_t *end = job->file.data + job->file.bytes;
    bool is_closed = end[-2] == UINT8_MAX && end[-1] == JPEG_EOI;
    if (!job->sample->wanted_part || !is_closed || jpeg_has_multiple_scans(library))
        return (th_region){.size = size};
    return stored_part(job, size);
}

/* pixels: the whole image, of which at least `part` is set. */
static void read_rows(j_decompress_ptr library, th_region part, uint8_t *pixels)
{
    size_t stride = (size_t)library->output_width * library->output_components;
    JDIMENSION left = LARGER(part.left - MARGIN, 0);
    JDIMENSION width = SMALLER(part.left + part.size.width + MARGIN, library->output_width) - left;
    JDIMENSION bottom = part.top + part.size.height;
    jpeg_crop_scanline(library, &left, &width);
    jpeg_skip_scanlines(library, part.top);
    pixels += (size_t)left * library->output_components;
    while (library->output_scanline < bottom) {
        JSAMPROW rows[ROWS_AT_ONCE];
        JDIMENSION first = library->output_scanline, count = 0;
        for (; count < ROWS_AT_ONCE && first + count < bottom; count++)
            rows[count] = pixels + (first + count) * stride;
        jpeg_read_scanlines(library, rows, count);
    }
}

/* The inks are stored inverted, as Adobe's programs write them. Black's byte stays behind. */
static void inks_to_colours(uint8_t *pixels, int64_t count)
{
    for (; count > 0; count--, pixels += CMYK_CHANNELS)
        for (int channel = 0; channel < 3; channel++)
            pixels[channel] = (uint8_t)((pixels[channel] * pixels[3] + 127) / UINT8_MAX);
}

static th_status read_image(jpeg_reader *reader, decoding *job)
{
    j_decompress_ptr library = &reader->library;
    jpeg_create_decompress(library);
    library->progress = &reader->progress;
    jpeg_mem_src(library, job->file.data, job->file.bytes);
    if (job->reads_exif)
        jpeg_save_markers(library, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(library, TRUE);
    job->orientation = read_orientation(library);

    th_extent size = {library->image_height, library->image_width};
    TH_TRY(extent_check(size, TH_DAMAGED, reader->error));
    if (library->out_color_space == JCS_UNKNOWN)
        return th_fail(reader->error, TH_DAMAGED, "it has %d channels", library->num_components);
    void *pixels;
    TH_TRY(image_replace(job->sample, TH_UINT8, size, library->num_components, &pixels,
                         reader->error));
    jpeg_start_decompress(library);
    read_rows(library, part_to_read(library, job, size), pixels);
    if (library->out_color_space == JCS_CMYK)
        inks_to_colours(pixels, size.height * size.width);
    return TH_OK;
}

/* Apart from the reader's owner, whose variables a jump would leave indeterminate. */
static void read_or_escape(jpeg_reader *reader, decoding *job)
{
    if (setjmp(reader->escape) == 0)
        reader->status = read_image(reader, job);
}

th_status decode_jpeg(decoding *job, th_error *error)
{
    jpeg_reader reader = {.progress.progress_monitor = on_progress, .error = error};
    reader.library.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;
    read_or_escape(&reader, job);
    jpeg_destroy_decompress(&reader.library);
    return reader.status;
}
