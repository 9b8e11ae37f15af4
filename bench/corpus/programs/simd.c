/* Kernels on 128-bit vectors. */
#include "common.h"
#include <wasm_simd128.h>

#define NOINLINE __attribute__((noinline))

typedef float Floats __attribute__((vector_size(16)));

/* A matrix product in tiles of 4 by 16: sixteen accumulators, so that some must spill. */

enum { SIDE = 64, VECTORS = SIDE / 4 };

NOINLINE static void multiply(Floats out[SIDE][VECTORS], float a[SIDE][SIDE],
                              Floats b[SIDE][VECTORS]) {
    for (int row = 0; row < SIDE; row += 4) {
        for (int column = 0; column < VECTORS; column += 4) {
            Floats tile[16] = {0};
            for (int k = 0; k < SIDE; k++) {
#pragma clang loop unroll(full)
                for (int i = 0; i < 16; i++) tile[i] += a[row + i / 4][k] * b[k][column + i % 4];
            }
#pragma clang loop unroll(full)
            for (int i = 0; i < 16; i++) out[row + i / 4][column + i % 4] = tile[i];
        }
    }
}

static void matrix(int size) {
    static float a[SIDE][SIDE];
    static Floats b[SIDE][VECTORS], product[SIDE][VECTORS];
    for (int i = 0; i < SIDE * SIDE; i++) {
        a[i / SIDE][i % SIDE] = next_random() % 100 / 64.0F;
        b[i / SIDE][i % SIDE / 4][i % 4] = next_random() % 100 / 64.0F;
    }
    for (int round = 0; round < size; round++) {
        multiply(product, a, b);
        absorb(product[round % SIDE], sizeof product[0]);
        a[round % SIDE][round % 7] += 1;
    }
}

/* A 3 by 3 filter over bytes: widening, nine weights held in registers, narrowing. */

enum { WIDTH = 256, HEIGHT = 64 };

NOINLINE static void convolve(uint8_t *restrict out, const uint8_t *in, const int16_t weights[9]) {
    for (int at = WIDTH; at < WIDTH * (HEIGHT - 2); at += 16) {
        v128_t low = wasm_i16x8_splat(8), high = low;
#pragma clang loop unroll(full)
        for (int tap = 0; tap < 9; tap++) {
            v128_t pixels = wasm_v128_load(in + at + (tap / 3 - 1) * WIDTH + tap % 3);
            v128_t weight = wasm_i16x8_splat(weights[tap]);
            low = wasm_i16x8_add(low, wasm_i16x8_mul(wasm_u16x8_extend_low_u8x16(pixels), weight));
            high = wasm_i16x8_add(high, wasm_i16x8_mul(wasm_u16x8_extend_high_u8x16(pixels), weight));
        }
        low = wasm_i16x8_shr(low, 4), high = wasm_i16x8_shr(high, 4);
        wasm_v128_store(out + at, wasm_u8x16_narrow_i16x8(low, high));
    }
}

static void filter(int size) {
    static uint8_t image[WIDTH * HEIGHT], filtered[WIDTH * HEIGHT];
    int16_t weights[9];
    for (size_t i = 0; i < sizeof image; i++) image[i] = next_random();
    for (int round = 0; round < size; round++) {
        for (int tap = 0; tap < 9; tap++) weights[tap] = next_random() % 5;
        convolve(filtered, image, weights);
        absorb(filtered + round % HEIGHT * WIDTH, WIDTH);
    }
}

int main(int argc, char **argv) {
    static const Workload workloads[] = {{"matrix", matrix}, {"filter", filter}};
    return dispatch(workloads, COUNT(workloads), argc, argv);
}
