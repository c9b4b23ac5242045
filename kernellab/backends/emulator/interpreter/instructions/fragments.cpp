// ldmatrix, stmatrix and movmatrix.
#include "fragments.h"

#include <cstdio>
#include <functional>
#include <numeric>

#include "../running/memory.h"

namespace ptx {

Element take_element(Statement& s) {
  constexpr Element ELEMENTS[] = {{{64, false}, F64}, {{32, false}, F32},  {{32, false}, TF32},
                                  {{16, false}, F16}, {{16, false}, BF16}, {{8, false}, E4M3},
                                  {{8, false}, E5M2}, {{32, true}, {}},    {{8, true}, {}},
                                  {{8, false}, {}},   {{4, true}, {}},     {{4, false}, {}},
                                  {{1, false}, {}}};
  int index = s.take_one_of(
      {"f64", "f32", "tf32", "f16", "bf16", "e4m3", "e5m2", "s32", "s8", "u8", "s4", "u4", "b1"});
  return index < 0 ? Element{} : ELEMENTS[index];
}

Shape take_shape(Statement& s) {
  char text[16] = {};
  s.take_prefixed("m").copy(text, sizeof text - 1);
  Shape shape;
  std::sscanf(text, "m%hun%huk%hu", &shape.m, &shape.n, &shape.k);
  return shape;
}

void transpose_tile(const u32* tile, u32* transposed) {
  u16 from[8][8], to[8][8];
  std::memcpy(from, tile, sizeof from);
  for (int row = 0; row < 8; ++row)
    for (int column = 0; column < 8; ++column) to[row][column] = from[column][row];
  std::memcpy(transposed, to, sizeof to);
}

Unset transpose_tile(Unset unset) {
  Mask lanes = 0;
  for (int lane : Lanes{unset.lanes}) lanes |= 0x11 << (lane % 4 * 8 + lane / 8);
  return {lanes, unset.origin};
}

namespace {

constexpr u32 TILE_LINE_BYTES = 16;

Request request_for(Step& step, Operation operation, const u64* addresses, TileList list) {
  return {step, operation, addresses, ALL_LANES >> (WARP_SIZE - 8 * list.count), TILE_LINE_BYTES};
}

// Calls `visit` with the lane that holds each element, the one that addresses it, and its column.
template <class Visit> void for_each_in_tile(TileList list, int tile, Visit visit) {
  for (int line = 0; line < 8; ++line)
    for (int column = 0; column < 8; ++column)
      visit(list.is_transposed ? 4 * column + line / 2 : 4 * line + column / 2, 8 * tile + line,
            column);
}

}  // namespace

void TileList::load(Step& step, const u64* addresses, int first_destination) const {
  u32 tiles[4][WARP_SIZE];
  Unset columns[8];
  ptx::load(request_for(step, Operation::READ, addresses, *this), tiles, columns, 8);
  Unset any = std::accumulate(columns, columns + 8, Unset{}, std::bit_or());
  for (int tile = 0; tile < count; ++tile) {
    u32* result = step.destination<u32>(first_destination + tile).slots;
    if (is_transposed) transpose_tile(tiles[tile], result);
    else std::memcpy(result, tiles[tile], ROW_BYTES);
    if (!any.lanes) continue;
    // A register that is half padding counts as set.
    Unset unset{ALL_LANES, any.origin};
    for_each_in_tile(*this, tile, [&](int lane, int line, int column) {
      if (!(columns[column].lanes & lane_bit(line))) unset.lanes &= ~lane_bit(lane);
    });
    step.mark_unset(first_destination + tile, unset);
  }
}

void TileList::store(Step& step, const u64* addresses) const {
  u32 tiles[4][WARP_SIZE];
  Unset columns[8];
  for (int tile = 0; tile < count; ++tile) {
    const u32* source = step.source<u32>(tile).slots;
    if (is_transposed) transpose_tile(source, tiles[tile]);
    else std::memcpy(tiles[tile], source, ROW_BYTES);
    Unset unset = step.unset(tile);
    if (!unset.lanes) continue;
    for_each_in_tile(*this, tile, [&](int lane, int line, int column) {
      if (unset.lanes & lane_bit(lane))
        columns[column].assign(lane_bit(line), {ALL_LANES, unset.origin});
    });
  }
  ptx::store(request_for(step, Operation::WRITE, addresses, *this), tiles, columns, 8);
}

namespace {

bool take_tile_modifiers(Statement& s) {
  return s.take("sync") && s.take("aligned") && s.take("m8n8") && s.take("b16");
}

TileList take_tile_list(Statement& s, int registers_operand) {
  int size = s.take_one_of({"x1", "x2", "x4"});
  bool is_valid = take_tile_modifiers(s) && size >= 0 && s.operand_count() == 2 &&
                  s.element_count(registers_operand) == 1 << size;
  return {is_valid ? 1 << size : 0, s.take("trans")};
}

void decode_ldmatrix(Statement& s) {
  TileList list = take_tile_list(s, 0);
  if (!list.count) return;
  s.write<u32>(0);
  s.read_address(1, s.take_space());
  s.emit([list](Step& step) { list.load(step, step.source<u64>(0).slots, 0); }, Flow::CUSTOM,
         Meeting::WARP);
}

void decode_stmatrix(Statement& s) {
  TileList list = take_tile_list(s, 1);
  if (!list.count) return;
  s.read<u32>(1);
  s.read_address(0, s.take_space());
  s.emit([list](Step& step) { list.store(step, step.source<u64>(list.count).slots); }, Flow::CUSTOM,
         Meeting::WARP);
}

void decode_movmatrix(Statement& s) {
  if (!take_tile_modifiers(s) || !s.take("trans") || s.operand_count() != 2) return;
  s.write<u32>(0);
  s.read<u32>(1);
  s.emit(
      [](Step& step) {
        transpose_tile(step.source<u32>(0).slots, step.destination<u32>(0).slots);
        step.mark_unset(0, transpose_tile(step.unset(0)));
      },
      Flow::CUSTOM, Meeting::WARP);
}

const Family tile_moves{
    {"ldmatrix", decode_ldmatrix}, {"stmatrix", decode_stmatrix}, {"movmatrix", decode_movmatrix}};

}  // namespace
}  // namespace ptx
