// The instructions that the hardware only approximates. Here they are nearly exact, so a result
// may differ from a GPU's in its last bits.
#include "formats.h"

namespace ptx {
namespace {

using Function = float (*)(float);

void map_approximation(Statement& s, Function function) {
  if (!s.take("approx")) return;
  bool flushes = s.take("ftz");
  Type type = s.take_type();
  Format format = format_of(type);
  if (format == F32) {
    s.map([=](float a) { return canonical(flushes ? flush(function(flush(a))) : function(a)); });
  } else if (format.bits() == 16) {
    auto on_halves = [=, is_pair = is_pair(type)](u32 pair) {
      auto on_half = [&](u32 a) {
        u32 result = format.narrow(function(format.widen(flushes ? format.flush(a) : a)));
        return flushes ? format.flush(result) : result;
      };
      return on_half(pair) | (is_pair ? on_half(pair >> 16) << 16 : 0);
    };
    map_exact(s, on_halves, type, type);
  }
}

// With `.ftz`, these see and give only the upper word of a float64.
void map_reciprocal64(Statement& s, double (*function)(double)) {
  if (!s.take("approx")) return;
  if (!s.take("ftz")) return s.map([=](double a) { return function(a); });
  s.map([=](u64 a) {
    constexpr u64 UPPER_WORD = ~u64{0} << 32;
    double result = function(as_double(F64.flush(a & UPPER_WORD)));
    return (result != result ? F64.nan() : F64.flush(bits_of(result))) & UPPER_WORD;
  });
}

void decode_approximate_rcp(Statement& s) {
  if (s.take("f64")) map_reciprocal64(s, [](double a) { return 1 / a; });
  else map_approximation(s, [](float a) { return 1 / a; });
}

void decode_rsqrt(Statement& s) {
  if (s.take("f64")) map_reciprocal64(s, [](double a) { return 1 / __builtin_sqrt(a); });
  else map_approximation(s, [](float a) { return float(1 / __builtin_sqrt(a)); });
}

// The hardware first turns an angle into whole turns, in float32 and toward zero. That loses most
// of a large angle, and so it is copied here.
double reduced_angle(float angle) {
  constexpr double TURN = 6.283185307179586;
  float turns = as_float(F32.encode(double(flush(angle)) * float(1 / TURN), Rounding::ZERO));
  return __builtin_copysign(turns - __builtin_trunc(turns), turns) * TURN;
}

float approximate_sin(float a) { return __builtin_sin(reduced_angle(a)); }
float approximate_cos(float a) { return __builtin_cos(reduced_angle(a)); }

void decode_approximate_div(Statement& s) {
  int is_full = s.take_one_of({"approx", "full"});
  if (is_full < 0 || !s.take("f32")) return;
  s.map([is_full, flushes = s.take("ftz")](float a, float b) {
    if (flushes) a = flush(a), b = flush(b);
    // `.approx` multiplies by a reciprocal, which is 0 if it would be subnormal.
    bool vanishes = !is_full && magnitude(b) > 0x1p126f;
    float quotient = vanishes ? a * __builtin_copysignf(0, b) : a / b;
    return canonical(flushes ? flush(quotient) : quotient);
  });
}

const Family approximations{
    {"rcp", decode_approximate_rcp},
    {"rsqrt", decode_rsqrt},
    {"div", decode_approximate_div},
    {"sin", [](Statement& s) { map_approximation(s, approximate_sin); }},
    {"cos", [](Statement& s) { map_approximation(s, approximate_cos); }},
    {"sqrt",
     [](Statement& s) { map_approximation(s, [](float a) { return __builtin_sqrtf(a); }); }},
    {"lg2", [](Statement& s) { map_approximation(s, [](float a) { return __builtin_log2f(a); }); }},
    {"ex2", [](Statement& s) { map_approximation(s, [](float a) { return __builtin_exp2f(a); }); }},
    {"tanh",
     [](Statement& s) { map_approximation(s, [](float a) { return __builtin_tanhf(a); }); }},
};

}  // namespace
}  // namespace ptx
