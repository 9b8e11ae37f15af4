/* Compresses SIZE kilobytes of text, and checks that they come back. */
#include "bzlib.h"
#include "common.h"

/* The library calls this when it is built without standard I/O. */
void bz_internal_error(int code) {
    (void)code;
    fail("internal error in bzip2");
}

static void round_trip(int kilobytes, int decompressions) {
    unsigned length = (unsigned)kilobytes * 1024, packed_length = length + length / 50 + 600;
    char *text = invent_text(length), *packed = allocate(packed_length), *back = allocate(length);
    if (BZ2_bzBuffToBuffCompress(packed, &packed_length, text, length, 2, 0, 0) != BZ_OK)
        fail("cannot compress");
    absorb(packed, packed_length);
    for (int round = 0; round < decompressions; round++) {
        if (BZ2_bzBuffToBuffDecompress(back, &length, packed, packed_length, 0, 0) != BZ_OK)
            fail("cannot decompress");
    }
    if (memcmp(text, back, length) != 0) fail("wrong text");
}

static void compress(int size) { round_trip(size, 1); }
static void decompress(int size) { round_trip(size, 12); }

int main(int argc, char **argv) {
    static const Workload workloads[] = {{"compress", compress}, {"decompress", decompress}};
    return dispatch(workloads, COUNT(workloads), argc, argv);
}
