/* Compresses SIZE kilobytes of text, and checks that they come back. */
#include "zstd.h"
#include "common.h"

static void round_trip(int kilobytes, int level, int decompressions) {
    size_t length = (size_t)kilobytes * 1024, capacity = ZSTD_compressBound(length);
    char *text = invent_text(length), *packed = allocate(capacity), *back = allocate(length);
    size_t packed_length = ZSTD_compress(packed, capacity, text, length, level);
    if (ZSTD_isError(packed_length)) fail(ZSTD_getErrorName(packed_length));
    absorb(packed, packed_length);
    for (int round = 0; round < decompressions; round++) {
        if (ZSTD_decompress(back, length, packed, packed_length) != length) fail("wrong length");
    }
    for (size_t at = 0; at < length; at += 8) {
        if (memcmp(text + at, back + at, 8) != 0) fail("wrong text");
    }
}

static void fast(int size) { round_trip(size, 3, 1); }
static void best(int size) { round_trip(size, 17, 1); }
static void decompress(int size) { round_trip(size, 1, 20); }

int main(int argc, char **argv) {
    static const Workload workloads[] = {{"fast", fast}, {"best", best}, {"decompress", decompress}};
    return dispatch(workloads, COUNT(workloads), argc, argv);
}
