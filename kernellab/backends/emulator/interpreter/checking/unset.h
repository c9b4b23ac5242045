// Values that nothing has set: where each came from, and the finding when one is used.
#pragma once

#include "../step.h"
#include "events.h"

namespace ptx {

enum class Cause : u8 { NEVER_SET, NO_RESULT, UNWRITTEN_SHARED, ABSENT_LANE, IN_FLIGHT };

// The latest time that one warp got such a value at one site.
struct Origin {
  Cause cause;
  u32 site, warp, time, bytes;
  u64 block;
  Mask lanes;
  u64 details[WARP_SIZE];  // For each lane, the address or the lane that it read.
};

// These bits of `Unset::origin` say that the value has been through arithmetic, or a shift.
constexpr u32 COMPUTED = 1u << 31, SHIFTED = 1u << 30;

Unset originate(const Step& step, Cause cause, Mask lanes, const u64* details = nullptr,
                u32 bytes = 0);
const Origin& origin_of(Unset unset);
Unset computed_from(const Step& step, Unset unset);

// `use` completes "thread 3 of block 0 ...". It returns if the finding must wait, or is none.
void report_use(const Step& step, Unset unset, const char* use);
Unset doubt_of(const Step& step);  // The active lanes that are inside such a branch.
void report_branch(const Step& step, Unset unset);

}  // namespace ptx
