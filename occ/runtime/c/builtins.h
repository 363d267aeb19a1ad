// What LLVM's code calls where a CPU has no instruction, and a C library does not provide.
// Nothing refers to these before instruction selection, hence `used`.
#pragma once
#include <stdint.h>

#define BUILTIN __attribute__((used, visibility("hidden")))
#define BITS_AS(type, value) __builtin_bit_cast(type, value)

// Rounds to nearest even in a 16-bit format with the given number of fraction bits.
static uint16_t narrow(double value, int fraction_bits) {
    uint64_t bits = BITS_AS(uint64_t, value), fraction = bits & ((1ULL << 52) - 1);
    uint16_t sign = bits >> 48 & 0x8000, infinity = 0x7fff >> fraction_bits << fraction_bits;
    if (value != value) return sign | infinity | 1 << (fraction_bits - 1);

    int bias = infinity >> (fraction_bits + 1), exponent = (int)(bits >> 52 & 0x7ff) - 1023 + bias;
    if (exponent > 2 * bias) return sign | infinity;
    int dropped = 52 - fraction_bits + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > 53) return sign;
    uint64_t significand = fraction | 1ULL << 52;
    significand += (1ULL << (dropped - 1)) - 1 + (significand >> dropped & 1);
    // The leading bit, and any carry out of the rounding, add themselves to the exponent.
    return sign | (((exponent < 1 ? 0 : exponent - 1) << fraction_bits) + (significand >> dropped));
}

BUILTIN __bf16 __truncsfbf2(float value) { return BITS_AS(__bf16, narrow(value, 7)); }
BUILTIN __bf16 __truncdfbf2(double value) { return BITS_AS(__bf16, narrow(value, 7)); }

// ARM64 has instructions for half precision, and macOS has these functions.
#if defined(__x86_64__) && !defined(__APPLE__)
BUILTIN _Float16 __truncsfhf2(float value) { return BITS_AS(_Float16, narrow(value, 10)); }
BUILTIN _Float16 __truncdfhf2(double value) { return BITS_AS(_Float16, narrow(value, 10)); }

BUILTIN float __extendhfsf2(_Float16 value) {
    uint32_t bits = BITS_AS(uint16_t, value), magnitude = bits & 0x7fff;
    uint32_t wide = magnitude >= 0x7c00  ? magnitude << 13 | 0x7f800000
                    : magnitude >= 0x400 ? (magnitude << 13) + ((127 - 15) << 23)
                                         : BITS_AS(uint32_t, magnitude * 0x1p-24f);
    return BITS_AS(float, wide | (bits & 0x8000) << 16);
}

BUILTIN double __extendhfdf2(_Float16 value) { return __extendhfsf2(value); }
#endif

BUILTIN double __powidf2(double base, int power) {
    double result = 1;
    for (int rest = power; rest; rest /= 2, base *= base)
        if (rest & 1) result *= base;
    return power < 0 ? 1 / result : result;
}

BUILTIN float __powisf2(float base, int power) { return __powidf2(base, power); }
