// wgmma.mma_async. Each warp of the four computes its own 16 rows at once; its operands in shared
// memory and its accumulators then stay in flight until wgmma.wait_group.
// setmaxnreg moves registers between warpgroups, to make room for those accumulators.
#include "chunks.h"
#include "products.h"

namespace ptx {
namespace {

constexpr int WARP_ROWS = 16, K_BYTES = 32;

// Where a factor lies in shared memory. Its lines are A's rows or B's columns.
struct Descriptor {
  u32 start, leading, stride, base;
  u32 swizzle;  // The bytes that it permutes within, or 16 for none.

  explicit Descriptor(u64 bits)
      : start(field(bits)),
        leading(field(bits >> 16)),
        stride(field(bits >> 32)),
        base(bits >> 49 & 7),
        swizzle(bits >> 62 ? 256 >> (bits >> 62) : CHUNK_BYTES) {}
  static u32 field(u64 bits) { return (bits & 0x3fff) * CHUNK_BYTES; }

  // Of the 16 bytes that start at `byte` along a line.
  u32 along_k(u32 line, u32 byte) const {
    return at(line / 8 * stride + line % 8 * swizzle + byte / swizzle * leading + byte % swizzle);
  }
  // Transposed: of the eight 16-bit elements that have this k, from this line on.
  u32 across_lines(u32 line, u32 k) const {
    auto [line_step, k_step] =
        swizzle == CHUNK_BYTES ? std::pair(stride, leading) : std::pair(leading, stride);
    return at(2 * line / swizzle * line_step + 2 * line % swizzle + k / 8 * k_step +
              k % 8 * swizzle);
  }
  u32 at(u32 offset) const { return swizzled(start + offset, swizzle, base); }
};

// Element k of line n goes to `elements[n * line_step + k * k_step]`.
struct SharedFactor {
  u32* elements;
  int first_line, lines, line_step, k_step;
  std::bitset<MAX_COLUMNS>& unset_lines;
  Unset& unset_cause;

  template <class T> void read(Step& step, const Transfer& transfer, Descriptor layout,
                               bool is_transposed) const {
    constexpr int COUNT = CHUNK_BYTES / sizeof(T), CHUNKS_PER_LINE = K_BYTES / CHUNK_BYTES;
    // A chunk's first line and first k.
    auto corner = [=](int chunk) {
      return is_transposed ? std::pair(chunk / 16 * 8, chunk % 16)
                           : std::pair(chunk / CHUNKS_PER_LINE, chunk % CHUNKS_PER_LINE * COUNT);
    };
    u64 start = step.shared_address(layout.start) - layout.start;
    int next = is_transposed ? line_step : k_step;
    for (int first = 0; first < lines * CHUNKS_PER_LINE; first += WARP_SIZE) {
      int count = smaller(WARP_SIZE, lines * CHUNKS_PER_LINE - first);
      u64 addresses[WARP_SIZE] = {};
      for (int piece = 0; piece < count; ++piece) {
        auto [line, k] = corner(first + piece);
        addresses[piece] =
            start + (is_transposed ? layout.across_lines(first_line + line, k)
                                   : layout.along_k(first_line + line, k * sizeof(T)));
      }
      T chunks[WARP_SIZE][COUNT];
      Unset unset[COUNT];
      load_chunks(
          request_of(step, transfer, Operation::READ, addresses, ALL_LANES >> (WARP_SIZE - count)),
          chunks, unset, COUNT);
      for (int piece = 0; piece < count; ++piece) {
        auto [line, k] = corner(first + piece);
#pragma GCC unroll 16
        for (int index = 0; index < COUNT; ++index)
          elements[line * line_step + k * k_step + index * next] = chunks[piece][index];
      }
      for (int index = 0; index < COUNT; ++index) {
        for (int piece : Lanes{unset[index].lanes})
          unset_lines[corner(first + piece).first + is_transposed * index] = true;
        unset_cause = unset_cause | unset[index];
      }
    }
  }
};

struct WarpgroupProduct {
  Product product;
  bool a_is_shared : 1, negates : 1, a_is_transposed : 1, b_is_transposed : 1;

  // The sources are the flag that keeps d, B's descriptor, d, and A's descriptor or registers.
  void operator()(Step& step) const {
    auto [m, n, k] = product.shape;
    Fragment a = Fragment::a(product.shape, product.a),
             d = Fragment::accumulator(product.shape, product.d);
    int lane = first_lane(step.active), first_d = 2, first_a = first_d + d.registers();
    u32 a_matrix[MAX_A_ELEMENTS], b_matrix[MAX_B_ELEMENTS], sums[MAX_SUMS];
    UnsetLines unset;
    Transfer transfer = step.begin_transfer(lane, Queue::WGMMA);
    auto read = [&](SharedFactor factor, int source, bool is_transposed) {
      Descriptor layout(step.source<u64>(source)[lane]);
      if (k == 8) factor.read<u32>(step, transfer, layout, false);
      if (k == 16) factor.read<u16>(step, transfer, layout, is_transposed);
      if (k == 32) factor.read<u8>(step, transfer, layout, false);
    };
    read({b_matrix, 0, n, 1, n, unset.columns, unset.cause}, 1, b_is_transposed);
    if (a_is_shared) {
      read({a_matrix, int(step.warp_index() % 4 * m), m, k, 1, unset.rows, unset.cause}, first_a,
           a_is_transposed);
    } else {
      gather(step, first_a, a, a_matrix);
      unset.add_factor(step, first_a, a);
    }
    if (negates)
      for (int index = 0; index < m * k; ++index) a_matrix[index] ^= 1u << (a.bits - 1);
    bool keeps_d = step.source<bool>(0)[lane];
    if (keeps_d) gather(step, first_d, d, sums);
    else std::memset(sums, 0, m * n * sizeof(u32));
    product.multiply(a_matrix, b_matrix, sums);
    scatter(step, d, sums);
    Unset in_flight = step.in_flight();
    for (int index = 0; index < d.registers(); ++index) step.mark_unset(index, in_flight);
    unset.mark_sums(step, d, keeps_d ? first_d : -1, d);
  }
};

void decode_wgmma(Statement& s) {
  if (!s.take("mma_async") || !s.take("sync") || !s.take("aligned")) return;
  Product product{.shape = take_shape(s)};
  for (Element* element : {&product.d, &product.a, &product.b}) *element = take_element(s);
  auto [m, n, k] = product.shape;
  int bits = product.a.width.bits;
  if (m != 4 * WARP_ROWS || !n || n % 8 || n > MAX_COLUMNS || k * bits != 8 * K_BYTES || bits < 8 ||
      bits > 32 || s.operand_count() < 4)
    return;
  product.shape.m = WARP_ROWS;
  product.c = product.d;
  product.fused_terms = k;
  if (bits == 8) product.fraction_bits = 13;
  product.saturates = s.take("satfinite");
  bool a_is_shared = s.element_count(1) == 1, has_signs = product.a.is_float();
  int flags = 2 * has_signs + (bits == 16 ? 1 + a_is_shared : 0);
  if (s.operand_count() != 4 + flags || (!a_is_shared && s.element_count(1) != 4) ||
      s.element_count(0) != Fragment::accumulator(product.shape, product.d).registers())
    return;
  s.write<u32>(0);
  s.read<bool>(3);
  s.read<u64>(2);
  s.read<u32>(0);
  s.read(1, a_is_shared ? Type::of<u64>() : B32);
  product.count_flops(s);
  s.emit(WarpgroupProduct{.product = product,
                          .a_is_shared = a_is_shared,
                          .negates = has_signs && s.immediate(4) != s.immediate(5),
                          .a_is_transposed = flags == 4 && s.immediate(6),
                          .b_is_transposed = bits == 16 && s.immediate(3 + flags)},
         Flow::CUSTOM, Meeting::WARP);
}

// A multiprocessor has this many registers for one thread of each warpgroup.
constexpr u32 REGISTER_POOL = 512, MIN_REGISTERS = 24;

void set_registers(Step& step, u32 wanted) {
  Block& block = *step.warp->block;
  block.registers[step.warp_index() / 4] = wanted;
  u32 total = 0;
  for (u32 group = 0; group < block.registers.size(); ++group)
    if (block.live_warps >> 4 * group & 15)
      total += larger<u32>(block.registers[group], MIN_REGISTERS);
  if (total <= REGISTER_POOL) return;
  std::string deed = text(
      "asks for %u registers, which makes at least %u for the block's warpgroups", wanted, total);
  throw Finding{"too many registers",
                {actor(step, first_lane(step.active), deed)},
                "They may add up to 512. On a GPU, setmaxnreg.inc waits for ever."};
}

void decode_setmaxnreg(Statement& s) {
  if (s.take_one_of({"inc", "dec"}) >= 0 && s.take("sync") && s.take("aligned") && s.take("u32"))
    s.emit([wanted = u32(s.immediate(0))](Step& step) { set_registers(step, wanted); });
}

const Family warpgroups{{"wgmma", decode_wgmma}, {"setmaxnreg", decode_setmaxnreg}};

}  // namespace
}  // namespace ptx
