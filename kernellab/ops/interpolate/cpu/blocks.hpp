// Cuts a row into blocks: as many neighbouring targets as one window of the source can serve.
// Any ratio, channel count and stride fits the scheme. Wider spacing only leaves more lanes idle.
#pragma once
#include "weights.hpp"

constexpr Count kMaxBlockBytes = 64 << 20;

// Sets the window, steps and splits that should take the fewest cycles per target.
// False if going pixel by pixel is better. The costs are rough counts of instructions.
inline bool choose_windows(Blocks& best, const Plan& plan, BlockShape shape, Count taps) {
  const bool is_fixed = plan.arithmetic == Arithmetic::kFixedPoint;
  const double channels = plan.channels.length, stride = llabs(plan.width.source_stride);
  const double channel_span = (channels - 1) * llabs(plan.channels.source_stride) + 1;
  const double pixel_spacing = stride * plan.width.source_length() / plan.width.target_length();
  const double row = channels * plan.width.target_length();
  const int choices[] = {1, 2, 3, 4, 8, 16};
  const double pixel_cost = is_fixed ? 1.0 + taps : 0.75 + 0.8 * taps;  // As timed on Zen 3.
  double best_cost = pixel_cost / (plan.has_narrow_pixels ? channels : 1);
  for (int vectors = 1; vectors <= shape.max_vectors; ++vectors)
    for (int splits = 1; splits <= (is_fixed ? shape.lanes : 1); splits *= 2)
      for (int steps : choices) {
        const int step_taps = is_fixed ? 2 * splits : 1;
        const Count windows = divide_up(taps, steps * step_taps);
        const double room = vectors * shape.vector_elements - (steps * step_taps - 1) * stride;
        if (room < 1) break;
        const double pixels = room < channel_span ? room / channel_span
                                                  : 1 + most(room - channel_span - stride, 0.0) /
                                                            most(pixel_spacing, 1e-9);
        const double lanes = least(least(pixels * channels, row), double(shape.lanes / splits));
        const double step_cost = kl::kVectorBytes < 64 ? 0.4 + 0.8 * vectors : 1;
        const double cost =
            (2 + __builtin_ctz(splits) + windows * (vectors * 0.75 + steps * step_cost)) / lanes;
        const double bytes = row / lanes * (1 + windows * steps) * kl::kVectorBytes;
        if (cost >= best_cost || bytes > kMaxBlockBytes) continue;
        best_cost = cost;
        best.window_vectors = vectors, best.splits = splits;
        best.windows = int(windows), best.steps = steps;
        best.step_stride = step_taps * plan.width.source_stride;
      }
  return best.steps;
}

// `start` is each pixel's first source.
inline Count cut_into_blocks(Blocks& blocks, const Plan& plan, BlockShape shape, const Count* start,
                             Arena& arena) {
  const Count pixels = plan.width.target_length(), channels = plan.channels.length;
  const Count stride = plan.width.source_stride;
  const Count last_tap = blocks.steps * blocks.step_stride - stride;
  const Count room = blocks.window_vectors * shape.vector_elements - llabs(last_tap);
  const int max_lanes = shape.lanes / blocks.splits;
  Arena temporary;
  Block* cut = temporary.make<Block>(pixels * channels);
  blocks.tile_begin = arena.make<Count>(divide_up(pixels, plan.tile_pixels) + 1);
  Count count = 0, tile = 0;
  for (Count first = 0; first < pixels; first += plan.tile_pixels) {
    blocks.tile_begin[tile++] = count;
    Count low = 0, high = 0;
    int target = 0, lanes = 0;
    for (Count pixel = first; pixel < least(first + plan.tile_pixels, pixels); ++pixel)
      for (Count channel = 0; channel < channels; ++channel, ++target, ++lanes) {
        const Count offset = start[pixel] * stride + channel * plan.channels.source_stride;
        if (lanes == max_lanes || (lanes && most(high, offset) - least(low, offset) >= room)) {
          cut[count++] = {low + least(last_tap, 0LL), target - lanes, lanes};
          lanes = 0;
        }
        low = lanes ? least(low, offset) : offset, high = lanes ? most(high, offset) : offset;
      }
    cut[count++] = {low + least(last_tap, 0LL), target - lanes, lanes};
  }
  blocks.tile_begin[tile] = count;
  blocks.blocks = arena.make<Block>(count);
  __builtin_memcpy(blocks.blocks, cut, count * sizeof(Block));
  return count;
}

// A lane holds one Weight, or in fixed point the two of a pair of taps.
template <class Weight>
void fill_vectors(const Blocks& blocks, Count count, const Plan& plan, BlockShape shape,
                  const Weights& weights, const Count* start, Count weight_vectors) {
  constexpr int kPair = sizeof(Weight) == 2 ? 2 : 1;
  const int vector_bytes = shape.lanes * shape.lane_bytes;
  const int split_bits = __builtin_ctz(blocks.splits), split_lanes = shape.lanes >> split_bits;
  const Count stride = plan.width.source_stride;
  char* places = blocks.vectors;
  Count pixel = 0, channel = 0;
  for (const Block* block = blocks.blocks; block < blocks.blocks + count; ++block) {
    Weight* values = reinterpret_cast<Weight*>(places + vector_bytes);
    __builtin_memset(places, 0, vector_bytes);
    // Idle taps add 0 * -0.0, which changes no sum, not even -0.0.
    for (Count i = 0; i < weight_vectors * shape.lanes * kPair; ++i) values[i] = Weight(-0.0);
    for (int lane = 0; lane < block->lanes; ++lane) {
      const Count place =
          start[pixel] * stride + channel * plan.channels.source_stride - block->source;
      if constexpr (kPair == 1) places[lane * shape.lane_bytes] = char(place);  // The low byte.
      for (int split = 0; kPair == 2 && split < blocks.splits; ++split)
        reinterpret_cast<unsigned*>(places)[lane + split * split_lanes] =
            0x80008000 + (place + 2 * split * stride) * 0x10001 + stride * 0x10000;
      const Count end = weight_vectors ? weights.begin[pixel + 1] : 0;
      for (Count entry = weights.begin[pixel]; entry < end; ++entry) {
        const size_t tap = weights.sources[entry] - start[pixel], pair = tap / kPair;
        const size_t step = pair >> split_bits, split = pair & (blocks.splits - 1);
        values[(step * shape.lanes + split * split_lanes + lane) * kPair + tap % kPair] =
            Weight(weights.values[entry]);
      }
      if (++channel == plan.channels.length) channel = 0, ++pixel;
    }
    places += (1 + weight_vectors) * vector_bytes;
  }
}

inline Blocks make_blocks(const Plan& plan, const Weights& weights, Arena& arena) {
  const BlockShape shape = block_shape(plan.arithmetic, plan.element_bytes);
  Arena temporary;
  Count* start = temporary.make<Count>(weights.targets);
  Count taps = 1;
  for (Count pixel = weights.targets, first = plan.width.source_length() - 1; pixel--;) {
    const Count begin = weights.begin[pixel], end = weights.begin[pixel + 1];
    if (begin < end) {
      first = weights.sources[begin];
      taps = most(taps, weights.sources[end - 1] - first + 1);
    }
    start[pixel] = first;
  }
  Blocks blocks{};
  if (!choose_windows(blocks, plan, shape, taps)) return blocks;
  const Count count = cut_into_blocks(blocks, plan, shape, start, arena);
  const Count weight_vectors =
      plan.arithmetic == Arithmetic::kSelect ? 0 : Count(blocks.windows) * blocks.steps;
  blocks.vectors = arena.make<char>(count * (1 + weight_vectors) * shape.lanes * shape.lane_bytes);
  const auto fill = plan.arithmetic == Arithmetic::kFixedPoint ? fill_vectors<short>
                    : plan.arithmetic == Arithmetic::kDouble   ? fill_vectors<double>
                                                               : fill_vectors<float>;
  fill(blocks, count, plan, shape, weights, start, weight_vectors);
  return blocks;
}
