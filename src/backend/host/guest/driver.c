// The program around a cross-compiled kernel. It obeys `session.rs`, whose numbers are 64-bit little-endian words.
// It follows `entry.h` and `system.h`.

enum { BUFFER, LAUNCH, FETCH, COPY, RELEASE, STORE, RESERVE };
enum { MAX_BUFFERS = 16384, MAX_ARGUMENTS = 256, MAX_GROUP = 1024, FENCE = 2 << 20, STACK_SIZE = 256 << 10 };
// Work that is shorter than this is not worth starting threads for.
enum { WORTH_SHARING_NS = 500000 };

extern void (*dm_entries[])(const struct dm_launch *, size_t, size_t);
int dm_find_local_memory(struct dm_launch *);

static struct { char *bytes; size_t size; } buffers[MAX_BUFFERS];
static size_t buffer_count;
static struct { char *bytes; size_t ready; } stacks[MAX_THREADS];
static struct dm_launch launch;
static size_t kernel, groups, step, next_group;

static void require(int holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "%s\n", otherwise);
    leave(1);
}

static void receive(void *bytes, size_t count) {
    for (long done; count; bytes = (char *)bytes + done, count -= done)
        if ((done = take(bytes, count)) <= 0) leave(0);
}

static void transmit(const void *bytes, size_t count) {
    for (long done; count; bytes = (const char *)bytes + done, count -= done)
        if ((done = give(bytes, count)) <= 0) leave(0);
}

static size_t word(void) {
    uint64_t value;
    receive(&value, sizeof value);
    require(value == (size_t)value, "a size is past this processor's addresses");
    return value;
}

#ifdef DM_ASAN
// On the heap, where AddressSanitizer knows an array's bounds to the byte.
static char *make_array(size_t size) {
    void *bytes;
    return posix_memalign(&bytes, 256, size) ? 0 : bytes;
}

static void free_array(char *bytes, size_t size) { free(bytes); }
#else
static size_t whole_pages(size_t size) { return (size + page_size() - 1) / page_size() * page_size(); }

// Between pages that fault, so that a wild access crashes.
static char *make_array(size_t size) {
    char *bytes = (char *)reserve(whole_pages(size) + 2 * FENCE) + FENCE;
    return permit(bytes, whole_pages(size)) ? 0 : bytes;
}

static void free_array(char *bytes, size_t size) { unreserve(bytes - FENCE, whole_pages(size) + 2 * FENCE); }
#endif

// Unless it is filled, its contents are arbitrary.
static void add_buffer(int is_filled) {
    size_t size = word();
    char *bytes = make_array(size);
    require(buffer_count < MAX_BUFFERS && bytes, "there is no room for an array");
    if (is_filled) receive(bytes, size);
    buffers[buffer_count].bytes = bytes, buffers[buffer_count++].size = size;
}

static void release_from(size_t first) {
    for (; buffer_count > first; buffer_count--) free_array(buffers[buffer_count - 1].bytes, buffers[buffer_count - 1].size);
}

// Reads a buffer's number and an offset into it.
static char *place(void) {
    char *bytes = buffers[word()].bytes;
    return bytes + word();
}

// The lowest page of each stack faults.
static char *stacks_of(size_t thread, size_t items) {
    if (!stacks[thread].bytes) stacks[thread].bytes = reserve((size_t)MAX_GROUP * STACK_SIZE);
    for (size_t *ready = &stacks[thread].ready; *ready < items; ++*ready) {
        char *lowest = stacks[thread].bytes + *ready * STACK_SIZE + page_size();
        require(!permit(lowest, STACK_SIZE - page_size()), "there is no room for the work items' stacks");
    }
    return stacks[thread].bytes;
}

static struct dm_launch launch_on(size_t thread) {
    struct dm_launch own = launch;
    if (dm_find_local_memory(&own)) own.dm_stacks = stacks_of(thread, own.dm_size[0] * own.dm_size[1] * own.dm_size[2]);
    return own;
}

// Groups start in order, as on a GPU. Returns whether there were any left.
static int run_next_groups(const struct dm_launch *own) {
    size_t first = __atomic_fetch_add(&next_group, step, __ATOMIC_RELAXED);
    if (first < groups) dm_entries[kernel](own, first, groups - first < step ? groups : first + step);
    return first < groups;
}

static void *run_remaining_groups(void *thread) {
    struct dm_launch own = launch_on((size_t)thread);
    while (run_next_groups(&own)) {}
    return 0;
}

// Returns the nanoseconds that the kernel took.
static uint64_t run_groups(void) {
    struct dm_launch own = launch_on(0);
    groups = launch.dm_count[0] * launch.dm_count[1] * launch.dm_count[2];
    step = (groups + 255) / 256, next_group = 0;
    uint64_t started = nanoseconds();
    run_next_groups(&own);
    uint64_t expected = (nanoseconds() - started) * (groups / step);
    if (groups > step && expected > WORTH_SHARING_NS) on_every_core(run_remaining_groups);
    else while (run_next_groups(&own)) {}
    return nanoseconds() - started;
}

static void run_launch(void) {
    static unsigned short orders[4 * MAX_GROUP];
    static _Alignas(128) char values[1 << 20];
    void *arguments[MAX_ARGUMENTS];
    kernel = word();
    for (int axis = 0; axis < 3; axis++) launch.dm_size[axis] = word(), launch.dm_count[axis] = word();
    launch.dm_seed = word();
    receive(orders, word());
    size_t count = word(), used = 0;
    require(count <= MAX_ARGUMENTS, "the kernel has too many arguments");
    // Each is a buffer, counted from 1, and an offset into it; or 0, a size and that many bytes.
    for (size_t at = 0; at < count; at++) {
        size_t buffer = word(), amount = word(), room = ((buffer ? 0 : amount) / 128 + 1) * 128;
        require(used + room <= sizeof values, "the kernel's arguments are too large");
        arguments[at] = memset(values + used, 0, room), used += room;
        if (buffer) *(char **)arguments[at] = buffers[buffer - 1].bytes + amount;
        else receive(arguments[at], amount);
    }
    launch.dm_arguments = arguments, launch.dm_orders = orders, launch.dm_stack_size = STACK_SIZE;
    uint64_t time = run_groups();
    transmit(&time, sizeof time);
}

static void serve(void) {
    static const char greeting[] = "devmatrix kernel\n";
    transmit(greeting, sizeof greeting - 1);
    char *bytes;
    for (size_t from;;) switch (word()) {
        case BUFFER: add_buffer(1); break;
        case RESERVE: add_buffer(0); break;
        case LAUNCH: run_launch(); break;
        case FETCH: bytes = place(), transmit(bytes, word()); break;
        case COPY: from = word(), memcpy(buffers[word()].bytes, buffers[from].bytes, buffers[from].size); break;
        case RELEASE: release_from(word()); break;
        case STORE: bytes = place(), receive(bytes, word()); break;
        default: require(0, "the worker's request makes no sense");
    }
}
