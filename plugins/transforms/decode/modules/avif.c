/* AVIF through libavif, with Pillow's settings. Of a sequence, the first frame. */
#include <avif/avif.h>

#include "../exif.h"

static th_status translate(const avifDecoder *library, avifResult result, th_error *error)
{
    if (result == AVIF_RESULT_OK)
        return TH_OK;
    if (result == AVIF_RESULT_NO_CODEC_AVAILABLE)
        return th_fail(error, TH_UNSUPPORTED,
                       "libavif has no decoder; install one built with dav1d");
    if (result == AVIF_RESULT_TRUNCATED_DATA)
        return th_fail(error, TH_DAMAGED, TRUNCATED);
    return th_fail(error, result == AVIF_RESULT_OUT_OF_MEMORY ? TH_NO_MEMORY : TH_DAMAGED, "%s%s%s",
                   avifResultToString(result), *library->diag.error ? ": " : "",
                   library->diag.error);
}

/* The boxes irot and imir turn an image, in this order, and its EXIF only repeats what they say. */
static unsigned read_orientation(const avifImage *image)
{
    /* EXIF's tag, by quarter turns to the left, then: no mirror, top for bottom, left for right. */
    static const uint8_t tags[4][3] = {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}};
    uint8_t axis; /* the box's one member, whose name differs between releases */
    memcpy(&axis, &image->imir, sizeof axis);
    int turns = image->transformFlags & AVIF_TRANSFORM_IROT ? image->irot.angle % 4 : 0;
    int mirror = image->transformFlags & AVIF_TRANSFORM_IMIR ? 1 + axis % 2 : 0;
    bool is_stated = turns || mirror || exif_tag((span){image->exif.data, image->exif.size}) >= 0;
    return orientation_of(is_stated ? tags[turns][mirror] : -1,
                          xmp_tag((span){image->xmp.data, image->xmp.size}));
}

static th_status read_image(avifDecoder *library, decoding *job, th_error *error)
{
    TH_TRY(translate(library, avifDecoderSetIOMemory(library, job->file.data, job->file.bytes),
                     error));
    TH_TRY(translate(library, avifDecoderParse(library), error));
    TH_TRY(extent_check((th_extent){library->image->height, library->image->width}, TH_DAMAGED,
                        error));
    library->imageSizeLimit = TH_MAX_PIXELS; /* for the codec, whose frames have their own sizes */
    TH_TRY(translate(library, avifDecoderNextImage(library), error));

    avifRGBImage colours;
    avifRGBImageSetDefaults(&colours, library->image);
    colours.depth = 8;
    colours.format = AVIF_RGB_FORMAT_RGBA;
    colours.rowBytes = 4 * colours.width;
    void *pixels;
    TH_TRY(image_replace(job->sample, TH_UINT8, (th_extent){colours.height, colours.width}, 4,
                         &pixels, error));
    colours.pixels = pixels;
    if (job->reads_exif)
        job->orientation = read_orientation(library->image);
    return translate(library, avifImageYUVToRGB(library->image, &colours), error);
}

th_status avif_decoder(decoding *job, th_error *error)
{
    avifDecoder *library = avifDecoderCreate();
    if (!library)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    library->strictFlags &= ~(AVIF_STRICT_CLAP_VALID | AVIF_STRICT_PIXI_REQUIRED);
    th_status status = read_image(library, job, error);
    avifDecoderDestroy(library);
    return status;
}
