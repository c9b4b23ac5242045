// Loads and stores in every space.
#include "../loading/decoding.h"
#include "../running/memory.h"

namespace ptx {

namespace {

constexpr int MAX_ELEMENTS = 8, MAX_LANE_BYTES = 32;

// How a lane's bytes are spread over registers.
struct Elements {
  u8 count, width;
  bool is_signed;

  u32 bytes() const { return count * width; }
  bool is_register_layout() const { return count == 1 && width >= 4; }

  template <class Visit> void with_element(Visit visit) const {
    switch (width) {
      case 1: return is_signed ? visit(s8{}) : visit(u8{});
      case 2: return is_signed ? visit(s16{}) : visit(u16{});
      case 4: return visit(u32{});
      default: return visit(u64{});
    }
  }

  // Lane n's bytes are at `data + n * stride`.
  void spread(const Step& step, const char* data, size_t stride) const {
    with_element([&]<class T>(T) {
      for (int element = 0; element < count; ++element, data += sizeof(T)) {
        Destination<T> to = step.destination<T>(element);
        if (stride)
          for (int lane = 0; lane < WARP_SIZE; ++lane)
            to.set(lane, *reinterpret_cast<const T*>(data + lane * stride));
        else std::fill_n(to.slots, WARP_SIZE, Slot<T>(*reinterpret_cast<const T*>(data)));
      }
    });
  }

  void collect(const Step& step, char* data, size_t stride) const {
    with_element([&]<class T>(T) {
      for (int element = 0; element < count; ++element, data += sizeof(T)) {
        Source<T> from = step.source<T>(element);
        for (int lane : Lanes{step.active})
          *reinterpret_cast<T*>(data + lane * stride) = from[lane];
      }
    });
  }
};

// Takes `.v4.f32` and the like, and binds the operand that holds the values.
Elements bind_values(Statement& s, int operand, int (Statement::*bind)(int, Type)) {
  int count = 1 << (1 + s.take_one_of({"v2", "v4", "v8"}));
  Type type = s.take_type();
  if (type.bits < 8 || s.element_count(operand) != count || count * type.bytes() > MAX_LANE_BYTES)
    throw Mismatch{};
  (s.*bind)(operand, type);
  if (type.bits == 128) return {u8(2 * count), 8, false};
  return {u8(count), u8(type.bytes()), type.kind == Type::SIGNED};
}

// Where `[name + offset]` lies in the frame, if it names a parameter of a call. Else -1.
s64 parameter_offset(Statement& s, int operand, Space space, Elements elements) {
  const Term& term = s.decoding.term(operand);
  const LocalObject* object = space == Space::PARAMETER ? s.decoding.in_frame(term) : nullptr;
  return object && term.bits < object->bytes && term.bits + elements.bytes() <= object->bytes
             ? object->start + term.bits
             : -1;
}

void emit_parameter_load(Statement& s, Elements elements, u32 offset) {
  s.emit(
      [=](Step& step) {
        Warp& warp = *step.warp;
        u32 start = warp.running->frame->local_start + offset;
        elements.spread(step, warp.stack(0) + start, warp.stack_states.size());
        const Unset* states = &warp.stack_states[start];
        for (int element = 0; element < elements.count; ++element, states += elements.width) {
          Unset found = states[0].only(step.active);
          for (u32 n = 1; n < elements.width; ++n) found.lanes &= states[n].lanes;
          if (found.lanes) step.mark_unset(element, step.trace_origin(found));
        }
      },
      Flow::CUSTOM);
}

void emit_parameter_store(Statement& s, Elements elements, u32 offset) {
  const std::vector<LocalObject>& results = s.decoding.function.results;
  bool is_result =
      results.size() == 1 && results[0].start == offset && results[0].bytes == elements.width;
  s.emit(
      [=](Step& step) {
        Warp& warp = *step.warp;
        u32 start = warp.running->frame->local_start + offset;
        elements.collect(step, warp.stack(0) + start, warp.stack_states.size());
        Unset* states = &warp.stack_states[start];
        for (int element = 0; element < elements.count; ++element) {
          Unset value = step.unset(element);
          if (value.lanes && is_result && !(value.origin & COMPUTED) &&
              origin_of(value).cause == Cause::NEVER_SET)
            value = originate(step, Cause::NO_RESULT, value.lanes);
          for (u32 n = elements.width; n--; ++states) states->assign(step.active, value);
        }
      },
      Flow::CUSTOM);
}

void decode_ld(Statement& s) {
  Space space = s.take_space();
  Semantics semantics = take_semantics(s, false);
  take_cache_hints(s);
  Elements elements = bind_values(s, 0, &Statement::write);
  if (s64 offset = parameter_offset(s, 1, space, elements); offset >= 0)
    return emit_parameter_load(s, elements, offset);

  const Term& term = s.decoding.term(1);
  const Variable* variable = s.decoding.variable(term);
  if (variable && variable->space == Space::PARAMETER && term.bits < variable->bytes &&
      !s.decoding.in_frame(term)) {
    Module& module = s.decoding.module;
    u64 address = module.addresses.at(variable - module.syntax.variables.data()) + term.bits;
    const char* argument = reinterpret_cast<const char*>(address & HOST_BITS);
    return s.emit([=](Step& step) { elements.spread(step, argument, 0); });
  }

  s.read_address(1, space);
  s.emit(
      [=](Step& step) {
        Request request(step, Operation::READ, step.source<u64>(0).slots, step.active,
                        elements.bytes(), semantics);
        if (elements.is_register_layout())
          return load(request, step.destination<u32>(0).slots, step.results, 1);
        alignas(32) char data[WARP_SIZE * MAX_LANE_BYTES];
        load(request, data, step.results, elements.count);
        elements.spread(step, data, elements.bytes());
      },
      Flow::CUSTOM);
}

void decode_st(Statement& s) {
  Space space = s.take_space();
  Semantics semantics = take_semantics(s, false);
  take_cache_hints(s);
  Elements elements = bind_values(s, 1, &Statement::read);
  if (s64 offset = parameter_offset(s, 0, space, elements); offset >= 0)
    return emit_parameter_store(s, elements, offset);
  s.read_address(0, space);
  s.emit(
      [=](Step& step) {
        Request request(step, Operation::WRITE, step.source<u64>(elements.count).slots, step.active,
                        elements.bytes(), semantics);
        Unset unset[MAX_ELEMENTS];
        for (int element = 0; element < elements.count; ++element)
          unset[element] = step.unset(element);
        if (elements.is_register_layout())
          return store(request, step.source<u32>(0).slots, unset, 1);
        alignas(32) char data[WARP_SIZE * MAX_LANE_BYTES];
        elements.collect(step, data, elements.bytes());
        store(request, data, unset, elements.count);
      },
      Flow::CUSTOM);
}

void decode_st_async(Statement& s) {
  if (!s.take("async") || !s.take("mbarrier::complete_tx::bytes")) return;
  s.take("weak"), s.take("cluster");
  Space space = s.take_space();
  Elements elements = bind_values(s, 1, &Statement::read);
  s.read_address(0, space);
  s.read_address(2, space);
  s.emit(
      [=](Step& step) {
        alignas(32) char data[WARP_SIZE * MAX_LANE_BYTES];
        elements.collect(step, data, elements.bytes());
        for (int lane : Lanes{step.active}) {
          Transfer transfer = step.begin_transfer(lane, step.source<u64>(elements.count + 1)[lane]);
          step.write(transfer, step.source<u64>(elements.count)[lane], elements.bytes(),
                     data + lane * elements.bytes());
          step.deliver(transfer, elements.bytes());
        }
      },
      Flow::CUSTOM);
}

const Family loads{
    {"ld", decode_ld}, {"ldu", decode_ld}, {"st", decode_st}, {"st", decode_st_async}};

}  // namespace

// CUDA's own atomics and `volatile` name no order. As on a GPU in practice, reading through one
// acquires what a fence has released.
Semantics take_semantics(Statement& s, bool is_atomic) {
  enum { NONE = -1, WEAK, VOLATILE, RELAXED, ACQUIRE, RELEASE, BOTH };
  s.take("mmio");
  int order = s.take_one_of({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"});
  int scope = s.take_one_of({"cta", "cluster", "gpu", "sys"});
  return {.is_strong = is_atomic || order > WEAK,
          .is_volatile = order == VOLATILE,
          .acquires = order != RELAXED && order != RELEASE,
          .releases = order == RELEASE || order == BOTH,
          .reach = scope == 0   ? Reach::BLOCK
                   : scope == 1 ? Reach::CLUSTER
                                : Reach::DEVICE};
}

bool take_cache_hints(Statement& s) {
  bool has_policy = s.take("L2::cache_hint");
  while (s.take_one_of({"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"}) >= 0 ||
         !s.take_prefixed("L1::").empty() || !s.take_prefixed("L2::").empty())
    continue;
  return has_policy;
}

}  // namespace ptx
