#include "numbers.h"

#include <math.h>

static float half_to_float(uint16_t half)
{
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                 : exponent     ? ldexpf(1024 + fraction, exponent - 25)
                                : ldexpf(fraction, -24);
    return half >> 15 ? -size : size;
}

static float read_real(const uint8_t *at, uint32_t width)
{
    union {
        uint64_t bits;
        uint32_t narrow_bits;
        double wide;
        float narrow;
    } number = {little_endian(at, width)};
    if (width != 4)
        return width == 8 ? (float)number.wide : half_to_float(number.bits);
    number.narrow_bits = (uint32_t)number.bits;
    return number.narrow;
}

static int64_t read_integer(const uint8_t *at, uint32_t width, bool is_signed)
{
    uint64_t sign = is_signed ? UINT64_C(1) << (8 * width - 1) : 0;
    return (int64_t)((little_endian(at, width) ^ sign) - sign);
}

static bool has_right_size(const stored_numbers *numbers)
{
    uint64_t bytes = numbers->width;
    for (uint32_t axis = 0; axis < numbers->shape.rank; axis++)
        if (numbers->shape.dims[axis] <= 0 ||
            __builtin_mul_overflow(bytes, numbers->shape.dims[axis], &bytes))
            return false;
    return bytes == numbers->bytes;
}

th_status numbers_convert(const stored_numbers *numbers, byte_buffer *memory, th_array *array,
                          th_error *error)
{
    uint32_t width = numbers->width;
    bool real = numbers->kind == 'f';
    if ((!real && numbers->kind != 'u' && numbers->kind != 'i') ||
        (width != 2 && width != 4 && width != 8 && (real || width != 1)))
        return th_fail(error, TH_DAMAGED, "holds neither integers nor reals of up to 64 bits");
    if (!has_right_size(numbers))
        return th_fail(error, TH_DAMAGED,
                       "is empty, or its %s bytes of values do not fit its shape",
                       grouped(numbers->bytes).text);
    *array = (th_array){.shape = numbers->shape, .data = numbers->data};
    array->shape.type = real                                 ? TH_FLOAT32
                        : numbers->kind == 'u' && width == 1 ? TH_UINT8
                                                             : TH_INT64;
    if (array->shape.type == TH_UINT8)
        return TH_OK;

    TH_TRY(bytes_resize(memory, th_shape_bytes(&array->shape), error));
    array->data = memory->data;
    for (uint64_t index = 0; index < numbers->bytes / width; index++) {
        const uint8_t *at = numbers->data + index * width;
        if (real)
            ((float *)memory->data)[index] = read_real(at, width);
        else
            ((int64_t *)memory->data)[index] = read_integer(at, width, numbers->kind == 'i');
    }
    return TH_OK;
}

/* What follows `key` and its colon in the header's dictionary, or "". */
static const char *find_value(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool read_dimensions(const char *at, th_shape *shape)
{
    if (*at++ != '(')
        return false;
    for (char *end; *at != ')'; at = end + strspn(end, "L, ")) {
        if (shape->rank == TH_MAX_RANK)
            return false;
        shape->dims[shape->rank++] = strtoll(at, &end, 10);
        if (end == at)
            return false;
    }
    return true;
}

th_status npy_parse(const uint8_t *file, uint64_t bytes, stored_numbers *numbers, th_error *error)
{
    enum {
        LENGTH_AT = 8,
        SHORTEST = 12
    };
    if (bytes < SHORTEST || memcmp(file, "\x93NUMPY", 6) != 0)
        return th_fail(error, TH_DAMAGED, "is not a .npy file");
    uint32_t length_bytes = file[6] == 1 ? 2 : 4;
    uint64_t start = LENGTH_AT + length_bytes,
             length = little_endian(file + LENGTH_AT, length_bytes);
    char header[1024] = {0};
    if (length > bytes - start)
        return th_fail(error, TH_DAMAGED, "ends inside its .npy header");
    memcpy(header, file + start, smaller(length, sizeof header - 1));

    *numbers = (stored_numbers){.data = file + start + length, .bytes = bytes - start - length};
    const char *type = find_value(header, "descr");
    if ((type[0] != '<' && type[0] != '|') || !type[1])
        return th_fail(error, TH_DAMAGED, "holds no plain little-endian numbers");
    numbers->kind = type[1] == 'b' ? 'u' : type[1];
    numbers->width = smaller(strtoul(type + 2, NULL, 10), UINT32_MAX);
    if (!read_dimensions(find_value(header, "shape"), &numbers->shape))
        return th_fail(error, TH_DAMAGED, "has no shape of up to %d dimensions", TH_MAX_RANK);
    if (*find_value(header, "fortran_order") != 'F')
        return th_fail(error, TH_DAMAGED, "is in Fortran's order; save np.ascontiguousarray of it");
    return TH_OK;
}
