// The functions that the driver supplies to a kernel: printf, assert, malloc and free.
#include <cstdio>

#include "calls.h"

namespace ptx {

namespace {

constexpr size_t MAX_PRINTED_BYTES = 1 << 20, MAX_TEXT_BYTES = 4096, HEAP_BYTES = 8 << 20;

u64 argument(Step& step, int lane, u32 index) {
  LocalObject object = closure_of<Call>(step).arguments[index];
  u64 value = 0;
  std::memcpy(&value,
              step.warp->stack(lane) + step.warp->running->frame->local_start + object.start,
              std::min(object.bytes, 8u));
  return value;
}

void give_result(Step& step, int lane, u64 value) {
  LocalObject object = *closure_of<Call>(step).result;
  u32 start = step.warp->running->frame->local_start + object.start;
  std::memcpy(step.warp->stack(lane) + start, &value, std::min(object.bytes, 8u));
  for (u32 n = 0; n < object.bytes; ++n)
    step.warp->stack_states[start + n].assign(lane_bit(lane), {});
}

// Checked for its bounds, but neither counted nor remembered.
template <class T> T peek(Step& step, int lane, u64 address) {
  u64 addresses[WARP_SIZE];
  addresses[lane] = address;
  Request request(step, Operation::READ, addresses, lane_bit(lane), sizeof(T));
  Window window = find_window(request, lane);
  T value;
  std::memcpy(&value, host_of(request, window, lane), sizeof value);
  return value;
}

std::string string_at(Step& step, int lane, u64 address) {
  if (!address) return "(null)";
  std::string found;
  while (char next = found.size() < MAX_TEXT_BYTES ? peek<char>(step, lane, address++) : 0)
    found += next;
  return found;
}

// Returns the number of arguments that the format took.
int print_lane(Step& step, int lane, std::string& printed) {
  std::string format = string_at(step, lane, argument(step, lane, 0));
  u64 cursor = argument(step, lane, 1);
  int taken = 0;
  auto next = [&]<class T>(T) {
    ++taken;
    cursor += -cursor % sizeof(T) + sizeof(T);
    return peek<T>(step, lane, cursor - sizeof(T));
  };
  for (size_t at = 0; at < format.size(); ++at) {
    size_t end =
        format[at] == '%' ? format.find_first_not_of("-+ #0123456789.*hlzjt", at + 1) : Name::npos;
    if (end == Name::npos) {
      printed += format[at];
      continue;
    }
    std::string field;
    for (char c : format.substr(at, end - at + 1))
      field += c == '*' ? std::to_string(next(s32{})) : std::string(1, c);
    auto is_one_of = [&](Name kinds) { return kinds.find(format[end]) != Name::npos; };
    bool is_long = field.find_first_of("lzjtp") != Name::npos;
    if (is_one_of("s") && !is_long)
      printed += text(field.c_str(), string_at(step, lane, next(u64{})).c_str());
    else if (is_one_of("fFeEgGaA")) printed += text(field.c_str(), next(double{}));
    else if (is_one_of("diuoxXp") && is_long) printed += text(field.c_str(), next(u64{}));
    else if (is_one_of("diuoxXc")) printed += text(field.c_str(), next(u32{}));
    else printed += is_one_of("%") ? "%" : field;
    at = end;
  }
  return taken;
}

void print(Step& step) {
  for (int lane : Lanes{step.active}) {
    std::string printed;
    give_result(step, lane, print_lane(step, lane, printed));
    // As on a GPU, what does not fit in printf's buffer is lost.
    if (machine->printed.size() < MAX_PRINTED_BYTES && !machine->launch.is_rehearsal)
      machine->printed += printed;
  }
}

void fail_assertion(Step& step) {
  int lane = first_lane(step.active);
  step.fault(
      lane,
      ("stops: assert(" + string_at(step, lane, argument(step, lane, 0)) + ") failed").c_str());
}

void allocate(Step& step) {
  if (machine->launch.is_rehearsal) step.refuse("malloc, which cannot be undone");
  for (int lane : Lanes{step.active}) {
    u64 bytes = argument(step, lane, 0), address = 0;
    if (bytes <= HEAP_BYTES - heap.used_bytes) {
      std::unique_ptr<char[]> memory(new char[bytes]);
      std::memset(memory.get(), 0xff, bytes);
      address = tagged(u64(memory.get()));
      heap.used_bytes += bytes;
      heap.allocations[address] = {std::move(memory), bytes};
      machine->add_memory({address, bytes, true, Space::GLOBAL});
    }
    give_result(step, lane, address);
  }
}

void release(Step& step) {
  if (machine->launch.is_rehearsal) step.refuse("free, which cannot be undone");
  for (int lane : Lanes{step.active}) {
    u64 address = argument(step, lane, 0);
    if (!address) continue;
    auto found = heap.allocations.find(address);
    if (found == heap.allocations.end())
      step.fault(lane, "frees an address that malloc did not give, or frees it twice");
    heap.used_bytes -= found->second.second;
    machine->freed.push_back(std::move(found->second.first));
    heap.allocations.erase(found);
    auto span = std::ranges::lower_bound(machine->memory, address, {}, &Span::start);
    if (span != machine->memory.end() && span->start == address) span->bytes = 0;
  }
}

}  // namespace

Handler library_function(Name name, u32 argument_count) {
  if (name == "vprintf" && argument_count == 2) return print;
  if (name == "__assertfail" && argument_count == 5) return fail_assertion;
  if (name == "malloc" && argument_count == 1) return allocate;
  if (name == "free" && argument_count == 1) return release;
  return nullptr;
}

}  // namespace ptx
