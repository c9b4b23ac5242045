// Lets the compiler tell Python a kernel's parameter types, as a list of numbers.
// Needs no standard header, so that NVRTC can read it. signature.py decodes the numbers.
#ifndef KERNELLAB_SIGNATURE_H
#define KERNELLAB_SIGNATURE_H

struct __half;
struct __nv_bfloat16;
namespace kl {
struct half;
struct bfloat16;
}
#ifdef __CUDACC_RTC__
namespace c10 {
struct Half;
struct BFloat16;
}
#endif

namespace kl_signature {

enum Kind {
  kOther, kBool, kSigned, kUnsigned, kFloat, kHalf, kBfloat16, kBytes, kStruct, kArray, kBitField
};

template <class T> T&& value_of();

template <class T> struct Scalar { static constexpr long long code = kOther; };
#define KL_SCALAR(Type, kind, bytes) \
  template <> struct Scalar<Type> { static constexpr long long code = kind | (bytes) << 4; };
KL_SCALAR(bool, kBool, 1)
KL_SCALAR(char, kBytes, 1)
KL_SCALAR(signed char, kSigned, 1)
KL_SCALAR(short, kSigned, 2)
KL_SCALAR(int, kSigned, 4)
KL_SCALAR(long, kSigned, sizeof(long))
KL_SCALAR(long long, kSigned, 8)
KL_SCALAR(unsigned char, kUnsigned, 1)
KL_SCALAR(unsigned short, kUnsigned, 2)
KL_SCALAR(unsigned, kUnsigned, 4)
KL_SCALAR(unsigned long, kUnsigned, sizeof(long))
KL_SCALAR(unsigned long long, kUnsigned, 8)
KL_SCALAR(float, kFloat, 4)
KL_SCALAR(double, kFloat, 8)
KL_SCALAR(__half, kHalf, 2)
KL_SCALAR(kl::half, kHalf, 2)
KL_SCALAR(__nv_bfloat16, kBfloat16, 2)
KL_SCALAR(kl::bfloat16, kBfloat16, 2)
#ifdef __CUDACC_RTC__
KL_SCALAR(c10::Half, kHalf, 2)
KL_SCALAR(c10::BFloat16, kBfloat16, 2)
#endif
#undef KL_SCALAR

// A pointer to float4 or __half2 counts as a pointer to its lanes. Integer vectors are the usual
// way to move raw bytes, so they take any array.
template <class T, class = void> struct Pointee : Scalar<T> {};
template <class T> struct Pointee<T, decltype(void(value_of<T>().x), void(value_of<T>().y))> {
  static constexpr long long lane = Scalar<decltype(T::x)>::code;
  static constexpr long long code = (lane & 15) >= kFloat ? lane : kOther;
};

template <class T, bool = __is_enum(T)> struct Value : Scalar<T> {};
template <class T> struct Value<T, true> : Scalar<__underlying_type(T)> {};

template <long long... Code> struct Codes {};
template <long long... A, long long... B> Codes<A..., B...> operator+(Codes<A...>, Codes<B...>);

constexpr long long kPointer = 1 << 8, kConst = 1 << 9, kEndOfStruct = 1;
template <class T>
constexpr long long kLayout = (long long)alignof(T) << 10 | (long long)sizeof(T) << 20;

#if defined(__CUDACC_RTC__) && !defined(KERNELLAB_EMULATOR)  // Version 13.0 has no __builtin_offsetof.
#define KL_OFFSET_OF(Type, field) __INTADDR__(&((Type*)0)->field)
#else
#define KL_OFFSET_OF __builtin_offsetof
#endif

// C++ cannot list a struct's fields, so each name that the source may give one is tried in turn.
template <class... Name> struct kl_Names {};
#define KL_FIELD_NAME(kl_index, kl_name)                                                     \
  struct kl_name_##kl_index {                                                                \
    static constexpr long long kl_code = (kl_index + 1ll) << 32;                             \
    template <class kl_T> static auto kl_find(int) -> decltype(kl_field(&kl_T::kl_name));    \
    template <class kl_T> static auto kl_find(long)                                          \
        -> decltype(void(kl_lvalue<kl_T>().kl_name = 0), kl_BitField());                     \
    template <class> static void kl_find(...);                                               \
    template <class kl_T> static constexpr long long kl_offset =                             \
        KL_OFFSET_OF(kl_T, kl_name);                                                         \
  };
#define KL_NO_FIELD_NAME(kl_index) \
  struct kl_name_##kl_index { template <class> static void kl_find(int); };

template <class T> struct Field {};
struct kl_BitField {};
template <class T> T& kl_lvalue();
template <class T, class Owner, int = sizeof(T)> Field<T> kl_field(T Owner::*);
void kl_field(...);

template <class T> struct Plain { using Type = T; };
template <class T> struct Plain<const T> { using Type = T; };
template <class T> struct Plain<volatile T> { using Type = T; };
template <class T> struct Plain<const volatile T> { using Type = T; };

template <class T> constexpr long long kConstness = 0;
template <class T> constexpr long long kConstness<const T> = kConst;

template <class T, class All, bool = (__is_class(T) || __is_union(T)) && !Scalar<T>::code>
struct Describe { using Type = Codes<Value<T>::code | kLayout<T>>; };
template <class T, class All> using Described = typename Describe<typename Plain<T>::Type, All>::Type;

template <class T, class All> struct Describe<T*, All, false> {
  using Type =
      Codes<Pointee<typename Plain<T>::Type>::code | kPointer | kConstness<T> | kLayout<T*>>;
};
template <class T, class All> struct Describe<T* __restrict__, All, false> : Describe<T*, All> {};
template <class T, decltype(sizeof 0) N, class All> struct Describe<T[N], All, false> {
  using Type = decltype(Codes<kArray | kLayout<T[N]>>() + Described<T, All>());
};

template <class T, class Name, class All, class = decltype(Name::template kl_find<T>(0))>
struct Member { using Type = Codes<>; };
template <class T, class Name, class All> struct Member<T, Name, All, kl_BitField> {
  using Type = Codes<Name::kl_code, kBitField>;
};
template <class T, class Name, class All, class Held> struct Member<T, Name, All, Field<Held>> {
  using Type =
      decltype(Codes<Name::kl_code | Name::template kl_offset<T>>() + Described<Held, All>());
};
// Names come in groups, because one long fold takes a compiler quadratic time.
template <class T, class All, class Name> struct Fields : Member<T, Name, All> {};
template <class T, class All, class... Part> struct Fields<T, All, kl_Names<Part...>> {
  using Type = decltype((Codes<>() + ... + typename Fields<T, All, Part>::Type()));
};
template <class T, class All> struct Describe<T, All, true> {
  using Held = typename Fields<T, All, typename All::kl_groups>::Type;
  using Type = decltype(Codes<kStruct | kLayout<T>>() + Held() + Codes<kEndOfStruct>());
};

template <class All, class... Arguments>
auto kl_describe(void (*)(Arguments...)) -> decltype((Codes<>() + ... + Described<Arguments, All>()));
template <class All, class T> Described<T, All> kl_describe_variable(T*);
template <class All, class T> Codes<kConst> kl_describe_variable(const T*);

}  // namespace kl_signature
#endif
