/* The formats whose libraries a run maps only once it meets such a file. */
#include "formats.h"

static th_status call_module(const char *file, const char *symbol, const char *package,
                             decoding *job, th_error *error)
{
    decoder *decode;
    if (sibling_find("images", file, symbol, (void **)&decode, error) != TH_OK)
        return th_fail(error, TH_UNSUPPORTED,
                       "%s; install the package trainhost-image-formats, or install %s and build "
                       "trainhost again",
                       error->message, package);
    return decode(job, error);
}

#define IN_MODULE(format, package)                                                                 \
    th_status decode_##format(decoding *job, th_error *error)                                      \
    {                                                                                              \
        return call_module(#format ".so", #format "_decoder", package, job, error);                \
    }

IN_MODULE(avif, "libavif-dev")
IN_MODULE(bmp, "libgdk-pixbuf-2.0-dev")
IN_MODULE(gif, "libgif-dev")
IN_MODULE(heif, "libheif-dev")
IN_MODULE(tiff, "libtiff-dev")
