/* The input serves as a URL, and as a name below one. */
#include "config/url.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *url = fuzz_text(data, bytes);
    th_error error;
    if (url_check(url, &error) == TH_OK) {
        free(url_store(url));
        free(url_path(url));
        free(url_parent(url));
        free(url_join(url, "name"));
        char *name = url_name(url);
        REQUIRE(!strchr(name, '/'));
        free(name);
    }
    if (url_name_is_safe(url)) {
        char *path = text_format("/%s/", url);
        REQUIRE(!strstr(path, "/../") && !strstr(path, "//"));
        free(path);
    }
    free(url);
    return 0;
}
