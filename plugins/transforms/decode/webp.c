/* WebP through libwebp's decoder of animations, to which a still image is a single frame. */
#include <endian.h>
#include <string.h>
#include <webp/demux.h>

#include "exif.h"

enum {
    RIFF_HEADER_BYTES = 8, /* a name, and the length of the rest */
    RGBA_CHANNELS = 4,
};

/* Empty where the file has none. */
static span find_chunk(WebPAnimDecoder *library, const char *name)
{
    WebPChunkIterator found;
    if (!WebPDemuxGetChunk(WebPAnimDecoderGetDemuxer(library), name, 1, &found))
        return (span){0};
    const span content = {found.chunk.bytes, found.chunk.size};
    WebPDemuxReleaseChunkIterator(&found);
    return content;
}

static th_status read_first_frame(WebPAnimDecoder *library, th_extent size, decoding *job,
                                  th_error *error)
{
    uint8_t *frame;
    int timestamp;
    if (!WebPAnimDecoderGetNext(library, &frame, &timestamp))
        return th_fail(error, TH_DAMAGED, "its pixels are malformed");
    void *pixels;
    TH_TRY(image_replace(job->sample, TH_UINT8, size, RGBA_CHANNELS, &pixels, error));
    memcpy(pixels, frame, th_shape_bytes(&job->sample->input.shape));
    if (job->reads_exif)
        job->orientation = orientation_of(exif_tag(find_chunk(library, "EXIF")),
                                          xmp_tag(find_chunk(library, "XMP ")));
    return TH_OK;
}

static th_status read_canvas_size(const WebPData *file, th_extent *size, th_error *error)
{
    uint32_t promised;
    memcpy(&promised, file->bytes + RIFF_HEADER_BYTES - sizeof promised, sizeof promised);
    if (le32toh(promised) > file->size - RIFF_HEADER_BYTES)
        return th_fail(error, TH_DAMAGED, TRUNCATED);
    WebPDemuxer *chunks = WebPDemux(file);
    if (!chunks)
        return th_fail(error, TH_DAMAGED, "its chunks are malformed");
    *size = (th_extent){WebPDemuxGetI(chunks, WEBP_FF_CANVAS_HEIGHT),
                        WebPDemuxGetI(chunks, WEBP_FF_CANVAS_WIDTH)};
    WebPDemuxDelete(chunks);
    return extent_check(*size, TH_DAMAGED, error);
}

th_status decode_webp(decoding *job, th_error *error)
{
    const WebPData file = {job->file.data, job->file.bytes};
    th_extent size;
    TH_TRY(read_canvas_size(&file, &size, error));
    WebPAnimDecoder *library = WebPAnimDecoderNew(&file, NULL);
    if (!library)
        return th_fail(error, TH_DAMAGED, "its header is malformed");
    th_status status = read_first_frame(library, size, job, error);
    WebPAnimDecoderDelete(library);
    return status;
}
