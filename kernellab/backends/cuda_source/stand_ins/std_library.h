// The part of the C++ library that kernels habitually use. Any other name comes from libcu++.
// Also here, from NVRTC itself or c_library.h: initializer_list, move, forward, size_t, ptrdiff_t,
// int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, intptr_t, uintptr_t.
#line 5 "<c++ library>"
namespace std {
using ::abs, ::fabs, ::fmin, ::fmax, ::floor, ::ceil, ::round, ::rint, ::nearbyint, ::lround;
using ::trunc, ::fmod, ::remainder, ::modf, ::frexp, ::ldexp, ::sqrt, ::cbrt, ::hypot, ::pow, ::fma;
using ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10, ::log1p, ::erf, ::erfc, ::lgamma, ::tgamma;
using ::sin, ::cos, ::tan, ::asin, ::acos, ::atan, ::atan2, ::sinh, ::cosh, ::tanh;
using ::asinh, ::acosh, ::atanh, ::copysign, ::signbit, ::isnan, ::isinf, ::isfinite;
using ::fabsf, ::sqrtf, ::expf, ::logf, ::powf, ::fmaxf, ::fminf, ::memcpy, ::memset, ::printf;
using nullptr_t = decltype(nullptr);

template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> constexpr const T& clamp(const T& v, const T& low, const T& high) {
  return v < low ? low : high < v ? high : v;
}
template <class T> constexpr T min(initializer_list<T> values) {
  T least = *values.begin();
  for (const T& value : values) least = value < least ? value : least;
  return least;
}
template <class T> constexpr T max(initializer_list<T> values) {
  T most = *values.begin();
  for (const T& value : values) most = most < value ? value : most;
  return most;
}
template <class T> constexpr void swap(T& a, T& b) {
  T held = static_cast<T&&>(a);
  a = static_cast<T&&>(b);
  b = static_cast<T&&>(held);
}

#ifndef KL_STD_FROM_LIBCUDACXX
template <class T, T Value> struct integral_constant {
  using value_type = T;
  using type = integral_constant;
  static constexpr T value = Value;
  constexpr operator T() const { return Value; }
  constexpr T operator()() const { return Value; }
};
template <bool Value> using bool_constant = integral_constant<bool, Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class A, class B> struct is_same : false_type {};
template <class A> struct is_same<A, A> : true_type {};
template <class A, class B> constexpr bool is_same_v = is_same<A, B>::value;
template <bool If, class A, class B> struct conditional { using type = A; };
template <class A, class B> struct conditional<false, A, B> { using type = B; };
template <bool If, class A, class B> using conditional_t = typename conditional<If, A, B>::type;
template <bool If, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool If, class T = void> using enable_if_t = typename enable_if<If, T>::type;

template <class T> struct numeric_limits;
#define KL_LIMITS(T, least, smallest, most, step, beyond, undefined) \
  template <> struct numeric_limits<T> {                             \
    static constexpr T lowest() { return least; }                    \
    static constexpr T min() { return smallest; }                    \
    static constexpr T max() { return most; }                        \
    static constexpr T epsilon() { return step; }                    \
    static constexpr T infinity() { return beyond; }                 \
    static constexpr T quiet_NaN() { return undefined; }             \
  };
#define KL_INTEGER_LIMITS(T, least, most) KL_LIMITS(T, least, least, most, 0, 0, 0)
KL_LIMITS(float, -FLT_MAX, FLT_MIN, FLT_MAX, FLT_EPSILON, INFINITY, NAN)
KL_LIMITS(double, -DBL_MAX, DBL_MIN, DBL_MAX, DBL_EPSILON, INFINITY, NAN)
KL_INTEGER_LIMITS(signed char, SCHAR_MIN, SCHAR_MAX)
KL_INTEGER_LIMITS(unsigned char, 0, UCHAR_MAX)
KL_INTEGER_LIMITS(short, SHRT_MIN, SHRT_MAX)
KL_INTEGER_LIMITS(unsigned short, 0, USHRT_MAX)
KL_INTEGER_LIMITS(int, INT_MIN, INT_MAX)
KL_INTEGER_LIMITS(unsigned, 0, UINT_MAX)
KL_INTEGER_LIMITS(long, LONG_MIN, LONG_MAX)
KL_INTEGER_LIMITS(unsigned long, 0, ULONG_MAX)
KL_INTEGER_LIMITS(long long, LLONG_MIN, LLONG_MAX)
KL_INTEGER_LIMITS(unsigned long long, 0, ULLONG_MAX)
#endif
}  // namespace std
