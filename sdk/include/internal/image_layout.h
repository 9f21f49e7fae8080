/* How an image lies in memory: [H, W, C] of bytes or floats until its last transform, and floats
 * [C, H, W] for the model. */
#ifndef TRAINHOST_INTERNAL_IMAGE_LAYOUT_H
#define TRAINHOST_INTERNAL_IMAGE_LAYOUT_H

#include <stdbool.h>
#include <string.h>
#include <trainhost/transform.h>

static inline bool image_is_well_formed(const th_array *image)
{
    return image->shape.rank == 3 && image->shape.type != TH_INT64;
}

static inline th_extent image_extent(const th_array *image)
{
    return (th_extent){image->shape.dims[0], image->shape.dims[1]};
}

static inline int64_t image_channels(const th_array *image)
{
    return image->shape.dims[2];
}

/* Whether a tensor is [..., H, W], for an image of that size. */
static inline bool tensor_covers(const th_shape *shape, th_extent size)
{
    return shape->rank >= 2 && shape->dims[shape->rank - 2] == size.height &&
           shape->dims[shape->rank - 1] == size.width;
}

/* Pillow's grey for a colour, with ITU-R 601's weights. */
static inline uint8_t grey_of_bytes(const uint8_t *rgb)
{
    return (uint8_t)((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
}

static inline void image_swap_grey_and_colour(const th_array *image, int64_t pixels, void *into)
{
    bool to_colour = image_channels(image) == 1;
    if (image->shape.type == TH_UINT8) {
        const uint8_t *from = image->data;
        uint8_t *to = into;
        for (int64_t i = 0; to_colour && i < pixels; i++)
            to[3 * i] = to[3 * i + 1] = to[3 * i + 2] = from[i];
        for (int64_t i = 0; !to_colour && i < pixels; i++, from += 3)
            to[i] = grey_of_bytes(from);
    } else {
        const float *from = image->data;
        float *to = into;
        for (int64_t i = 0; to_colour && i < pixels; i++)
            to[3 * i] = to[3 * i + 1] = to[3 * i + 2] = from[i];
        for (int64_t i = 0; !to_colour && i < pixels; i++, from += 3)
            to[i] = 0.299F * from[0] + 0.587F * from[1] + 0.114F * from[2];
    }
}

/* Gives the sample's image 1 or 3 channels. What is no image stays as it is. */
static inline th_status image_set_channels(th_sample *sample, int64_t channels, th_error *error)
{
    th_array converted = sample->input;
    int64_t *dims = converted.shape.dims;
    if (converted.form != TH_FORM_IMAGE || dims[2] == channels)
        return TH_OK;
    if (dims[2] != 1 && dims[2] != 3)
        return th_fail(error, TH_DAMAGED,
                       "the image [%lld, %lld, %lld] has neither 1 nor 3 channels",
                       (long long)dims[0], (long long)dims[1], (long long)dims[2]);
    dims[2] = channels;
    void *pixels = sample->allocate(sample, (uint64_t)th_shape_bytes(&converted.shape));
    if (!pixels)
        return th_fail(error, TH_NO_MEMORY, "no memory for the image");
    image_swap_grey_and_colour(&sample->input, dims[0] * dims[1], pixels);
    converted.data = pixels;
    sample->input = converted;
    return TH_OK;
}

/* Any array as the model gets it. Bytes become floats. */
static inline th_shape array_model_shape(const th_array *array)
{
    th_shape shape = array->shape;
    if (array->form == TH_FORM_IMAGE)
        return (th_shape){TH_FLOAT32, 3, {shape.dims[2], shape.dims[0], shape.dims[1]}};
    if (shape.type == TH_UINT8)
        shape.type = TH_FLOAT32;
    return shape;
}

/* Inlined with a constant `channels`, so that the compiler can use vectors. */
static inline void array_write_planes(const th_array *array, int64_t pixels, int64_t channels,
                                      float *restrict into)
{
    const uint8_t *restrict bytes = array->data;
    const float *restrict floats = array->data;
    float divisor = array->form == TH_FORM_IMAGE ? 255 : 1;
    for (int64_t plane = 0; plane < channels; plane++, into += pixels) {
        if (array->shape.type == TH_UINT8)
            for (int64_t i = 0; i < pixels; i++)
                into[i] = (float)bytes[i * channels + plane] / divisor;
        else
            for (int64_t i = 0; i < pixels; i++)
                into[i] = floats[i * channels + plane];
    }
}

/* Writes it in that shape. An image's bytes are divided by 255. */
static inline void array_write_for_model(const th_array *array, void *into)
{
    int64_t channels = array->form == TH_FORM_IMAGE ? image_channels(array) : 1;
    int64_t pixels = th_shape_count(&array->shape) / channels;
    if (channels == 1 && array->shape.type != TH_UINT8)
        memcpy(into, array->data, (size_t)th_shape_bytes(&array->shape));
    else if (channels == 1)
        array_write_planes(array, pixels, 1, into);
    else if (channels == 3)
        array_write_planes(array, pixels, 3, into);
    else
        array_write_planes(array, pixels, channels, into);
}

#endif
