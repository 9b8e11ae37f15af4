/* What every driver shares. A driver is run as `PROGRAM WORKLOAD SIZE`, does work in proportion
 * to SIZE, and prints a digest of all that it computed. */
#ifndef COMMON_H
#define COMMON_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef struct {
    const char *name;
    void (*run)(int size);
} Workload;

static uint64_t digest = 14695981039346656037ULL;
static uint32_t random_state = 2463534242U;

static inline void fail(const char *what) {
    fprintf(stderr, "%s\n", what);
    exit(1);
}

static inline void *allocate(size_t bytes) {
    void *memory = calloc(bytes, 1);
    if (!memory) fail("out of memory");
    return memory;
}

static inline void absorb_word(uint64_t word) {
    digest = (digest ^ word) * 1099511628211ULL;
    digest ^= digest >> 29;
}

static inline void absorb(const void *data, size_t length) {
    const unsigned char *bytes = data;
    for (; length >= 8; bytes += 8, length -= 8) {
        uint64_t word;
        memcpy(&word, bytes, 8);
        absorb_word(word);
    }
    for (; length > 0; length--) absorb_word(*bytes++);
}

static inline uint32_t next_random(void) {
    random_state ^= random_state << 13;
    random_state ^= random_state >> 17;
    random_state ^= random_state << 5;
    return random_state;
}

/* Text that compresses about as well as prose: invented words, a few of them frequent. */
static inline char *invent_text(size_t length) {
    enum { WORDS = 2048, LONGEST = 16 };
    static char words[WORDS][LONGEST];
    static unsigned char lengths[WORDS];
    for (int word = 0; word < WORDS; word++) {
        int letters = 2 + next_random() % 9;
        for (int i = 0; i < letters; i++)
            words[word][i] = "eeeettaaooiinnsshrdlcumwfgypbvkz"[next_random() % 32];
        words[word][letters] = word % 17 == 16 ? '\n' : ' ';
        lengths[word] = letters + 1;
    }
    char *text = allocate(length + LONGEST);
    for (size_t at = 0; at < length;) {
        uint32_t bits = next_random();
        uint32_t word = (bits % WORDS) >> ((bits >> 16) % 8);
        memcpy(text + at, words[word], LONGEST);
        at += lengths[word];
    }
    return text;
}

static inline int dispatch(const Workload *workloads, size_t count, int argc, char **argv) {
    if (argc != 3) fail("usage: PROGRAM WORKLOAD SIZE");
    for (size_t i = 0; i < count; i++) {
        if (strcmp(workloads[i].name, argv[1]) != 0) continue;
        workloads[i].run(atoi(argv[2]));
        printf("%s %016llx\n", argv[1], (unsigned long long)digest);
        return 0;
    }
    fail("no such workload");
    return 1;
}

#endif
