// Runs a kernel on the CPU: blocks one after another, with a fiber for each thread.
//
// Kernels are compiled with -fsanitize=thread, but its hooks are ours. They hold each access against
// the regions of the launch, and against the last accesses of other threads to the same element.
#undef _FORTIFY_SOURCE  // which forbids a jump to another stack
#include <math.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

using u64 = unsigned long long;
constexpr unsigned MOST_THREADS = 256, WARP = 32, SEVERAL = ~0u;
constexpr size_t STACK_BYTES = 1 << 19;
alignas(16) u64 opgen_shared[6144];

namespace {

// Time moves on at each barrier and with each block.
struct Access {
    unsigned thread, time;
};
struct History {
    Access write, read, atomic;
};
struct Region {
    uintptr_t address, nbytes, itemsize, is_writable;
};
struct Watched : Region {
    History *histories;
};
enum State { NEW, READY, AT_BARRIER, AT_SHUFFLE, DONE };
enum Kind { READ, WRITE, ATOMIC };
struct Fiber {
    jmp_buf start, resume;
    State state;
    u64 offered, received;
    unsigned bit;
};

Fiber fibers[MOST_THREADS];
char *stacks, failure[200];
jmp_buf scheduler;
void (*kernel)(const void *);
const void *argument;
size_t argument_bytes;
unsigned thread, block, threads, now, block_start;
Watched watched[256];
size_t watched_count;

[[noreturn]] void fail(const char *what) {
    snprintf(failure, sizeof failure, "thread %u of block %u %s", thread, block, what);
    _longjmp(scheduler, 1);
}

void wait_as(State state) {
    fibers[thread].state = state;
    if (!_setjmp(fibers[thread].resume)) _longjmp(scheduler, 1);
}

void fiber_main() {
    if (!_setjmp(fibers[thread].start)) _longjmp(scheduler, 1);
    kernel(argument);
    fibers[thread].state = DONE;
    _longjmp(scheduler, 1);
}

void make_fibers() {
    stacks = (char *)malloc(MOST_THREADS * STACK_BYTES);
    for (thread = 0; thread < MOST_THREADS; thread++) {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack.ss_sp = stacks + thread * STACK_BYTES;
        context.uc_stack.ss_size = STACK_BYTES;
        makecontext(&context, fiber_main, 0);
        if (!_setjmp(scheduler)) setcontext(&context);
    }
}

bool is_unordered(const Access &earlier) {
    bool in_other_block = earlier.time && earlier.time < block_start;
    return in_other_block || (earlier.time == now && earlier.thread != thread);
}

void note(Access &last) {
    if (!is_unordered(last)) last = {thread, now};
    else last.thread = SEVERAL;
}

void touch(const void *pointer, size_t nbytes, Kind kind, size_t alignment) {
    uintptr_t address = (uintptr_t)pointer;
    if (address - (uintptr_t)(stacks + thread * STACK_BYTES) < STACK_BYTES) return;
    if (address - (uintptr_t)argument < argument_bytes && kind == READ) return;
    if (address % alignment) fail("makes an access that is not aligned");
    for (Watched *region = watched; region < watched + watched_count; region++) {
        uintptr_t offset = address - region->address;
        if (offset >= region->nbytes || offset + nbytes > region->nbytes) continue;
        if (!region->is_writable) {
            if (kind != READ) fail("writes to an input");
            return;
        }
        for (uintptr_t at = offset; at < offset + nbytes; at += region->itemsize) {
            History &past = region->histories[at / region->itemsize];
            if (is_unordered(past.write) || (kind != READ && is_unordered(past.read)) ||
                (kind != ATOMIC && is_unordered(past.atomic)))
                fail("races with another, as where a barrier is missing");
            note(kind == READ ? past.read : kind == WRITE ? past.write : past.atomic);
        }
        return;
    }
    fail(kind == READ ? "reads out of bounds" : "writes out of bounds");
}

// Returns whether any thread can go on.
bool release() {
    unsigned waiting = 0, done = 0;
    bool has_shuffled = false, flag = false;
    for (unsigned first = 0; first < threads; first += WARP) {
        Fiber *warp = fibers + first;
        unsigned shuffling = 0;
        for (Fiber *each = warp; each < warp + WARP; each++) {
            shuffling += each->state == AT_SHUFFLE && each->bit == warp->bit;
            waiting += each->state == AT_BARRIER, done += each->state == DONE;
            flag |= each->state == AT_BARRIER && each->offered;
        }
        for (unsigned lane = 0; shuffling == WARP && lane < WARP; lane++)
            warp[lane].received = warp[lane ^ warp->bit].offered, warp[lane].state = READY;
        has_shuffled |= shuffling == WARP;
    }
    if (waiting == threads) {
        now++;
        for (unsigned n = 0; n < threads; n++) fibers[n].received = flag, fibers[n].state = READY;
    } else if (!has_shuffled && done < threads) {
        snprintf(failure, sizeof failure, "only some threads of block %u reach a barrier or shuffle", block);
    }
    return has_shuffled || waiting == threads;
}

void run_block() {
    block_start = ++now;
    Watched &shared = watched[0];
    memset(opgen_shared, 0xff, shared.nbytes);
    memset(shared.histories, 0, shared.nbytes / shared.itemsize * sizeof(History));
    for (thread = 0; thread < threads; thread++) fibers[thread].state = NEW;
    do {
        for (thread = 0; thread < threads && !*failure; thread++) {
            State state = fibers[thread].state;
            if (state <= READY && !_setjmp(scheduler))
                _longjmp(state == NEW ? fibers[thread].start : fibers[thread].resume, 1);
        }
    } while (!*failure && release());
}

}  // namespace

extern "C" {

// Returns what went wrong, or an empty text.
const char *emulate(void (*entry)(const void *), const u64 *grid, const void *words,
                    size_t word_bytes, const Region *regions, size_t count) {
    if (grid[1] > MOST_THREADS || grid[1] % WARP || grid[2] > sizeof opgen_shared || !grid[0] ||
        grid[0] >> 31 || word_bytes > 32764 || count >= sizeof watched / sizeof *watched)
        return "the launch is beyond what a GPU allows";
    if (!stacks) make_fibers();
    kernel = entry, argument = words, argument_bytes = word_bytes;
    threads = grid[1], now = 0, *failure = 0, watched_count = count + 1;
    for (size_t n = 0; n <= count; n++) {
        Region region = n ? regions[n - 1] : Region{(uintptr_t)opgen_shared, grid[2], 4, true};
        size_t items = region.is_writable * region.nbytes / region.itemsize;
        watched[n] = {region, (History *)calloc(items + 1, sizeof(History))};
    }
    for (block = 0; block < grid[0] && !*failure; block++) run_block();
    for (size_t n = 0; n <= count; n++) free(watched[n].histories);
    return failure;
}

unsigned emulated_coordinate(int which) { return which == 0 ? thread : which == 1 ? block : threads; }

int __syncthreads_or(int flag) {
    fibers[thread].offered = flag;
    wait_as(AT_BARRIER);
    return fibers[thread].received;
}

u64 __shfl_xor_sync(unsigned, u64 value, unsigned bit) {
    fibers[thread].offered = value, fibers[thread].bit = bit;
    wait_as(AT_SHUFFLE);
    return fibers[thread].received;
}

void atomicAdd(u64 *word, u64 x) { touch(word, 8, ATOMIC, 8), *word += x; }
void atomicOr(u64 *word, u64 x) { touch(word, 8, ATOMIC, 8), *word |= x; }
void atomicMax(u64 *word, u64 x) { touch(word, 8, ATOMIC, 8), *word = x > *word ? x : *word; }

float widen_half(unsigned short bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                                : ldexpf(fraction + 1024 * !!exponent, exponent + !exponent - 25);
    return bits >> 15 ? -size : size;
}

unsigned short narrow_to_half(float x) {
    unsigned short sign = signbit(x) ? 0x8000 : 0;
    if (!(fabsf(x) < 65520)) return sign | (x != x ? 0x7e00 : 0x7c00);
    int exponent = fabsf(x) < 0x1p-14f ? -14 : ilogbf(x);
    return sign | (((exponent + 14) << 10) + int(rintf(ldexpf(fabsf(x), 10 - exponent))));
}

#define HOOKS(n)                                                  \
    void __tsan_read##n(void *at) { touch(at, n, READ, n); }      \
    void __tsan_write##n(void *at) { touch(at, n, WRITE, n); }    \
    void __tsan_unaligned_read##n(void *at) { touch(at, n, READ, 1); } \
    void __tsan_unaligned_write##n(void *at) { touch(at, n, WRITE, 1); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(void *at, size_t n) { touch(at, n, READ, 1); }
void __tsan_write_range(void *at, size_t n) { touch(at, n, WRITE, 1); }
void __tsan_init() {}
}
