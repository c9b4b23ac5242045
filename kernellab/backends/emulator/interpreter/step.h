// A decoded instruction, and what its handler sees while one warp runs it.
#pragma once

#include "lanes.h"

namespace ptx {

class Step;
struct Warp;
using Handler = void (*)(Step&);

// Where a value lives: in a register of the running function, or among the constants.
struct Operand {
  enum Bank : u32 { FRAME, CONSTANTS, BANKS };
  u32 bank : 2;
  u32 wide : 1;   // Its slots have 64 bits.
  u32 row : 29;   // A row is 32 slots of 32 bits.
  u32 state = 0;  // Its index among the frame's `Unset`s. Entry 0 is always set.
};
constexpr u32 ROW_BYTES = WARP_SIZE * sizeof(u32);

// How unset lanes pass from an instruction's sources to its destinations.
enum class Flow : u8 {
  ANY,     // A lane is unset if it is in any source: arithmetic.
  ALL,     // Only if it is in every source: packing and masking, which may drop the unset part.
  AND,     // As ALL, unless the set operand is true or a mask that keeps a whole value.
  OR,      // As ANY, unless the set operand is true, or the unset one was shifted into a field.
  CUSTOM,  // Destinations are set, unless the handler calls `mark_unset`.
};

// Which lanes must have reached an instruction before it runs.
enum class Meeting : u8 {
  NONE,
  WARP,    // All that have not exited: `.sync.aligned`. Their accesses are ordered around it.
  MASKED,  // Those that its last source names: `shfl.sync` and its kin.
};

enum class Control : u8 {
  NONE,
  BRANCH,  // It has a target and no handler.
  OTHER,   // Its handler moves the lanes on, or makes them wait.
};

struct Instruction {
  Handler handler;
  const Operand* destinations;
  const Operand* sources;
  u16 destination_count, source_count;
  Flow flow;
  Meeting meeting;
  Control control;
  bool guarded, guard_negated;
  bool overlaps;  // A destination is also a source.
  bool computes;  // It does more than move bits about.
  u8 address;     // 1 + the source that is its first address, or 0.
  Operand guard;
  u32 statement, target, tensor_flops;
  alignas(8) char closure[32];  // What the handler captured when it was decoded.
};

// The queues in which a thread's asynchronous work waits for `commit_group` and `wait_group`.
// A bulk store's writes share the groups of its reads, but `wait_group.read` leaves them in flight.
enum class Queue : u8 { COPY, BULK, WGMMA, BULK_WRITE };

// Asynchronous work. Its accesses happen at once, but until a thread has waited for its end, that
// thread may not touch the bytes.
struct Transfer {
  int lane;
  u64 event;     // The core's record of who does it and when.
  u64 mbarrier;  // Or 0, if it is in a queue.
};

// Handlers may compute all 32 lanes, and so must not trap on any bits: the core keeps the results
// of the active lanes alone. A destination never shares memory with a source.
class Step {
 public:
  Mask active;

  // Operands are numbered in the order in which the decoder bound them.
  template <class T> Source<T> source(int index) const {
    return {static_cast<const Slot<T>*>(slots(instruction->sources[index]))};
  }
  template <class T> Destination<T> destination(int index) const {
    char* row = staging ? staging + index * 2 * ROW_BYTES
                        : banks[Operand::FRAME] + instruction->destinations[index].row * ROW_BYTES;
    return {reinterpret_cast<Slot<T>*>(row)};
  }

  // For Flow::CUSTOM.
  Unset unset(int source) const { return unset_of(instruction->sources[source]); }
  void mark_unset(int destination, Unset unset) { results[destination] = unset; }

  // One warp request, checked and counted, for `bytes` (a power of two up to 32) in each of
  // `lanes`. Addresses are generic. Lane n's bytes are at `data + n * bytes`.
  Unset load(const u64* addresses, Mask lanes, u32 bytes, void* data);
  void store(const u64* addresses, Mask lanes, u32 bytes, const void* data, Unset unset);

  Transfer begin_transfer(int lane, Queue queue);
  Transfer begin_transfer(int lane, u64 mbarrier);
  void read(const Transfer& transfer, u64 address, u32 bytes, void* data);
  void write(const Transfer& transfer, u64 address, u32 bytes, const void* data);
  void deliver(const Transfer& transfer, u32 bytes);  // Counts them on its mbarrier.
  Unset in_flight();  // For `mark_unset`: the registers have no value until `wgmma.wait_group`.

  u64 shared_address(u32 offset) const;       // Generic, from the 18 bits that a descriptor holds.
  u64 in_block(u64 address, u32 rank) const;  // The same shared bytes in a block of the cluster.
  u32 warp_index() const;

  // End the launch with a finding at this instruction. `deed` completes "thread 3 of block 0 ...".
  [[noreturn]] void fault(int lane, const char* deed) const;
  [[noreturn]] void divided_by_zero(int lane) const;
  // End it as unsupported, for what only shows at run time. `feature` completes "kernel uses ...".
  [[noreturn]] void refuse(const char* feature) const;

  // The rest is the core's.
  const Instruction* instruction;
  Warp* warp;
  char* banks[Operand::BANKS];
  Unset* states;
  Unset* results;
  char* staging;  // If not null, destinations are written here and then merged into the frame.

  const void* slots(Operand operand) const { return banks[operand.bank] + operand.row * ROW_BYTES; }
  Unset unset_of(Operand operand) const {
    Unset state = states[operand.state].only(active);
    return state.lanes ? trace_origin(state) : state;
  }
  Unset trace_origin(Unset state) const;
};

}  // namespace ptx
