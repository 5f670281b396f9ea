/* Values that announce themselves: memory starts as a reserved NaN, so a reader needs no flag and no fence.
 */
#ifndef CS_CUDA_PENDING_CUH
#define CS_CUDA_PENDING_CUH

#include <string.h>

#include <type_traits>

namespace kernels {

/* A word of all ones means "not yet". The hardware moves words of up to eight bytes whole. */
template <typename T> struct Words {
    using Word = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
    static constexpr int COUNT = sizeof(T) / sizeof(Word);
    static constexpr Word PENDING = ~Word(0);
    Word word[COUNT];
};

/* Unlike volatile ones, these need not agree with the host or with another GPU. */
__device__ inline void store_word(unsigned *to, unsigned word) {
    asm volatile("st.relaxed.gpu.global.b32 [%0], %1;" ::"l"(to), "r"(word) : "memory");
}

__device__ inline void store_word(unsigned long long *to, unsigned long long word) {
    asm volatile("st.relaxed.gpu.global.b64 [%0], %1;" ::"l"(to), "l"(word) : "memory");
}

__device__ inline void load_word(unsigned &word, const unsigned *from) {
    asm volatile("ld.relaxed.gpu.global.b32 %0, [%1];" : "=r"(word) : "l"(from) : "memory");
}

__device__ inline void load_word(unsigned long long &word, const unsigned long long *from) {
    asm volatile("ld.relaxed.gpu.global.b64 %0, [%1];" : "=l"(word) : "l"(from) : "memory");
}

/* Both of these are for global memory. */
template <typename T> __device__ void publish(T *to, T value) {
    Words<T> bits;
    memcpy(&bits, &value, sizeof value);
    for (int i = 0; i < bits.COUNT; i++) /* a result with the reserved pattern becomes another NaN */
        store_word((typename Words<T>::Word *)to + i, bits.word[i] - (bits.word[i] == bits.PENDING));
}

/* It may still be pending. */
template <typename T> __device__ T peek(const T *from) {
    Words<T> bits;
    for (int i = 0; i < bits.COUNT; i++)
        load_word(bits.word[i], (const typename Words<T>::Word *)from + i);
    T value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <typename T> __device__ bool is_pending(T value) {
    Words<T> bits;
    memcpy(&bits, &value, sizeof value);
    return bits.word[0] == bits.PENDING || bits.word[bits.COUNT - 1] == bits.PENDING;
}

} // namespace kernels

#endif
