// Operations across a warp's lanes: shuffles, votes, matches and reductions.
#include "../running/machine.h"
#include "types.h"

namespace ptx {

namespace {

// The lanes that take part with `lane`.
Mask group_of(const Step& step, int lane) {
  return step.source<u32>(step.instruction->source_count - 1)[lane] & step.active;
}

// A result is unset in every lane whose group holds an unset source.
void spread_unset(Step& step) {
  Unset source = step.unset(0), result{0, source.origin};
  if (!source.lanes) return;
  for (int lane : Lanes{step.active})
    result.lanes |= Mask((group_of(step, lane) & source.lanes) != 0) << lane;
  for (int n = 0; n < step.instruction->destination_count; ++n) step.mark_unset(n, result);
}

enum class Shuffle { UP, DOWN, BUTTERFLY, INDEX };

template <Shuffle mode> void shuffle(Step& step) {
  Source<u32> value = step.source<u32>(0), distance = step.source<u32>(1),
              clamp = step.source<u32>(2), mask = step.source<u32>(3);
  u32 sources[WARP_SIZE], is_inside[WARP_SIZE];
  Mask absent = 0;
  const Mask active = step.active;
  for (s32 lane = 0; lane < WARP_SIZE; ++lane) {
    s32 b = distance[lane] & 31, segment = clamp[lane] >> 8 & 31;
    s32 first = lane & segment, last = first | (clamp[lane] & 31 & ~segment);
    s32 source = mode == Shuffle::UP          ? lane - b
                 : mode == Shuffle::DOWN      ? lane + b
                 : mode == Shuffle::BUTTERFLY ? lane ^ b
                                              : first | (b & ~segment);
    is_inside[lane] = mode == Shuffle::UP ? source >= last : source <= last;
    sources[lane] = is_inside[lane] ? source : lane;
    absent |= (~(mask[lane] & active) >> sources[lane] & 1) << lane;
  }
  Destination<u32> result = step.destination<u32>(0);
  for (int lane = 0; lane < WARP_SIZE; ++lane) result.set(lane, value[sources[lane]]);
  if (step.instruction->destination_count > 1)
    std::memcpy(step.destination<u32>(1).slots, is_inside, sizeof is_inside);

  Unset offered = step.unset(0), unset = step.unset(1);
  if (offered.lanes)
    for (int lane : Lanes{active})
      unset = unset | Unset{(offered.lanes >> sources[lane] & 1) << lane, offered.origin};
  if (absent &= active) {
    u64 details[WARP_SIZE];
    for (int lane : Lanes{absent}) {
      result.set(lane, ~0u);
      details[lane] = sources[lane] + (step.warp->alive >> sources[lane] & 1) * WARP_SIZE;
    }
    unset = unset | originate(step, Cause::ABSENT_LANE, absent, details);
  }
  step.mark_unset(0, unset);
}

void decode_shfl(Statement& s) {
  constexpr Handler HANDLERS[] = {shuffle<Shuffle::UP>, shuffle<Shuffle::DOWN>,
                                  shuffle<Shuffle::BUTTERFLY>, shuffle<Shuffle::INDEX>};
  int mode = s.take_one_of({"up", "down", "bfly", "idx"});
  if (!s.take("sync") || !s.take("b32") || mode < 0) return;
  s.write<u32>(0);
  for (int operand = 1; operand <= 4; ++operand) s.read<u32>(operand);
  s.emit([handler = HANDLERS[mode]](Step& step) { handler(step); }, Flow::CUSTOM, Meeting::MASKED);
}

void decode_vote(Statement& s) {
  enum { ALL, ANY, UNIFORM, BALLOT };
  int mode = s.take_one_of({"all", "any", "uni", "ballot"});
  if (!s.take("sync") || !s.take_type() || mode < 0) return;
  s.write<u32>(0), s.read<bool>(1), s.read<u32>(2);
  // The bits of a ballot that came from unset lanes are usually masked away, so it counts as set.
  s.emit(
      [mode](Step& step) {
        Mask votes = true_lanes(step.source<bool>(0));
        for (int lane : Lanes{step.active}) {
          Mask group = group_of(step, lane), yes = votes & group;
          step.destination<u32>(0).set(lane, mode == BALLOT ? yes
                                             : mode == ANY
                                                 ? yes != 0
                                                 : yes == group || (mode == UNIFORM && !yes));
        }
        if (mode != BALLOT) spread_unset(step);
      },
      Flow::CUSTOM, Meeting::MASKED);
}

void decode_match(Statement& s) {
  int wants_all = s.take_one_of({"any", "all"});
  Type type = s.take_type();
  if (!s.take("sync") || !type.is_integer() || wants_all < 0) return;
  s.write<u32>(0), s.read(1, type), s.read<u32>(2);
  s.emit(
      [wants_all, width = Width(type)](Step& step) {
        u64 values[WARP_SIZE];
        for (int lane : Lanes{step.active}) values[lane] = width.get(step, 0, lane);
        for (int lane : Lanes{step.active}) {
          Mask group = group_of(step, lane), same = 0;
          for (int other : Lanes{group}) same |= Mask(values[other] == values[lane]) << other;
          step.destination<u32>(0).set(lane, !wants_all || same == group ? same : 0);
          if (step.instruction->destination_count > 1)
            step.destination<bool>(1).set(lane, same == group);
        }
      },
      Flow::ANY, Meeting::MASKED);
}

void decode_redux(Statement& s) {
  enum { ADD, MIN, MAX, AND, OR, XOR };
  int mode = s.take_one_of({"add", "min", "max", "and", "or", "xor"});
  Type type = s.take_type();
  if (!s.take("sync") || !type.is_integer() || type.bits != 32 || mode < 0) return;
  s.write<u32>(0), s.read<u32>(1), s.read<u32>(2);
  s.emit(
      [mode, width = Width(type)](Step& step) {
        for (Mask rest = step.active, group; rest; rest &= ~group) {
          group = group_of(step, first_lane(rest));
          s64 a = width.get(step, 0, first_lane(group));
          for (int lane : Lanes{group & (group - 1)}) {
            s64 b = width.get(step, 0, lane),
                results[] = {a + b, smaller(a, b), larger(a, b), a & b, a | b, a ^ b};
            a = results[mode];
          }
          for (int lane : Lanes{group}) step.destination<u32>(0).set(lane, a);
        }
        spread_unset(step);
      },
      Flow::CUSTOM, Meeting::MASKED);
}

void decode_elect(Statement& s) {
  if (!s.take("sync") || s.element_count(0) != 2) return;
  s.write<u32>(0), s.read<u32>(1);
  s.emit(
      [](Step& step) {
        for (int lane : Lanes{step.active}) {
          int leader = first_lane(group_of(step, lane));
          step.destination<u32>(0).set(lane, leader);
          step.destination<bool>(1).set(lane, lane == leader);
        }
      },
      Flow::ANY, Meeting::MASKED);
}

void decode_activemask(Statement& s) {
  if (!s.take("b32")) return;
  s.write<u32>(0);
  s.emit([](Step& step) { std::fill_n(step.destination<u32>(0).slots, WARP_SIZE, step.active); });
}

void decode_syncwarp(Statement& s) {
  if (!s.take("warp") || !s.take("sync")) return;
  s.read<u32>(0);
  s.emit([](Step&) {}, Flow::ANY, Meeting::MASKED);
}

const Family shuffles{{"shfl", decode_shfl},   {"vote", decode_vote},
                      {"match", decode_match}, {"redux", decode_redux},
                      {"elect", decode_elect}, {"activemask", decode_activemask},
                      {"bar", decode_syncwarp}};

}  // namespace

}  // namespace ptx
