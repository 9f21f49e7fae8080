/* HEIC through libheif: the primary image. The library crops and turns it as its boxes say, and its
 * EXIF only repeats them. */
#include <endian.h>
#include <libheif/heif.h>

#include "../formats.h"

enum {
    BOX_HEAD_BYTES = 8, /* a length and a name */
    VERSION_BYTES = 4,
    SQUARE_SIDE = 8192, /* of an image of TH_MAX_PIXELS */
    PADDING = 64,       /* that the codec may add to a side */
};

typedef struct heif_file {
    uint8_t *content;
    struct heif_context *library;
    struct heif_decoding_options *options;
    struct heif_image_handle *primary;
    struct heif_image *decoded;
} heif_file;

__attribute__((constructor)) static void start_library(void)
{
    heif_init(NULL);
}

static th_status translate(struct heif_error result, th_error *error)
{
    if (result.code == heif_error_Ok)
        return TH_OK;
    if (result.subcode == heif_suberror_End_of_data)
        return th_fail(error, TH_DAMAGED, TRUNCATED);
    bool lacks_memory = result.code == heif_error_Memory_allocation_error &&
                        result.subcode != heif_suberror_Security_limit_exceeded;
    return th_fail(error, lacks_memory ? TH_NO_MEMORY : TH_DAMAGED, "%.*s",
                   (int)strcspn(result.message, "\n"), result.message);
}

/* The photos of iOS 18 have an item `tmap`, which shares the image's metadata and auxiliary images.
 * Before 1.18 the library refuses them for that, so those references get a name that it ignores.
 * Goes through the boxes from `at` to `end`. */
static void hide_references(uint8_t *at, const uint8_t *end)
{
    for (uint32_t bytes; end - at >= BOX_HEAD_BYTES; at += bytes) {
        memcpy(&bytes, at, sizeof bytes);
        bytes = be32toh(bytes);
        uint8_t *name = at + sizeof bytes;
        if (bytes < BOX_HEAD_BYTES || bytes > end - at)
            return;
        if (memcmp(name, "cdsc", 4) == 0 || memcmp(name, "auxl", 4) == 0)
            *name = '_';
        bool is_affected = memcmp(name, "meta", 4) == 0 && memmem(at, bytes, "tmap", 4);
        if (is_affected || memcmp(name, "iref", 4) == 0) { /* go inside */
            end = at + bytes;
            bytes = SMALLER(bytes, BOX_HEAD_BYTES + VERSION_BYTES);
        }
    }
}

static th_status copy_pixels(const struct heif_image *decoded, th_sample *sample, th_error *error)
{
    th_extent size = {heif_image_get_primary_height(decoded),
                      heif_image_get_primary_width(decoded)};
    TH_TRY(extent_check(size, TH_DAMAGED, error));
    int stride;
    const uint8_t *in = heif_image_get_plane_readonly(decoded, heif_channel_interleaved, &stride);
    if (!in)
        return th_fail(error, TH_DAMAGED, "its pixels are malformed");
    void *pixels;
    TH_TRY(image_replace(sample, TH_UINT8, size, 3, &pixels, error));
    for (int64_t row = 0; row < size.height; row++)
        memcpy((uint8_t *)pixels + row * 3 * size.width, in + row * stride, 3 * size.width);
    return TH_OK;
}

static th_status read_image(heif_file *file, decoding *job, th_error *error)
{
    if (!file->content || !file->library || !file->options)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    memcpy(file->content, job->file.data, job->file.bytes);
    hide_references(file->content, file->content + job->file.bytes);
    heif_context_set_max_decoding_threads(file->library, 0);
    file->options->convert_hdr_to_8bit = true;
    TH_TRY(translate(heif_context_read_from_memory_without_copy(file->library, file->content,
                                                                job->file.bytes, NULL),
                     error));
    TH_TRY(translate(heif_context_get_primary_image_handle(file->library, &file->primary), error));
    th_extent size = {heif_image_handle_get_ispe_height(file->primary),
                      heif_image_handle_get_ispe_width(file->primary)};
    TH_TRY(extent_check(size, TH_DAMAGED, error));
    /* For the tiles and the codec's frames, which have sizes of their own. */
    int64_t longest = LARGER(SQUARE_SIDE, LARGER(size.height, size.width));
    heif_context_set_maximum_image_size_limit(file->library, (int)longest + PADDING);
    TH_TRY(translate(heif_decode_image(file->primary, &file->decoded, heif_colorspace_RGB,
                                       heif_chroma_interleaved_RGB, file->options),
                     error));
    return copy_pixels(file->decoded, job->sample, error);
}

th_status heif_decoder(decoding *job, th_error *error)
{
    if (!heif_have_decoder_for_format(heif_compression_HEVC))
        return th_fail(error, TH_UNSUPPORTED,
                       "libheif has no decoder of HEVC; install libheif-plugin-libde265");
    heif_file file = {.content = malloc(job->file.bytes),
                      .library = heif_context_alloc(),
                      .options = heif_decoding_options_alloc()};
    th_status status = read_image(&file, job, error);
    heif_image_release(file.decoded);
    heif_image_handle_release(file.primary);
    heif_decoding_options_free(file.options);
    heif_context_free(file.library);
    free(file.content);
    return status;
}
