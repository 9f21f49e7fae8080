/* What `text` has the host keep of a file. */
#include "datasets/text/findings.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *note = strndup((const char *)data, bytes);
    findings first = {0}, second = {0};
    byte_buffer written = {0};
    if (findings_read(&first, note)) {
        REQUIRE(findings_write(&first, &written, &(th_error){""}) == TH_OK);
        REQUIRE(findings_read(&second, (const char *)written.data));
        REQUIRE(first.marks.bytes == second.marks.bytes && first.parts.bytes == second.parts.bytes);
        REQUIRE(memcmp(first.marks.data, second.marks.data, first.marks.bytes) == 0);
    }
    findings_free(&first);
    findings_free(&second);
    free(written.data);
    free(note);
    return 0;
}
