/* Scalar kernels, each of which presses on the registers in its own way. */
#include "common.h"
#include <math.h>

#define NOINLINE __attribute__((noinline))
#define ROTATE(x, n) __builtin_rotateright32(x, n)

/* SHA-256's compression function: eight state words and a sliding message schedule. */

static uint32_t round_constants[64];

NOINLINE static void sha256_block(uint32_t state[8], const uint32_t block[16]) {
    uint32_t w[16], s[8];
    memcpy(w, block, sizeof w);
    memcpy(s, state, sizeof s);
    for (int base = 0; base < 64; base += 16) {
#pragma clang loop unroll(full)
        for (int i = 0; i < 16; i++) {
            uint32_t a = s[0], e = s[4], near = w[(i + 14) % 16], far = w[(i + 1) % 16];
            uint32_t first = s[7] + (ROTATE(e, 6) ^ ROTATE(e, 11) ^ ROTATE(e, 25)) +
                             ((e & s[5]) ^ (~e & s[6])) + round_constants[base + i] + w[i];
            uint32_t second = (ROTATE(a, 2) ^ ROTATE(a, 13) ^ ROTATE(a, 22)) +
                              ((a & s[1]) ^ (a & s[2]) ^ (s[1] & s[2]));
            s[7] = s[6], s[6] = s[5], s[5] = e, s[4] = s[3] + first;
            s[3] = s[2], s[2] = s[1], s[1] = a, s[0] = first + second;
            w[i] += (ROTATE(far, 7) ^ ROTATE(far, 18) ^ (far >> 3)) + w[(i + 9) % 16] +
                    (ROTATE(near, 17) ^ ROTATE(near, 19) ^ (near >> 10));
        }
    }
    for (int i = 0; i < 8; i++) state[i] += s[i];
}

static void sha256(int size) {
    uint32_t state[8] = {1, 2, 3, 4, 5, 6, 7, 8}, block[16];
    for (int i = 0; i < 64; i++) round_constants[i] = next_random();
    for (int i = 0; i < 16; i++) block[i] = next_random();
    for (int round = 0; round < size; round++) {
        sha256_block(state, block);
        block[round % 16] ^= state[0];
    }
    absorb(state, sizeof state);
}

/* ChaCha's double round: sixteen words live around one loop. */

static inline void quarter_round(uint32_t x[16], int a, int b, int c, int d) {
    x[a] += x[b], x[d] = ROTATE(x[d] ^ x[a], 16);
    x[c] += x[d], x[b] = ROTATE(x[b] ^ x[c], 20);
    x[a] += x[b], x[d] = ROTATE(x[d] ^ x[a], 24);
    x[c] += x[d], x[b] = ROTATE(x[b] ^ x[c], 25);
}

NOINLINE static void chacha_block(uint32_t state[16]) {
    uint32_t x[16];
    memcpy(x, state, sizeof x);
#pragma clang loop unroll(disable)
    for (int round = 0; round < 10; round++) {
#pragma clang loop unroll(full)
        for (int i = 0; i < 4; i++) quarter_round(x, i, 4 + i, 8 + i, 12 + i);
#pragma clang loop unroll(full)
        for (int i = 0; i < 4; i++)
            quarter_round(x, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
    }
    for (int i = 0; i < 16; i++) state[i] += x[i];
}

static void chacha(int size) {
    uint32_t state[16];
    for (int i = 0; i < 16; i++) state[i] = next_random();
    for (int round = 0; round < size; round++) chacha_block(state);
    absorb(state, sizeof state);
}

/* Multiplication modulo 2^260 - 19 in ten limbs, unrolled as elliptic-curve code is. */

enum { LIMBS = 10, LIMB_BITS = 26 };

NOINLINE static void field_multiply(uint32_t out[LIMBS], const uint32_t *a, const uint32_t *b) {
    uint64_t sums[LIMBS] = {0}, carry = 0;
#pragma clang loop unroll(full)
    for (int i = 0; i < LIMBS; i++) {
#pragma clang loop unroll(full)
        for (int j = 0; j < LIMBS; j++)
            sums[(i + j) % LIMBS] += (uint64_t)a[i] * (i + j < LIMBS ? b[j] : 19 * b[j]);
    }
#pragma clang loop unroll(full)
    for (int i = 0; i < LIMBS; i++) {
        carry += sums[i];
        out[i] = carry % (1 << LIMB_BITS);
        carry >>= LIMB_BITS;
    }
    carry = carry * 19 + out[0];
    out[0] = carry % (1 << LIMB_BITS);
    out[1] += carry >> LIMB_BITS;
}

static void bignum(int size) {
    uint32_t base[LIMBS], power[LIMBS] = {1};
    for (int i = 0; i < LIMBS; i++) base[i] = next_random() % (1 << LIMB_BITS);
    for (int bit = 0; bit < size; bit++) {
        field_multiply(power, power, power);
        if (next_random() & 1) field_multiply(power, power, base);
    }
    absorb(power, sizeof power);
}

/* Gravity between bodies: floating point in a loop nest. */

typedef struct {
    double position[3], velocity[3], mass;
} Body;

NOINLINE static void advance(Body *bodies, int count, double step) {
    for (Body *a = bodies; a < bodies + count; a++) {
        Body own = *a;
        for (Body *b = a + 1; b < bodies + count; b++) {
            double apart[3], squared = 0.01;
            for (int k = 0; k < 3; k++) {
                apart[k] = own.position[k] - b->position[k];
                squared += apart[k] * apart[k];
            }
            double pull = step / (squared * sqrt(squared));
            for (int k = 0; k < 3; k++) {
                own.velocity[k] -= apart[k] * b->mass * pull;
                b->velocity[k] += apart[k] * own.mass * pull;
            }
        }
        for (int k = 0; k < 3; k++) own.position[k] += step * own.velocity[k];
        *a = own;
    }
}

static void nbody(int size) {
    static Body bodies[24];
    for (size_t i = 0; i < COUNT(bodies); i++) {
        for (int k = 0; k < 3; k++) bodies[i].position[k] = next_random() % 1000 / 100.0;
        bodies[i].mass = 1 + next_random() % 10;
    }
    for (int step = 0; step < size; step++) advance(bodies, COUNT(bodies), 0.001);
    absorb(bodies, sizeof bodies);
}

/* A damped double pendulum: floating-point values that live across calls to the maths library. */

static void pendulum(int size) {
    double upper = 2, lower = 1, upper_speed = 0, lower_speed = 0;
    for (int step = 0; step < size; step++) {
        double sine = sin(upper - lower), cosine = cos(upper - lower), inertia = 2 - cosine * cosine;
        double upper_force = -lower_speed * lower_speed * sine - 19.6 * sin(upper);
        double lower_force = upper_speed * upper_speed * sine - 9.8 * sin(lower);
        double damping = exp(-1e-7 * fabs(upper_speed));
        upper_speed = damping * upper_speed + 1e-4 * (upper_force - cosine * lower_force) / inertia;
        lower_speed += 1e-4 * (2 * lower_force - cosine * upper_force) / inertia;
        upper += 1e-4 * upper_speed;
        lower += 1e-4 * lower_speed;
    }
    absorb(&upper, sizeof upper);
    absorb(&lower, sizeof lower);
}

/* Calls: small recursive functions, and a sort through a function pointer. */

NOINLINE static int takeuchi(int x, int y, int z) {
    if (y >= x) return z;
    return takeuchi(takeuchi(x - 1, y, z), takeuchi(y - 1, z, x), takeuchi(z - 1, x, y));
}

NOINLINE static int queens(unsigned board, unsigned columns, unsigned left, unsigned right) {
    int solutions = columns == board;
    for (unsigned open = board & ~(columns | left | right); open; open &= open - 1) {
        unsigned square = open & -open;
        solutions += queens(board, columns | square, (left | square) << 1, (right | square) >> 1);
    }
    return solutions;
}

static int compare(const void *a, const void *b) {
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

static void calls(int size) {
    for (int round = 0; round < size; round++) {
        uint32_t keys[200];
        for (size_t i = 0; i < COUNT(keys); i++) keys[i] = next_random();
        qsort(keys, COUNT(keys), sizeof keys[0], compare);
        absorb(keys, sizeof keys);
        absorb_word(takeuchi(18 + round % 2, 12, 6));
        absorb_word(queens((1U << (9 + round % 2)) - 1, 0, 0, 0));
    }
}

int main(int argc, char **argv) {
    static const Workload workloads[] = {
        {"sha256", sha256}, {"chacha", chacha},     {"bignum", bignum},
        {"nbody", nbody},   {"pendulum", pendulum}, {"calls", calls},
    };
    return dispatch(workloads, COUNT(workloads), argc, argv);
}
