// Calls host functions for the worker, which loads this source as a shared library.
#include <cstring>
#include <cuda_runtime.h>
#include <exception>
#include <string>
#include <type_traits>
#include <utility>

#define DM_VISIBLE __attribute__((visibility("default")))
#define DM_EXPORT extern "C" DM_VISIBLE

// Holds a copy of an argument that is aligned for its type.
template <class dm_T> struct dm_argument {
    alignas(dm_T) unsigned char dm_bytes[sizeof(dm_T)];
    explicit dm_argument(const void *dm_value) { std::memcpy(dm_bytes, dm_value, sizeof(dm_T)); }
    dm_T &dm_get() { return *reinterpret_cast<dm_T *>(dm_bytes); }
};

// A function that returns a status, as CUB's, CUTLASS's and cuBLAS's do, has failed unless that is zero.
inline std::string dm_failure(cudaError_t dm_status) {
    return dm_status == cudaSuccess ? "" : std::string("returned the error: ") + cudaGetErrorString(dm_status);
}
template <class dm_R> std::enable_if_t<std::is_enum<dm_R>::value, std::string> dm_failure(dm_R dm_status) {
    return dm_status == dm_R() ? "" : "returned the status " + std::to_string(static_cast<long long>(dm_status));
}
template <class dm_R> std::enable_if_t<!std::is_enum<dm_R>::value, std::string> dm_failure(const dm_R &) { return ""; }

template <class dm_F> std::string dm_run(dm_F dm_call, std::true_type) { return dm_call(), ""; }
template <class dm_F> std::string dm_run(dm_F dm_call, std::false_type) { return dm_failure(dm_call()); }

template <class dm_R, class... dm_A, class dm_F, std::size_t... dm_at>
std::string dm_apply(dm_F dm_function, void **dm_values, std::index_sequence<dm_at...>) {
    auto dm_call = [&] { return dm_function(dm_argument<std::decay_t<dm_A>>(dm_values[dm_at]).dm_get()...); };
    return dm_run(dm_call, std::is_void<dm_R>());
}

// Returns what went wrong, or an empty text. The first parameter only gives the function's type.
template <class dm_R, class... dm_A, class dm_F>
const char *dm_launch(dm_R (*)(dm_A...), dm_F dm_function, void **dm_values) {
    static std::string dm_message;
    try {
        dm_message = dm_apply<dm_R, dm_A...>(dm_function, dm_values, std::index_sequence_for<dm_A...>());
    } catch (const std::exception &dm_error) {
        dm_message = std::string("threw an exception: ") + dm_error.what();
    } catch (...) {
        dm_message = "threw an exception";
    }
    cudaError_t dm_unread = cudaGetLastError();
    if (dm_message.empty() && dm_unread != cudaSuccess)
        dm_message = std::string("left an error that it never asked for: ") + cudaGetErrorString(dm_unread);
    return dm_message.c_str();
}

// The function is called by its name, so that the compiler refuses one that is a kernel.
#define DM_LAUNCHER(entry, ...) DM_EXPORT const char *dm_launcher_##entry(void **dm_values) { \
    return dm_launch(&__VA_ARGS__, [](auto &...dm_each) { return __VA_ARGS__(dm_each...); }, dm_values); }
#define DM_KERNEL(entry, ...) DM_EXPORT cudaError_t dm_kernel_##entry(cudaFunction_t *dm_found) { \
    return cudaGetFuncBySymbol(dm_found, (const void *)&__VA_ARGS__); }
#define DM_SYMBOL(entry, ...) DM_EXPORT cudaError_t dm_symbol_##entry(void **dm_address, size_t *dm_size) { \
    cudaError_t dm_status = cudaGetSymbolAddress(dm_address, __VA_ARGS__); \
    return dm_status == cudaSuccess ? cudaGetSymbolSize(dm_size, __VA_ARGS__) : dm_status; }
