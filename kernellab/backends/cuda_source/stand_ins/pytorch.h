// The names from PyTorch's headers that the kernels of its extensions use.
#line 3 "<pytorch>"
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define C10_WARP_SIZE 32
#define C10_HOST_DEVICE __host__ __device__
#define C10_DEVICE __device__
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define CUDA_KERNEL_ASSERT(condition) assert(condition)

namespace c10 {

// As in PyTorch, two of them give a rounded result, and one with a float gives a float.
#define KL_NARROW_OPERATOR(Name, op)                                          \
  friend Name operator op(Name a, Name b) { return float(a) op float(b); }    \
  friend float operator op(Name a, float b) { return float(a) op b; }         \
  friend float operator op(float a, Name b) { return a op float(b); }         \
  friend double operator op(Name a, double b) { return float(a) op b; }       \
  friend double operator op(double a, Name b) { return a op float(b); }       \
  friend Name operator op(Name a, int b) { return a op Name(b); }             \
  friend Name operator op(int a, Name b) { return Name(a) op b; }             \
  friend Name operator op(Name a, int64_t b) { return a op Name(b); }         \
  friend Name operator op(int64_t a, Name b) { return Name(a) op b; }         \
  friend Name& operator op##=(Name& a, Name b) { return a = a op b; }
#define KL_NARROW(Name, Native, to_bits, from_bits)                           \
  struct alignas(2) Name {                                                    \
    unsigned short x;                                                         \
    Name() = default;                                                         \
    Name(float value) : x(to_bits(Native(value))) {}                          \
    Name(const Native& value) : x(to_bits(value)) {}                          \
    operator float() const { return from_bits(x); }                           \
    operator Native() const { return from_bits(x); }                          \
    friend Name operator-(Name a) { return -float(a); }                       \
    KL_NARROW_OPERATOR(Name, +)                                               \
    KL_NARROW_OPERATOR(Name, -)                                               \
    KL_NARROW_OPERATOR(Name, *)                                               \
    KL_NARROW_OPERATOR(Name, /)                                               \
  };                                                                          \
  inline Name __ldg(const Name* from) { return ::__ldg((const Native*)from); } \
  inline Name atomicAdd(Name* to, Name value) {                               \
    return ::atomicAdd((Native*)to, from_bits(value.x));                      \
  }
KL_NARROW(Half, __half, __half_as_ushort, __ushort_as_half)
KL_NARROW(BFloat16, __nv_bfloat16, __bfloat16_as_ushort, __ushort_as_bfloat16)

}  // namespace c10

namespace at {
using namespace c10;

template <class T> struct OpMathType { using type = T; };
template <> struct OpMathType<Half> { using type = float; };
template <> struct OpMathType<BFloat16> { using type = float; };
template <class T> using opmath_type = typename OpMathType<T>::type;
template <class T, bool is_cuda> using acc_type = decltype(opmath_type<T>() + int64_t());

template <class T> struct DefaultPtrTraits { using PtrType = T*; };
template <class T> struct RestrictPtrTraits { using PtrType = T* __restrict__; };

// It is given as dict(data_=x, sizes_=x.shape, strides_=...), with strides in elements.
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct GenericPackedTensorAccessor {
  typename Traits<T>::PtrType data_;
  Index sizes_[N], strides_[N];

  Index size(Index axis) const { return sizes_[axis]; }
  Index stride(Index axis) const { return strides_[axis]; }
  T* data() const { return data_; }
  decltype(auto) operator[](Index index) const {
    if constexpr (N == 1) {
      return data_[index * strides_[0]];
    } else {
      GenericPackedTensorAccessor<T, N - 1, Traits, Index> row{data_ + index * strides_[0]};
      for (int axis = 1; axis < N; ++axis) {
        row.sizes_[axis - 1] = sizes_[axis];
        row.strides_[axis - 1] = strides_[axis];
      }
      return row;
    }
  }
};
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;

}  // namespace at

namespace torch { using namespace at; }

template <class T, class Value> T gpuAtomicAdd(T* to, Value value) { return atomicAdd(to, T(value)); }
