// Atomics, reductions and fences.
#include <algorithm>

#include "../loading/decoding.h"
#include "../running/memory.h"
#include "updates.h"

namespace ptx {

namespace {

struct Atomic {
  Update update;

  u8 count;
  bool returns;
  Semantics semantics;

  u32 bytes() const { return count * update.width.bits / 8; }
};

// Source 0 is the address. The values follow, and for `cas` the new values follow those.
void change_lane(Step& step, int lane, char* bytes) {
  const Atomic& atomic = closure_of<Atomic>(step);
  Update update = atomic.update;
  update.is_global = !is_shared(step.source<u64>(0)[lane]);
  Width width = update.width;
  u32 size = width.bits / 8;
  u64 old[8] = {};
  bool is_expected = true;
  for (int n = 0; n < atomic.count; ++n) {
    std::memcpy(&old[n], bytes + n * size, size);
    if (atomic.returns) width.set(step, n, lane, old[n]);
    is_expected &= width.wrap(old[n]) == width.get(step, 1 + n, lane);
  }
  if (update.kind == Update::CAS && !is_expected) return;
  for (int n = 0; n < atomic.count; ++n) {
    s128 value = width.get(step, 1 + n + (update.kind == Update::CAS ? atomic.count : 0), lane);
    u64 result = update(old[n], value);
    std::memcpy(bytes + n * size, &result, size);
  }
}

void run_atomic(Step& step) {
  const Atomic& atomic = closure_of<Atomic>(step);
  for (int n = 1; n < step.instruction->source_count; ++n)
    if (Unset value = step.unset(n); value.lanes)
      report_use(step, value, "passes the result to an atomic");
  Request request(step, Operation::ATOMIC, step.source<u64>(0).slots, step.active, atomic.bytes(),
                  atomic.semantics);
  Unset found = update(request, change_lane);
  if (found.lanes && atomic.update.kind != Update::EXCH)
    report_use(step, found, "updates it in place");
}

bool is_result_used(const Decoding& decoding) {
  auto is_result = [&](const Term& term) {
    return term.kind == Term::NAME &&
           std::ranges::count(decoding.syntax->operands[0].terms, term.name, &Term::name);
  };
  for (const StatementSyntax& other : decoding.function.syntax->statements)
    for (const OperandSyntax& operand : other.operands)
      if (&other != decoding.syntax && std::ranges::any_of(operand.terms, is_result)) return true;
  return false;
}

void decode_atomic(Statement& s) {
  bool returns = s.opcode() == "atom";
  Space space = s.take_space();
  bool asks_to_acquire = s.has("acquire") || s.has("acq_rel");
  Semantics semantics = take_semantics(s, true);
  semantics.acquires &= returns;
  take_cache_hints(s), s.take("noftz");
  Update::Kind change = Update::take_kind(s);
  int count = 1 << (1 + s.take_one_of({"v2", "v4", "v8"}));
  Type type = s.take_type();
  if (change == Update::NONE || type.bits < 16 || s.element_count(returns + 1) != count ||
      count * type.bytes() > 16)
    return;
  if (type.kind == Type::FLOAT && change != Update::ADD) return;
  if (returns) s.write(0, type);
  s.read_address(returns, space);
  s.read(returns + 1, type);
  if (change == Update::CAS) s.read(returns + 2, type);
  semantics.is_blind = !returns || !(asks_to_acquire || is_result_used(s.decoding));
  Atomic atomic{{change, type, format_of(type)}, u8(count), returns, semantics};
  if (type.bits == 128) atomic.update.width = {64, false}, atomic.count = 2;
  s.emit([atomic](Step& step) { (void)atomic, run_atomic(step); }, Flow::CUSTOM);
}

void decode_fence(Statement& s) {
  if (s.has("proxy") && s.has("async")) {
    s.decoding.modifiers.clear();
    return s.emit(
        [](Step& step) { step.warp->block->cluster->proxy_fence_time = machine->tick(); });
  }
  if (s.has("proxy")) {
    s.decoding.modifiers.clear();
    return s.emit([](Step&) {});
  }
  s.take("mbarrier_init");
  s.take_one_of({"sc", "acq_rel", "acquire", "release"}), s.take_prefixed("sync_restrict");
  int scope = s.take_one_of({"cta", "cluster", "gpu", "gl", "sys"});
  if (scope >= 0)
    s.emit(
        [reach = Reach(smaller(scope, 2))](Step& step) { fence(*step.warp, step.active, reach); });
}

const Family atomics{{"atom", decode_atomic},
                     {"red", decode_atomic},
                     {"fence", decode_fence},
                     {"membar", decode_fence}};

}  // namespace

}  // namespace ptx
