// cp.async.bulk and cp.reduce.async.bulk, of a range or of a box through a tensor map (TMA), and
// red.async.
#include "chunks.h"
#include "updates.h"

namespace ptx {
namespace {

constexpr int MAX_RANK = 5;
constexpr u32 BOX_ALIGNMENT = 128;

// What backends/tensor_map.py packs in place of the driver's opaque bytes. Axis 0 is the innermost.
struct TensorMap {
  u64 address;
  char signature[8];
  u64 shape[MAX_RANK], strides[MAX_RANK];
  u16 box[MAX_RANK];
  u8 rank, data_type, swizzle;
  char padding[19];

  Type element() const {
    constexpr std::string_view NAMES[] = {"u8",  "u16", "u32", "s32", "u64",
                                          "s64", "f16", "f32", "f64", "bf16"};
    return Type::named(NAMES[data_type % std::size(NAMES)]);
  }
};
static_assert(sizeof(TensorMap) == 128);

template <class... Numbers>
[[noreturn]] void fault(const Step& step, int lane, const char* deed, Numbers... numbers) {
  step.fault(lane, text(deed, int(numbers)...).c_str());
}

// Makes `write` atomic, and combines its `data` with what it will replace.
void make_reduction(Request& write, Update update, char* data) {
  alignas(16) char old[WARP_SIZE * CHUNK_BYTES];
  write.event |= STRONG | ATOMIC;
  Request read = write;
  read.operation = Operation::READ;
  Unset unset;
  load(read, old, &unset, 1);
  if (unset.lanes) report_use(write.step, unset, "updates it in place");
  u32 size = update.width.bits / 8;
  for (u32 at = 0; at < std::popcount(write.lanes) * write.bytes; at += size) {
    u64 before = 0, value = 0;
    std::memcpy(&before, old + at, size), std::memcpy(&value, data + at, size);
    value = update(before, value);
    std::memcpy(data + at, &value, size);
  }
}

// Up to a warp's worth of pieces of one size, on their way.
struct Batch {
  u32 bytes = CHUNK_BYTES;
  Mask pieces = 0, read = 0;  // A piece that is not read is zeros.
  u64 sources[WARP_SIZE] = {}, destinations[WARP_SIZE] = {};
};

// One thread's copy to one block, or to global memory.
struct Copier {
  Step& step;
  const Transfer reading, writing;
  const bool is_repeat;
  Update update;

  Batch chunks = {}, elements = {};

  // The bytes past `inside` become zeros.
  void copy_chunk(u64 destination, u64 source, u32 inside = CHUNK_BYTES) {
    if (inside % CHUNK_BYTES == 0) return add(chunks, destination, source, inside);
    for (u32 at = 0; at < CHUNK_BYTES; at += elements.bytes)
      add(elements, destination + at, source + at, at < inside);
  }

  void finish() { flush(chunks), flush(elements); }

 private:
  void add(Batch& batch, u64 destination, u64 source, bool is_read) {
    int piece = std::countr_one(batch.pieces);
    batch.sources[piece] = source, batch.destinations[piece] = destination;
    batch.pieces |= lane_bit(piece), batch.read |= Mask(is_read) << piece;
    if (batch.pieces == ALL_LANES) flush(batch);
  }

  void flush(Batch& batch) {
    alignas(16) char data[WARP_SIZE * CHUNK_BYTES] = {};
    Unset unset[CHUNK_BYTES];
    int count = batch.bytes / elements.bytes;
    Request read =
        request_of(step, reading, Operation::READ, batch.sources, batch.read, batch.bytes);
    read.is_repeat = is_repeat;
    load_chunks(read, data, unset, count);
    Request write =
        request_of(step, writing, Operation::WRITE, batch.destinations, batch.pieces, batch.bytes);
    if (update.kind != Update::NONE) make_reduction(write, update, data);
    store(write, data, unset, count);
    batch.pieces = batch.read = 0;
  }
};

struct BulkCopy {
  Update update;
  bool to_shared, is_multicast;
  u8 rank;  // Of its tensor map, or 0 for a range.

  // A range's size takes the place of a box's coordinates.
  enum Sources { DESTINATION, SOURCE, MBARRIER, BLOCKS, COORDINATES, SIZE = COORDINATES };

  void operator()(Step& step) const {
    for (int source = 0; source < step.instruction->source_count; ++source)
      if (Unset unset = step.unset(source); unset.lanes)
        report_use(step, unset, "passes the result to a copy");
    for (int lane : Lanes{step.active}) {
      u64 destination = step.source<u64>(DESTINATION)[lane],
          mbarrier = step.source<u64>(MBARRIER)[lane];
      if (!is_multicast) {
        copy(step, lane, destination, mbarrier);
        continue;
      }
      Mask blocks = step.source<u16>(BLOCKS)[lane];
      for (int block : Lanes{blocks})
        copy(step, lane, step.in_block(destination, block), step.in_block(mbarrier, block),
             block != first_lane(blocks));
    }
  }

  void copy(Step& step, int lane, u64 destination, u64 mbarrier, bool is_repeat = false) const {
    Transfer transfer =
        to_shared ? step.begin_transfer(lane, mbarrier) : step.begin_transfer(lane, Queue::BULK);
    u64 source = step.source<u64>(SOURCE)[lane];
    Transfer writing = to_shared ? transfer : step.begin_transfer(lane, Queue::BULK_WRITE);
    Copier copier{step, transfer, writing, is_repeat, update};
    u32 bytes =
        rank ? copy_box(copier, destination, source) : copy_range(copier, destination, source);
    copier.finish();
    if (to_shared) step.deliver(transfer, bytes);
  }

  u32 copy_range(Copier& copier, u64 destination, u64 source) const {
    int lane = copier.reading.lane;
    u32 bytes = copier.step.source<u32>(SIZE)[lane];
    if (bytes % CHUNK_BYTES)
      fault(copier.step, lane, "starts a bulk copy of %d bytes, which is not a multiple of 16",
            bytes);
    for (u32 at = 0; at < bytes; at += CHUNK_BYTES)
      copier.copy_chunk(destination + at, source + at);
    return bytes;
  }

  TensorMap read_map(Step& step, int lane, u64 address) const {
    TensorMap map;
    Request request(step, Operation::READ, step.source<u64>(to_shared ? SOURCE : DESTINATION).slots,
                    lane_bit(lane), sizeof map);
    Window window = find_window(request, lane);
    if (!window.host)
      step.fault(lane,
                 "uses a tensor map in local memory. Declare the parameter const "
                 "__grid_constant__, and do not copy it");
    std::memcpy(&map, window.host + (address - window.start), sizeof map);
    if (std::memcmp(map.signature, "kl tiled", sizeof map.signature) || map.rank > MAX_RANK)
      step.refuse("a tensor map that kernellab.TensorMap did not make");
    if (map.rank != rank)
      fault(step, lane, "gives %d coordinates to a tensor map of %d axes", rank, map.rank);
    return map;
  }

  // An H100 ends the kernel with "illegal instruction" or "misaligned address" for each of these.
  void check_box(Step& step, int lane, u64 shared, const s64* corner, u32 element_bytes) const {
    if (shared % BOX_ALIGNMENT)
      fault(step, lane, "puts a box in shared memory %d bytes past a multiple of 128",
            shared % BOX_ALIGNMENT);
    if (corner[0] * element_bytes % CHUNK_BYTES)
      fault(step, lane, "starts a box at element %d of a row, which is not a multiple of 16 bytes",
            corner[0]);
    if (!to_shared && *std::min_element(corner, corner + rank) < 0)
      step.fault(lane, "stores a box at a negative coordinate");
  }

  u32 copy_box(Copier& copier, u64 destination, u64 source) const {
    Step& step = copier.step;
    int lane = copier.reading.lane;
    TensorMap map = read_map(step, lane, to_shared ? source : destination);
    u64 shared = to_shared ? destination : source;
    Type element = map.element();
    s64 corner[MAX_RANK] = {}, size = element.bytes();
    for (int axis = 0; axis < rank; ++axis)
      corner[axis] = step.source<s32>(COORDINATES + axis)[lane];
    check_box(step, lane, shared, corner, size);
    u32 row_bytes = map.box[0] * size, rows = map.box[1] * map.box[2] * map.box[3] * map.box[4];
    // With a swizzle, a shorter row still takes its whole span.
    u32 span = larger<u32>(map.swizzle, CHUNK_BYTES), pitch = larger(row_bytes, span);
    copier.update.width = element, copier.update.format = format_of(element);
    copier.elements.bytes = size;
    for (u32 row = 0; row < rows; ++row) {
      u64 start = map.address;
      bool exists = true;
      for (u32 axis = 1, rest = row; axis < rank; rest /= map.box[axis++]) {
        u64 index = corner[axis] + rest % map.box[axis];
        exists &= index < map.shape[axis];
        start += index * map.strides[axis];
      }
      for (u32 at = 0; at < row_bytes; at += CHUNK_BYTES) {
        s64 offset = corner[0] * size + at, left = map.shape[0] * size - offset;
        u32 inside = exists && offset >= 0 ? std::clamp<s64>(left, 0, CHUNK_BYTES) : 0;
        u64 in_box = swizzled(shared + row * pitch + at, span);
        // As on an H100, a store writes all of the chunk in which a row ends.
        if (to_shared) copier.copy_chunk(in_box, start + offset, inside);
        else if (inside) copier.copy_chunk(start + offset, in_box);
      }
    }
    return rows * row_bytes;
  }
};

void decode_bulk_copy(Statement& s) {
  bool reduces = s.take("reduce");
  if (!s.take("async") || !s.take("bulk")) return;
  int rank = s.take("tensor") ? 1 + s.take_one_of({"1d", "2d", "3d", "4d", "5d"}) : 0;
  s.take("tile");
  if (s.take("prefetch") && s.take("L2") && s.take("global")) {
    take_cache_hints(s);
    return s.emit([](Step&) {});
  }
  Space to = s.take_space(), from = s.take_space();
  BulkCopy copy{.to_shared = to != Space::GLOBAL,
                .is_multicast = s.take("multicast::cluster"),
                .rank = u8(rank)};
  if (!s.take(copy.to_shared ? "mbarrier::complete_tx::bytes" : "bulk_group")) return;
  take_cache_hints(s);
  if (reduces) {
    s.take("noftz");
    Update::Kind kind = Update::take_kind(s);
    Type type = s.take_type();
    if (kind == Update::NONE || !(type || rank)) return;
    copy.update = {kind, type, format_of(type), !copy.to_shared, true};
  }
  int mbarrier = rank ? 2 : 3, map = copy.to_shared;
  s.read_address(0, rank && map == 0 ? Space::GENERIC : to);
  s.read_address(1, rank && map == 1 ? Space::GENERIC : from);
  if (copy.to_shared) s.read_address(mbarrier, to);
  else s.read_constant(0, Type::of<u64>());
  if (copy.is_multicast) s.read<u16>(mbarrier + 1);
  else s.read_constant(0, B32);
  for (int axis = 0; axis < rank; ++axis) s.read_element(map, 1 + axis, S32);
  if (!rank) s.read<u32>(2);
  s.emit(copy, Flow::CUSTOM);
}

void decode_asynchronous_reduction(Statement& s) {
  if (!s.take("async") || !s.take("relaxed") || !s.take("cluster") ||
      !s.take("mbarrier::complete_tx::bytes"))
    return;
  Space space = s.take_space();
  Update::Kind kind = Update::take_kind(s);
  Type type = s.take_type();
  if (kind == Update::NONE || !type.is_integer()) return;
  s.read_address(0, space);
  s.read(1, type);
  s.read_address(2, space);
  s.emit(
      [update = Update{kind, type}](Step& step) {
        if (Unset unset = step.unset(1); unset.lanes)
          report_use(step, unset, "passes the result to an atomic");
        for (int lane : Lanes{step.active}) {
          Transfer transfer = step.begin_transfer(lane, step.source<u64>(2)[lane]);
          u64 addresses[WARP_SIZE] = {step.source<u64>(0)[lane]},
              value = update.width.get(step, 1, lane);
          Request write =
              request_of(step, transfer, Operation::WRITE, addresses, 1, update.width.bits / 8);
          Unset set;
          make_reduction(write, update, reinterpret_cast<char*>(&value));
          store(write, &value, &set, 1);
          step.deliver(transfer, write.bytes);
        }
      },
      Flow::CUSTOM);
}

const Family bulk_copies{{"cp", decode_bulk_copy}, {"red", decode_asynchronous_reduction}};

}  // namespace
}  // namespace ptx
