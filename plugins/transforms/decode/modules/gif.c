/* GIF through giflib: the first frame, on a screen of its transparent colour or else the first. */
#include <gif_lib.h>

#include "../formats.h"

static int read_bytes(GifFileType *library, GifByteType *into, int wanted)
{
    span *rest = library->UserData;
    size_t bytes = SMALLER((size_t)wanted, rest->bytes);
    memcpy(into, rest->data, bytes);
    *rest = (span){rest->data + bytes, rest->bytes - bytes};
    return (int)bytes;
}

static th_status fail_with(int code, const span *rest, th_error *error)
{
    if (code == D_GIF_ERR_NOT_ENOUGH_MEM)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    return th_fail(error, TH_DAMAGED, rest->bytes == 0 ? TRUNCATED : "its pixels are malformed");
}

static th_status check(GifFileType *library, int result, th_error *error)
{
    return result == GIF_OK ? TH_OK : fail_with(library->Error, library->UserData, error);
}

static th_status read_extension(GifFileType *library, int *background, th_error *error)
{
    int kind;
    GifByteType *block;
    GraphicsControlBlock control;
    TH_TRY(check(library, DGifGetExtension(library, &kind, &block), error));
    if (kind == GRAPHICS_EXT_FUNC_CODE && block &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
        *background = LARGER(control.TransparentColor, 0);
    while (block)
        TH_TRY(check(library, DGifGetExtensionNext(library, &block), error));
    return TH_OK;
}

/* Passes over stray bytes between the records, as Pillow does. */
static th_status find_frame(GifFileType *library, int *background, th_error *error)
{
    for (;;) {
        GifRecordType kind = UNDEFINED_RECORD_TYPE;
        if (DGifGetRecordType(library, &kind) != GIF_OK && library->Error != D_GIF_ERR_WRONG_RECORD)
            return check(library, GIF_ERROR, error);
        if (kind == TERMINATE_RECORD_TYPE)
            return th_fail(error, TH_DAMAGED, "it holds no image");
        if (kind == IMAGE_DESC_RECORD_TYPE)
            return check(library, DGifGetImageHeader(library), error);
        if (kind == EXTENSION_RECORD_TYPE)
            TH_TRY(read_extension(library, background, error));
    }
}

/* indices: the screen, whose rows lie `stride` apart. */
static th_status read_frame(GifFileType *library, uint8_t *indices, int64_t stride, th_error *error)
{
    static const struct {
        int first, step;
    } passes[] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}, {0, 1}}; /* the last, where none is interlaced */
    const GifImageDesc *frame = &library->Image;
    indices += frame->Top * stride + frame->Left;
    for (int pass = frame->Interlace ? 0 : 4; pass < (frame->Interlace ? 4 : 5); pass++)
        for (int row = passes[pass].first; row < frame->Height; row += passes[pass].step)
            TH_TRY(
                check(library, DGifGetLine(library, indices + row * stride, frame->Width), error));
    return TH_OK;
}

/* In place, so from the end. */
static void look_colours_up(const ColorMapObject *palette, uint8_t *pixels, int64_t count)
{
    while (count-- > 0) {
        GifColorType colour = {0};
        if (pixels[count] < palette->ColorCount)
            colour = palette->Colors[pixels[count]];
        memcpy(pixels + 3 * count, (uint8_t[]){colour.Red, colour.Green, colour.Blue}, 3);
    }
}

static th_status read_image(GifFileType *library, decoding *job, th_error *error)
{
    int background = 0;
    TH_TRY(find_frame(library, &background, error));
    const GifImageDesc *frame = &library->Image;
    th_extent size = {LARGER(library->SHeight, frame->Top + frame->Height),
                      LARGER(library->SWidth, frame->Left + frame->Width)};
    TH_TRY(extent_check((th_extent){frame->Height, frame->Width}, TH_DAMAGED, error));
    TH_TRY(extent_check(size, TH_DAMAGED, error));
    const ColorMapObject *palette = frame->ColorMap ? frame->ColorMap : library->SColorMap;
    if (job->wants_numbers)
        palette = NULL;
    void *pixels;
    TH_TRY(image_replace(job->sample, TH_UINT8, size, palette ? 3 : 1, &pixels, error));
    memset(pixels, background, size.height * size.width);
    TH_TRY(read_frame(library, pixels, size.width, error));
    if (palette)
        look_colours_up(palette, pixels, size.height * size.width);
    return TH_OK;
}

th_status gif_decoder(decoding *job, th_error *error)
{
    span rest = job->file;
    int code = 0;
    GifFileType *library = DGifOpen(&rest, read_bytes, &code);
    if (!library)
        return fail_with(code, &rest, error);
    th_status status = read_image(library, job, error);
    DGifCloseFile(library, &code);
    return status;
}
