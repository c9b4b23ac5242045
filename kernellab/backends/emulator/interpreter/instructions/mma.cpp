// A warp's matrix products, mma and wmma, and wmma's loads and stores.
#include "products.h"

namespace ptx {
namespace {

// wmma gives float16 factors eight registers whatever their size, and repeats them to fill those.
constexpr int PADDED_REGISTERS = 8;

template <class Word> void run_product(Step& step, const Product& product) {
  Fragment a = Fragment::a(product.shape, product.a), b = Fragment::b(product.shape, product.b);
  Fragment c = Fragment::accumulator(product.shape, product.c);
  Fragment d = Fragment::accumulator(product.shape, product.d);
  int first_b = a.registers(), first_c = first_b + b.registers();
  Word a_matrix[MAX_A_ELEMENTS], b_matrix[MAX_B_ELEMENTS], sums[MAX_SUMS];
  gather(step, 0, a, a_matrix);
  gather(step, first_b, b, b_matrix);
  gather(step, first_c, c, sums);
  product.multiply(a_matrix, b_matrix, sums);
  scatter(step, d, sums);
  UnsetLines unset;
  unset.add_factor(step, 0, a);
  unset.add_factor(step, first_b, b);
  unset.mark_sums(step, d, first_c, c);
}

// Also keeps every matrix within its buffer.
bool is_known(Shape shape, Element factor) {
  auto [m, n, k] = shape;
  bool has_sides = (m == 16 && n == 16) || (m == 32 && n == 8) || (m == 8 && n == 32) ||
                   ((m == 8 || m == 16) && n == 8);
  int line_bits = k * factor.width.bits;
  return has_sides && (factor.format == F64 ? k == 4 || k == 8 || k == 16
                                            : line_bits == 128 || line_bits == 256);
}

void emit_product(Statement& s, Product product) {
  if (!product.c || !is_known(product.shape, product.a) || s.operand_count() != 4) return;
  bool is_fp8 = product.a.is_float() && product.a.width.bits == 8;
  if (is_fp8 && (product.d.format != F32 || product.shape.k != 32 || product.shape.n != 8 ||
                 product.shape.m != 16))
    return;
  product.rounding = take_rounding(s);
  product.saturates = !product.d.is_float() && s.take("satfinite");
  if (s.take("popc")) product.is_xor = s.take_one_of({"and", "xor"}) == 1;
  Fragment fragments[] = {
      Fragment::accumulator(product.shape, product.d), Fragment::a(product.shape, product.a),
      Fragment::b(product.shape, product.b), Fragment::accumulator(product.shape, product.c)};
  Type type = product.a.register_type();
  for (int operand = 0; operand < 4; ++operand) {
    if (s.element_count(operand) < fragments[operand].registers()) return;
    for (int index = 0; index < fragments[operand].registers(); ++index) {
      if (operand == 0) s.write_element(operand, index, type);
      else s.read_element(operand, index, type);
    }
  }
  product.count_flops(s);
  if (type.bits == 64)
    s.emit([product](Step& step) { run_product<u64>(step, product); }, Flow::CUSTOM, Meeting::WARP);
  else
    s.emit([product](Step& step) { run_product<u32>(step, product); }, Flow::CUSTOM, Meeting::WARP);
}

Product take_product(Statement& s) {
  Product product{.shape = take_shape(s)};
  for (Element* element : {&product.d, &product.a, &product.b, &product.c})
    *element = take_element(s);
  product.fused_terms = smaller<int>(product.shape.k, 16);
  return product;
}

void decode_mma(Statement& s) {
  if (s.take("sync") && s.take("aligned") && s.take("row") && s.take("col"))
    emit_product(s, take_product(s));
}

void decode_wmma_product(Statement& s) {
  // The loads have already put each layout into the same form.
  for (int factor = 0; factor < 2; ++factor) s.take_one_of({"row", "col"});
  Product product = take_product(s);
  if (!product.b) {
    product.c = product.a;
    product.a = product.b = {{16, false}, F16};
  }
  if (product.a.format == TF32) product.fused_terms = 4;
  emit_product(s, product);
}

// Moves a fragment in the pieces that the hardware does: whole runs if they lie along memory's
// rows; if not, single elements, or for 16 bits whole tiles, which are transposed in registers.
struct FragmentMove {
  Fragment fragment;
  bool lies_along_lines;
  bool loads_tiles;  // ptxas makes ldmatrix of it, if it is a 16-bit factor in shared memory.

  bool transposes_tiles() const { return !lies_along_lines && fragment.bits == 16; }
  int piece_elements() const { return lies_along_lines || transposes_tiles() ? fragment.run : 1; }
  u32 piece_bytes() const { return piece_elements() * fragment.bits / 8; }

  // The first two sources are the address and the stride.
  void locate(const Step& step, int element, u64* addresses) const {
    auto [line, position] = fragment.place(element);
    for (int lane = 0; lane < WARP_SIZE; ++lane) {
      int across = lane / 4, along = lane % 4 * fragment.run;
      if (transposes_tiles()) std::swap(across, along);
      s64 stride = step.source<s32>(1)[lane], y = line + across, x = position + along;
      s64 offset = lies_along_lines ? y * stride + x : x * stride + y;
      addresses[lane] = step.source<u64>(0)[lane] + offset * fragment.bits / 8;
    }
  }

  // Calls `visit(register, in_register, in_piece, bytes)`, with offsets in bytes, for each
  // register that the piece which starts at `element` has a part in.
  template <class Visit> void for_each_register(int element, Visit visit) const {
    u32 size = register_bytes(), start = element * fragment.bits / 8;
    for (u32 offset = 0; offset < piece_bytes(); offset += size)
      visit((start + offset) / size, start % size, offset, smaller(size, piece_bytes()));
  }
  u32 register_bytes() const { return larger(4, fragment.bits / 8); }

  void check_one_address(const Step& step) const {
    for (int lane : Lanes{step.active}) {
      if (step.source<u64>(0)[lane] != step.source<u64>(0)[first_lane(step.active)])
        step.fault(lane, "gives wmma a different address from the rest of its warp");
    }
  }

  void load(Step& step) const {
    check_one_address(step);
    if (loads_tiles) load_tiles(step);
    else load_pieces(step);
    int registers = fragment.registers();
    for (int copy = registers; copy < step.instruction->destination_count; ++copy) {
      std::memcpy(step.destination<u32>(copy).slots, step.destination<u32>(copy - registers).slots,
                  ROW_BYTES);
      step.mark_unset(copy, step.results[copy - registers]);
    }
  }

  void load_tiles(Step& step) const {
    for (int first = 0; first < fragment.registers(); first += 4) {
      TileList list{smaller(4, fragment.registers() - first), !lies_along_lines};
      u64 lines[WARP_SIZE] = {}, addresses[WARP_SIZE];
      for (int tile = 0; tile < list.count; ++tile) {
        locate(step, 2 * (first + tile), addresses);
        for (int line = 0; line < 8; ++line) lines[8 * tile + line] = addresses[4 * line];
      }
      list.load(step, lines, first);
    }
  }

  void load_pieces(Step& step) const {
    Unset unset[WARP_SIZE];
    for (int element = 0; element < fragment.elements(); element += piece_elements()) {
      u64 addresses[WARP_SIZE];
      u32 pieces[4 * WARP_SIZE];
      locate(step, element, addresses);
      Unset loaded = step.load(addresses, step.active, piece_bytes(), pieces);
      if (transposes_tiles()) transpose_tile(pieces, pieces), loaded = transpose_tile(loaded);
      for_each_register(element, [&](int index, u32 in_register, u32 in_piece, u32 bytes) {
        char* slots = reinterpret_cast<char*>(step.destination<u32>(index).slots);
        for (int lane = 0; lane < WARP_SIZE; ++lane)
          std::memcpy(slots + lane * register_bytes() + in_register,
                      reinterpret_cast<char*>(pieces) + lane * piece_bytes() + in_piece, bytes);
        step.mark_unset(index, unset[index] = unset[index] | loaded);
      });
    }
  }

  void store(Step& step) const {
    check_one_address(step);
    for (int element = 0; element < fragment.elements(); element += piece_elements()) {
      u64 addresses[WARP_SIZE];
      u32 pieces[4 * WARP_SIZE];
      Unset unset{ALL_LANES, 0};
      for_each_register(element, [&](int index, u32, u32 in_piece, u32 bytes) {
        auto slots = reinterpret_cast<const char*>(step.source<u32>(2 + index).slots);
        for (int lane = 0; lane < WARP_SIZE; ++lane)
          std::memcpy(reinterpret_cast<char*>(pieces) + lane * piece_bytes() + in_piece,
                      slots + lane * register_bytes(), bytes);
        unset = step.unset(2 + index).only(unset.lanes);
      });
      if (transposes_tiles()) transpose_tile(pieces, pieces), unset = transpose_tile(unset);
      locate(step, element, addresses);
      step.store(addresses, step.active, piece_bytes(), pieces, unset);
    }
  }
};

void decode_wmma_transfer(Statement& s, bool is_load) {
  int matrix = s.take_one_of({"a", "b", "c", "d"}), is_by_columns = s.take_one_of({"row", "col"});
  Shape shape = take_shape(s);
  Element element = take_element(s);
  Element factor = matrix < 2 || element.format == F64
                       ? element
                       : Element{{larger(1, 128 / larger<int>(shape.k, 1)), false}, {}};
  if (matrix < 0 || is_by_columns < 0 || !element || !is_known(shape, factor) ||
      s.operand_count() < 2)
    return;
  Fragment fragment = (matrix == 0   ? Fragment::a
                       : matrix == 1 ? Fragment::b
                                     : Fragment::accumulator)(shape, element);
  Space space = s.take_space();
  FragmentMove transfer{.fragment = fragment,
                        .lies_along_lines = fragment.lines_are_columns == bool(is_by_columns),
                        .loads_tiles = space == Space::SHARED && matrix < 2 && fragment.bits == 16};
  int registers = matrix < 2 && element.format == F16 ? PADDED_REGISTERS : fragment.registers();
  if (s.element_count(!is_load) != registers || !transfer.piece_bytes()) return;
  s.read_address(is_load, space);
  if (s.operand_count() == 3) s.read<s32>(2);
  else s.read_constant(transfer.lies_along_lines ? fragment.line_length : fragment.lines, B32);
  if (is_load) {
    s.write(0, element.register_type());
    s.emit([transfer](Step& step) { transfer.load(step); }, Flow::CUSTOM, Meeting::WARP);
  } else {
    s.read(1, element.register_type());
    s.emit([transfer](Step& step) { transfer.store(step); }, Flow::CUSTOM, Meeting::WARP);
  }
}

void decode_wmma(Statement& s) {
  if (!s.take("sync") || !s.take("aligned")) return;
  if (s.take("mma")) decode_wmma_product(s);
  else if (s.take("load")) decode_wmma_transfer(s, true);
  else if (s.take("store")) decode_wmma_transfer(s, false);
}

const Family warp_products{{"mma", decode_mma}, {"wmma", decode_wmma}};

}  // namespace
}  // namespace ptx
