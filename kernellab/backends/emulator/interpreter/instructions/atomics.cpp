// Atomics, reductions and fences.
#include "../loading/decoding.h"
#include "../running/memory.h"
#include "formats.h"

namespace ptx {

namespace {

enum class Update : u8 { AND, OR, XOR, EXCH, CAS, ADD, INC, DEC, MIN, MAX };

struct Atomic {
  Update update;
  Width width;
  Format format;  // Of a float, or of each half of a pair.
  u8 count;
  bool returns;
  Semantics semantics;

  u32 bytes() const { return count * width.bits / 8; }
};

u64 combine_floats(const Atomic& atomic, u64 old, u64 value, bool is_global) {
  Format format = atomic.format;
  if (format == F64) return bits_of(as_double(old) + as_double(value));
  if (format == F32 && is_global) return bits_of(canonical(flush(flush(as_float(old)) + flush(as_float(value)))));
  if (format == F32) return bits_of(canonical(as_float(old) + as_float(value)));
  u64 result = 0;
  for (int shift = 0; shift < atomic.width.bits; shift += 16) {
    double a = format.widen(old >> shift & 0xffff), b = format.widen(value >> shift & 0xffff);
    double half = atomic.update == Update::ADD   ? a + b
                  : atomic.update == Update::MIN ? __builtin_fmin(a, b)
                                                 : __builtin_fmax(a, b);
    result |= format.encode(half, Rounding::NEAREST) << shift;
  }
  return result;
}

u64 combine_integers(Update update, s128 old, s128 value) {
  switch (update) {
    case Update::AND: return old & value;
    case Update::OR: return old | value;
    case Update::XOR: return old ^ value;
    case Update::ADD: return old + value;
    case Update::INC: return old >= value ? 0 : old + 1;
    case Update::DEC: return old == 0 || old > value ? value : old - 1;
    case Update::MIN: return smaller(old, value);
    case Update::MAX: return larger(old, value);
    default: return value;
  }
}

// Source 0 is the address. The values follow, and for `cas` the new values follow those.
void change_lane(Step& step, int lane, char* bytes) {
  const Atomic& atomic = closure_of<Atomic>(step);
  Width width = atomic.width;
  u32 size = width.bits / 8;
  u64 old[8] = {};
  bool is_expected = true;
  for (int n = 0; n < atomic.count; ++n) {
    std::memcpy(&old[n], bytes + n * size, size);
    if (atomic.returns) width.set(step, n, lane, old[n]);
    is_expected &= width.wrap(old[n]) == width.get(step, 1 + n, lane);
  }
  if (atomic.update == Update::CAS && !is_expected) return;
  for (int n = 0; n < atomic.count; ++n) {
    s128 value = width.get(step, 1 + n + (atomic.update == Update::CAS ? atomic.count : 0), lane);
    u64 result = atomic.format.exponent_bits
                     ? combine_floats(atomic, old[n], value, !is_shared(step.source<u64>(0)[lane]))
                     : combine_integers(atomic.update, width.wrap(old[n]), value);
    std::memcpy(bytes + n * size, &result, size);
  }
}

void run_atomic(Step& step) {
  const Atomic& atomic = closure_of<Atomic>(step);
  for (int n = 1; n < step.instruction->source_count; ++n)
    if (Unset value = step.unset(n); value.lanes) report_use(step, value, "passes the result to an atomic");
  Request request(step, Operation::ATOMIC, step.source<u64>(0).slots, step.active, atomic.bytes(), atomic.semantics);
  Unset found = update(request, change_lane);
  if (found.lanes && atomic.update != Update::EXCH) report_use(step, found, "updates it in place");
}

void decode_atomic(Statement& s) {
  bool returns = s.opcode() == "atom";
  Space space = s.take_space();
  Semantics semantics = take_semantics(s, true);
  semantics.acquires &= returns;
  take_cache_hints(s), s.take("noftz");
  int change = s.take_one_of({"and", "or", "xor", "exch", "cas", "add", "inc", "dec", "min", "max"});
  int count = 1 << (1 + s.take_one_of({"v2", "v4", "v8"}));
  Type type = s.take_type();
  if (change < 0 || type.bits < 16 || s.element_count(returns + 1) != count || count * type.bytes() > 16) return;
  if (type.kind == Type::FLOAT && Update(change) != Update::ADD) return;
  if (returns) s.write(0, type);
  s.read_address(returns, space);
  s.read(returns + 1, type);
  if (Update(change) == Update::CAS) s.read(returns + 2, type);
  Atomic atomic{Update(change), type, format_of(type), u8(count), returns, semantics};
  if (type.bits == 128) atomic.width = {64, false}, atomic.count = 2;
  s.emit([atomic](Step& step) { (void)atomic, run_atomic(step); }, Flow::CUSTOM);
}

void decode_fence(Statement& s) {
  // Copies take effect at once here, so only their waits matter, and not the fences between proxies.
  if (s.has("proxy") || s.has("mbarrier_init")) {
    s.decoding.modifiers.clear();
    return s.emit([](Step&) {});
  }
  s.take_one_of({"sc", "acq_rel", "acquire", "release"}), s.take_prefixed("sync_restrict");
  int scope = s.take_one_of({"cta", "cluster", "gpu", "gl", "sys"});
  if (scope >= 0) s.emit([reach = Reach(smaller(scope, 2))](Step& step) { fence(*step.warp, step.active, reach); });
}

const Family atomics{{"atom", decode_atomic}, {"red", decode_atomic}, {"fence", decode_fence}, {"membar", decode_fence}};

}  // namespace

}  // namespace ptx
