// Arithmetic in float32 and float64 that IEEE 754 defines, with the GPU's NaNs.
#include "formats.h"

namespace ptx {
namespace {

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

  if (s.take("f64")) return emit_rounded<double, INDEX...>(s, rounding, operation);
  if (!s.take("f32")) return;
  bool flushes = s.take("ftz"), saturates = s.take("sat");
  if (!flushes && !saturates) return emit_rounded<float, INDEX...>(s, rounding, operation);
  u32 kept_if_tiny = flushes ? 0x80000000 : ~0u, clamps = -u32(saturates);
  emit_rounded<float, INDEX...>(s, rounding, [=](auto... x) {
    auto flushed = [=](float y) {
      return as_float(bits_of(flush(y)) | (bits_of(y) & kept_if_tiny));
    };
    // What only a subnormal's coarser rounding would lift to the smallest normal is flushed too.
    float doubled = 2 * operation(double(flushed(x))...);
    u32 kept = __builtin_fabsf(doubled) < 0x1p-125f ? kept_if_tiny : ~0u;
    float result = as_float(bits_of(operation(flushed(x)...)) & kept);
    return as_float((bits_of(clamp_to_unit(result)) & clamps) | (bits_of(result) & ~clamps));
  });
}

float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
double fused(double a, double b, double c) { return __builtin_fma(a, b, c); }
float square_root(float a) { return __builtin_sqrtf(a); }
double square_root(double a) { return __builtin_sqrt(a); }

void decode_float_add(Statement& s) {
  map_float<0, 1>(s, [](auto a, auto b) { return with_gpu_nan(a + b, a, b); });
}
void decode_float_sub(Statement& s) {
  map_float<0, 1>(s, [](auto a, auto b) { return with_gpu_nan(a - b, a, b); });
}
void decode_float_mul(Statement& s) {
  map_float<0, 1>(s, [](auto a, auto b) { return with_gpu_nan(a * b, a, b); });
}
void decode_float_div(Statement& s) {
  map_float<0, 1>(s, [](auto a, auto b) { return with_gpu_nan(a / b, b, a); });
}
void decode_rcp(Statement& s) {
  map_float<0>(s, [](auto a) { return with_gpu_nan(1 / a, a); });
}
void decode_sqrt(Statement& s) {
  map_float<0>(s, [](auto a) { return with_gpu_nan(square_root(a), a); });
}
void decode_fma(Statement& s) {
  map_float<0, 1, 2>(s,
                     [](auto a, auto b, auto c) { return with_gpu_nan(fused(a, b, c), a, c, b); });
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
