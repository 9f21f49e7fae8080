/* TIFF through libtiff: the first page, always upright, as in Pillow. */
#include "../exif.h"
#include "tiff_page.h"

typedef struct tiff_file {
    span bytes;
    uint64_t position;
    th_error *error;
    bool has_failed, ends_early;
} tiff_file;

static tmsize_t read_bytes(thandle_t handle, void *into, tmsize_t wanted)
{
    tiff_file *file = handle;
    size_t start = SMALLER(file->position, file->bytes.bytes);
    size_t bytes = SMALLER((size_t)wanted, file->bytes.bytes - start);
    memcpy(into, file->bytes.data + start, bytes);
    file->position += bytes;
    file->ends_early = bytes < (size_t)wanted;
    return (tmsize_t)bytes;
}

static tmsize_t write_nothing(thandle_t handle, void *from, tmsize_t bytes)
{
    (void)handle, (void)from, (void)bytes;
    return -1;
}

static toff_t count_bytes(thandle_t handle)
{
    return ((tiff_file *)handle)->bytes.bytes;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence)
{
    tiff_file *file = handle;
    uint64_t base = whence == SEEK_SET   ? 0
                    : whence == SEEK_CUR ? file->position
                                         : file->bytes.bytes;
    return file->position = base + offset;
}

static int close_nothing(thandle_t handle)
{
    (void)handle;
    return 0;
}

/* Keeps the first error, which is the cause of the others. Warnings come with no `user`. */
TH_PRINTF(4, 0)
static int on_message(TIFF *library, void *user, const char *function, const char *format,
                      va_list arguments)
{
    (void)library, (void)function;
    tiff_file *file = user;
    if (file && !file->has_failed)
        vsnprintf(file->error->message, sizeof file->error->message, format, arguments);
    if (file)
        file->has_failed = true;
    return true;
}

static TIFF *open_file(tiff_file *file, TIFFOpenOptions *options)
{
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, TIFF_MOST_BYTES);
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_message, file);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_message, NULL);
    return TIFFClientOpenExt("TIFF", "rm", file, read_bytes, write_nothing, seek, close_nothing,
                             count_bytes, NULL, NULL, options);
}

static unsigned read_orientation(TIFF *library)
{
    uint16_t tag;
    uint32_t xmp_bytes = 0;
    const uint8_t *xmp = NULL;
    TIFFGetField(library, TIFFTAG_XMLPACKET, &xmp_bytes, &xmp);
    return orientation_of(TIFFGetField(library, TIFFTAG_ORIENTATION, &tag) ? tag : -1,
                          xmp_tag((span){xmp, xmp_bytes}));
}

th_status tiff_decoder(decoding *job, th_error *error)
{
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    tiff_file file = {.bytes = job->file, .error = error};
    th_status status = th_fail(error, TH_DAMAGED, "it is malformed");
    TIFF *library = open_file(&file, options);
    TIFFOpenOptionsFree(options);
    if (library) {
        file.has_failed = file.ends_early = false; /* it could do without what it lacked */
        job->orientation = read_orientation(library);
        status = tiff_page_read(library, job, error);
        TIFFClose(library);
    }
    return status == TH_DAMAGED && file.ends_early ? th_fail(error, TH_DAMAGED, TRUNCATED) : status;
}
