// Runs each case both ways, and prints what went wrong. `main.rs` writes `cases.h`.

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

typedef unsigned long long Word;
typedef void CONVENTION Give(const void *take);

struct Case {
    const char *name;
    Give *c_give;
    const void *c_take, *our_give, *our_take;
    unsigned char bits[128];
};

struct Saved {
    const char *name;
    size_t bytes;
};

extern const char image[], outward[];
Give inward;

#include "cases.h"

#define AT(offset) ((Word *)(WORDS + (offset)))
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static Word random_word(void) {
    static Word state = 1;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return state ^ state >> 29;
}

static void CONVENTION pause_briefly(void) {}

static int run(const struct Case *it, int is_from_c) {
    const char *way = is_from_c ? "called from C" : "calling C";
    memset(AT(0), 0, WORD_BYTES);
    for (size_t at = 0; at < COUNT(it->bits); at++) {
        AT(GIVEN)[at] = it->bits[at] ? random_word() >> (64 - it->bits[at]) : 0;
    }
    for (size_t at = 0; at < 2 * COUNT(saved); at++) {
        AT(PATTERN)[at] = random_word();
    }
    *AT(TARGET) = (Word)(is_from_c ? it->our_take : it->our_give);
    *AT(CALLEE) = is_from_c ? (Word)pause_briefly : (Word)it->c_take;
    if (is_from_c) {
        it->c_give((const void *)inward);
    } else {
        inward(outward);
    }

    int failures = 0;
    for (size_t at = 0; at < COUNT(it->bits); at++) {
        if (AT(SEEN)[at] != AT(GIVEN)[at]) {
            printf("%s, %s: word %zu is %llx, not %llx\n", it->name, way, at, AT(SEEN)[at], AT(GIVEN)[at]);
            failures++;
        }
    }
    for (size_t at = 0; at < COUNT(saved); at++) {
        if (memcmp(AT(FOUND + 16 * at), AT(PATTERN + 16 * at), saved[at].bytes) != 0) {
            printf("%s, %s: %s is not kept\n", it->name, way, saved[at].name);
            failures++;
        }
    }
    if (*AT(STACK_POINTER) % 16 != 0) {
        printf("%s, %s: the stack is not as a callee expects it\n", it->name, way);
        failures++;
    }
    return failures;
}

int main(void) {
    setvbuf(stdout, NULL, _IONBF, 0);
    if (mmap(AT(0), WORD_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != AT(0)) {
        perror("mmap");
        return 2;
    }
    size_t agreed = 0;
    for (size_t at = 0; at < COUNT(cases); at++) {
        agreed += (run(&cases[at], 0) == 0) + (run(&cases[at], 1) == 0);
    }
    printf("%zu calls agree\n", agreed);
    return 0;
}
