// How an element of an input becomes one of the output, on the GPU and the CPU alike.
// Macros: the types SOURCE and TARGET. The includer defines INLINE, as for plane.h.
#pragma once

// A bool as NumPy stores it: any byte but zero is true, where C++ counts on 1.
struct Flag {
  unsigned char byte;
};

template <class T> struct Stored { using Type = T; };
template <> struct Stored<bool> { using Type = Flag; };

using Source = Stored<SOURCE>::Type;
using Target = TARGET;

template <class A, class B> constexpr bool kSame = false;
template <class A> constexpr bool kSame<A, A> = true;

// As in PyTorch, a cast to or from a half type, which is a class, passes through float.
template <class From, class To = Target> INLINE To convert(From value) {
  if constexpr (kSame<From, To>) return value;
  else if constexpr (kSame<From, Flag>) return convert<int, To>(value.byte != 0);
  else if constexpr (__is_class(From) || __is_class(To)) return (To)(float)value;
  else return (To)value;
}
