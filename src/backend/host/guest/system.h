// What `driver.c` needs of Linux: through a C library that knows Linux, or by system calls beside picolibc.
#define _GNU_SOURCE
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { MAX_THREADS = 64, READ_AND_WRITE = 3, PRIVATE_ANONYMOUS_UNRESERVED = 0x4022 };

#ifdef __linux__
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// Not `read` and `write`, which a kernel may have taken as names of its own.
static int channel;
static long take(void *bytes, size_t count) { return syscall(SYS_read, 0, bytes, count); }
static long give(const void *bytes, size_t count) { return syscall(SYS_write, channel, bytes, count); }
static void *reserve(size_t count) { return mmap(0, count, PROT_NONE, PRIVATE_ANONYMOUS_UNRESERVED, -1, 0); }
static int permit(void *pages, size_t count) { return mprotect(pages, count, READ_AND_WRITE); }
static void unreserve(void *pages, size_t count) { munmap(pages, count); }
static size_t page_size(void) { return sysconf(_SC_PAGESIZE); }
static void leave(int status) { _exit(status); }

static uint64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

// Runs `work` once for each core that this process may use, with that thread's number.
static void on_every_core(void *(*work)(void *)) {
    cpu_set_t cores;
    pthread_t threads[MAX_THREADS];
    intptr_t wanted = sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores), count = 1;
    while (count < wanted && count < MAX_THREADS && !pthread_create(&threads[count], 0, work, (void *)count)) count++;
    work(0);
    while (--count) pthread_join(threads[count], 0);
}

// A kernel that hangs on a phone must not outlive its connection.
static void *leave_on_hangup(void *unused) {
    struct pollfd input = {0, POLLRDHUP, 0};
    while (poll(&input, 1, -1) < 1) {}
    leave(0);
    return unused;
}

static void serve(void);

// With an argument, the program removes its own file.
int main(int count, char **arguments) {
    pthread_t watcher;
    if (count > 1) unlink(arguments[0]);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    channel = dup(1);
    dup2(2, 1);
    setvbuf(stdout, 0, _IONBF, 0);
    pthread_create(&watcher, 0, leave_on_hangup, 0);
    serve();
}

#elif defined(__riscv) && __riscv_xlen == 32 && defined(__PICOLIBC__)
// The numbers are those of Linux's include/uapi/asm-generic/unistd.h.
enum { READ = 63, WRITE = 64, EXIT_GROUP = 94, MUNMAP = 215, MMAP2 = 222, MPROTECT = 226, CLOCK_GETTIME64 = 403 };

static long call(long number, long first, long second, long third, long fourth) {
    register long a0 __asm__("a0") = first, a1 __asm__("a1") = second, a2 __asm__("a2") = third;
    register long a3 __asm__("a3") = fourth, a4 __asm__("a4") = -1, a5 __asm__("a5") = 0, a7 __asm__("a7") = number;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a3), "r"(a4), "r"(a5), "r"(a7) : "memory");
    return a0;
}

static long take(void *bytes, size_t count) { return call(READ, 0, (long)bytes, count, 0); }
static long give(const void *bytes, size_t count) { return call(WRITE, 1, (long)bytes, count, 0); }
static void *reserve(size_t count) { return (void *)call(MMAP2, 0, count, 0, PRIVATE_ANONYMOUS_UNRESERVED); }
static int permit(void *pages, size_t count) { return call(MPROTECT, (long)pages, count, READ_AND_WRITE, 0); }
static void unreserve(void *pages, size_t count) { call(MUNMAP, (long)pages, count, 0, 0); }
static size_t page_size(void) { return 4096; }
static void leave(int status) { call(EXIT_GROUP, status, 0, 0, 0); }
static void on_every_core(void *(*work)(void *)) { work(0); }

static uint64_t nanoseconds(void) {
    int64_t now[2];
    call(CLOCK_GETTIME64, 1, (long)now, 0, 0);
    return now[0] * 1000000000 + now[1];
}

static int print_letter(char letter, FILE *unused) { return call(WRITE, 2, (long)&letter, 1, 0) == 1 ? 0 : EOF; }
static FILE console = FDEV_SETUP_STREAM(print_letter, 0, 0, _FDEV_SETUP_WRITE);
FILE *const stdout = &console, *const stderr = &console;

// Picolibc's linker script lays out one thread's variables at `__tls_base`, and leaves zeroing to the start-up code.
__attribute__((used)) static void serve(void);
__asm__(".pushsection .text\n.globl _start\n_start:\n.option push\n.option norelax\n"
        "la gp, __global_pointer$\nla tp, __tls_base\n.option pop\n"
        "la a0, __bss_start\nli a1, 0\nla a2, __bss_end\nsub a2, a2, a0\ncall memset\ncall serve\n.popsection");

// The processor has no 64-bit atomics, and with one thread it needs none.
#define ATOMIC(name, operator) \
    uint64_t dm_##name(uint64_t *place, uint64_t value) __asm__("__atomic_fetch_" #name "_8"); \
    uint64_t dm_##name(uint64_t *place, uint64_t value) { \
        uint64_t old = *place; \
        *place = old operator value; \
        return old; }
ATOMIC(add, +) ATOMIC(sub, -) ATOMIC(and, &) ATOMIC(or, |) ATOMIC(xor, ^)

uint64_t dm_swap_if(uint64_t *place, uint64_t expected, uint64_t value) __asm__("__sync_val_compare_and_swap_8");
uint64_t dm_swap_if(uint64_t *place, uint64_t expected, uint64_t value) {
    uint64_t old = *place;
    if (old == expected) *place = value;
    return old;
}

_Bool dm_exchange_if(uint64_t *place, uint64_t *expected, uint64_t value) __asm__("__atomic_compare_exchange_8");
_Bool dm_exchange_if(uint64_t *place, uint64_t *expected, uint64_t value) {
    uint64_t wanted = *expected;
    return (*expected = dm_swap_if(place, wanted, value)) == wanted;
}

#else
#error "a cross compiler must be one for Linux, or one for 32-bit RISC-V with picolibc"
#endif

#if __SIZEOF_POINTER__ == 4
// For `narrow.h`.
void dm_past_addresses(long long index) {
    fprintf(stderr, "the index %lld is past all that 32 bits can address\n", index);
    __builtin_trap();
}

// The portable language's `%ld` is C's `%lld` here.
int dm_printf(const char *format, ...) {
    char widened[2 * strlen(format) + 1], *end = widened;
    for (int is_within = 0; *format; format++) {
        *end++ = *format;
        if (is_within && *format == 'l' && format[-1] != 'l' && strchr("diouxX", format[1])) *end++ = 'l';
        is_within = is_within ? strchr("-+ #.*0123456789hl", *format) != 0 : *format == '%';
    }
    *end = 0;
    va_list values;
    va_start(values, format);
    int printed = vprintf(widened, values);
    va_end(values);
    return printed;
}
#endif
