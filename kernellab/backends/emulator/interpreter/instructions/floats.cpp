// Arithmetic in float32 and float64 that IEEE 754 defines, with the GPU's NaNs.
#include "formats.h"

namespace ptx {
namespace {

constexpr u64 DEFAULT_NAN = 0xfff8000000000000;

// The NaN of a float32 result is always the same. A float64 one keeps an operand's payload.
template <class... Floats> float with_gpu_nan(float result, Floats...) { return canonical(result); }
template <class... Doubles> double with_gpu_nan(double result, Doubles... operands) {
  u64 nan = DEFAULT_NAN;
  ((nan = operands != operands ? bits_of(operands) | QUIET_BIT : nan), ...);
  return result != result ? as_double(nan) : result;
}

template <class T, class Function, class... Sources>
[[gnu::noinline]] void apply_to_lanes(Function function, Destination<T> result,
                                      Sources... sources) {
#pragma GCC ivdep
  for (int lane = 0; lane < WARP_SIZE; ++lane) result.set(lane, function(sources[lane]...));
}

template <class T, int... INDEX, class Function>
void emit_rounded(Statement& s, Rounding rounding, Function function) {
  if (s.operand_count() != 1 + sizeof...(INDEX)) return;
  s.write<T>(0);
  (s.read<T>(1 + INDEX), ...);
  s.emit([rounding, function](Step& step) {
    RoundingScope scope(rounding);
    apply_to_lanes(function, step.destination<T>(0), step.source<T>(INDEX)...);
  });
}

// INDEX numbers the sources.
template <int... INDEX, class Operation> void map_float(Statement& s, Operation operation) {
  Rounding rounding = take_rounding(s);
  auto plain = [operation](auto... x) { return with_gpu_nan(operation(x...), x...); };
  if (s.take("f64")) return emit_rounded<double, INDEX...>(s, rounding, plain);
  if (!s.take("f32")) return;
  bool flushes = s.take("ftz"), saturates = s.take("sat");
  if (!flushes && !saturates) return emit_rounded<float, INDEX...>(s, rounding, plain);
  u32 kept_if_tiny = flushes ? 0x80000000 : ~0u, clamps = -u32(saturates);
  emit_rounded<float, INDEX...>(s, rounding, [=](auto... x) {
    auto flushed = [=](float y) {
      return as_float(bits_of(flush(y)) | (bits_of(y) & kept_if_tiny));
    };
    float result = flushed(plain(flushed(x)...));
    return as_float((bits_of(clamp_to_unit(result)) & clamps) | (bits_of(result) & ~clamps));
  });
}

float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
double fused(double a, double b, double c) { return __builtin_fma(a, b, c); }
float square_root(float a) { return __builtin_sqrtf(a); }
double square_root(double a) { return __builtin_sqrt(a); }

void decode_float_add(Statement& s) {
  map_float<0, 1>(s, [](auto a, auto b) { return a + b; });
}
void decode_float_sub(Statement& s) {
  map_float<0, 1>(s, [](auto a, auto b) { return a - b; });
}
void decode_float_mul(Statement& s) {
  map_float<0, 1>(s, [](auto a, auto b) { return a * b; });
}
void decode_float_div(Statement& s) {
  map_float<0, 1>(s, [](auto a, auto b) { return a / b; });
}
void decode_rcp(Statement& s) {
  map_float<0>(s, [](auto a) { return 1 / a; });
}
void decode_sqrt(Statement& s) {
  map_float<0>(s, [](auto a) { return square_root(a); });
}
void decode_fma(Statement& s) {
  map_float<0, 1, 2>(s, [](auto... x) { return fused(x...); });
}

void decode_copysign(Statement& s) {
  if (s.take("f32")) s.map([](float sign, float a) { return __builtin_copysignf(a, sign); });
  else if (s.take("f64")) s.map([](double sign, double a) { return __builtin_copysign(a, sign); });
}

const Family floats{
    {"add", decode_float_add}, {"sub", decode_float_sub}, {"mul", decode_float_mul},
    {"div", decode_float_div}, {"rcp", decode_rcp},       {"sqrt", decode_sqrt},
    {"fma", decode_fma},       {"mad", decode_fma},       {"copysign", decode_copysign},
};

}  // namespace
}  // namespace ptx
