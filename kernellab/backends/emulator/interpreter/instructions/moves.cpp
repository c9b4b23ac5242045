// Moves between registers, and conversions between address spaces.
#include "../loading/decoding.h"
#include "../running/machine.h"
#include "types.h"

namespace ptx {

namespace {

void copy_all(Step& step) {
  for (int n = 0; n < step.instruction->destination_count; ++n) {
    std::memcpy(step.destination<u64>(n).slots, step.source<u64>(n).slots, 2 * ROW_BYTES);
    step.mark_unset(n, step.unset(n));
  }
}

template <class Whole> void emit_pack(Statement& s, u32 bits) {
  s.emit(
      [bits](Step& step) {
        Destination<Whole> whole = step.destination<Whole>(0);
        for (int lane = 0; lane < WARP_SIZE; ++lane) whole.set(lane, 0);
        for (u32 n = 0; n < BITS<Whole> / bits; ++n) {
          Source<u32> part = step.source<u32>(n);
          for (int lane = 0; lane < WARP_SIZE; ++lane)
            whole.slots[lane] |= Whole(part[lane] & ~0u >> (32 - bits)) << n * bits;
        }
      },
      Flow::ALL);
}

template <class Whole> void emit_unpack(Statement& s, u32 bits) {
  s.emit([bits](Step& step) {
    Source<Whole> whole = step.source<Whole>(0);
    for (u32 n = 0; n < BITS<Whole> / bits; ++n) {
      Destination<u32> part = step.destination<u32>(n);
      for (int lane = 0; lane < WARP_SIZE; ++lane) part.set(lane, whole[lane] >> n * bits);
    }
  });
}

void decode_mov(Statement& s) {
  Type type = s.take_type();
  int results = s.element_count(0), parts = s.element_count(1);
  if (!type || !results || !parts || (results > 1 && parts > 1)) return;
  Type part{Type::BITS, u8(type.bits / (results * parts))};
  s.write(0, results > 1 ? part : type);
  s.read(1, parts > 1 ? part : type);
  if (type.bits == 128) return s.emit([](Step& step) { copy_all(step); }, Flow::CUSTOM);
  if (results * parts > 1) {
    with_width(type, [&]<class T>(T) {
      parts > 1 ? emit_pack<T>(s, part.bits) : emit_unpack<T>(s, part.bits);
    });
    return;
  }
  Decoding& decoding = s.decoding;
  if (decoding.before.size() == 1 && !decoding.before[0].source_count) {
    // What would fill a temporary, such as a special register, can fill the destination.
    decoding.main = decoding.before[0];
    decoding.before.clear();
    decoding.sources.clear();
    return;
  }
  decoding.main.handler = type.bits == 64 ? copy_register<u64> : copy_register<u32>;
}

void decode_cvta(Statement& s) {
  bool is_to_space = s.take("to");
  Space space = s.take_space();
  if (!s.take("u64") || space == Space::GENERIC) return;
  if (space != Space::SHARED && space != Space::CLUSTER) return s.map([](u64 a) { return a; });
  if (is_to_space) s.map([](u64 a) { return a - SHARED_WINDOW; });
  else s.map([](u64 a) { return SHARED_WINDOW + u32(a); });
}

void decode_isspacep(Statement& s) {
  Space space = s.take_space();
  s.write<bool>(0);
  s.read<u64>(1);
  s.emit([space](Step& step) {
    for (int lane : Lanes{step.active}) {
      u64 address = step.source<u64>(0)[lane], rank = u32(address) >> RANK_SHIFT;
      Space found = is_local(address) ? Space::LOCAL : Space::GLOBAL;
      for (const Span& span : machine->memory)
        if (address - span.start < span.bytes) found = span.space;
      if (address - tagged(u64(machine->module.parameters)) < machine->module.parameter_bytes)
        found = Space::PARAMETER;
      if (is_shared(address))
        found = space != Space::CLUSTER && (!rank || rank == step.warp->block->rank + 1)
                    ? Space::SHARED
                    : Space::CLUSTER;
      step.destination<bool>(0).set(lane, found == space);
    }
  });
}

void decode_mapa(Statement& s) {
  bool is_generic = s.take_space() == Space::GENERIC;
  Type type = s.take_type();
  if (!type.is_integer()) return;
  s.write(0, type);
  s.read<u64>(1);
  s.read<u32>(2);
  s.emit([is_generic, width = Width(type)](Step& step) {
    for (int lane : Lanes{step.active}) {
      u64 address = step.in_block(step.source<u64>(0)[lane], step.source<u32>(1)[lane]);
      width.set(step, 0, lane, is_generic ? address : address - SHARED_WINDOW);
    }
  });
}

void decode_getctarank(Statement& s) {
  s.take_space(), s.take_type();
  s.write<u32>(0);
  s.read<u32>(1);
  s.emit([](Step& step) {
    for (int lane : Lanes{step.active}) {
      u32 rank = step.source<u32>(0)[lane] >> RANK_SHIFT;
      step.destination<u32>(0).set(lane, rank ? rank - 1 : step.warp->block->rank);
    }
  });
}

const Family moves{{"mov", decode_mov},
                   {"cvta", decode_cvta},
                   {"isspacep", decode_isspacep},
                   {"mapa", decode_mapa},
                   {"getctarank", decode_getctarank}};

}  // namespace

void write_local_address(Step& step) {
  LocalAddress address = closure_of<LocalAddress>(step);
  address.frame_start = step.warp->running->frame->local_start;
  std::fill_n(step.destination<u64>(0).slots, WARP_SIZE, address.encode());
}

}  // namespace ptx
