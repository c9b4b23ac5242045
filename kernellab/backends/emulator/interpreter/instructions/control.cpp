// Branches, calls and returns, and the instructions that only advise the hardware.
#include "calls.h"

namespace ptx {

namespace {

void decode_bra(Statement& s) {
  s.take("uni");
  const std::vector<u32>& targets = s.decoding.placement->targets;
  if (targets.size() != 1) return;
  s.emit([](Step&) {});
  s.decoding.main.control = Control::BRANCH;
  s.decoding.main.target = targets[0];
}

// Calls `visit` with each value of source 0, and a strand of the active lanes that have it.
template <class T, class Visit> void part_by_value(Step& step, Visit visit) {
  if (Unset unset = step.unset(0); unset.lanes) report_branch(step, unset);
  Source<T> values = step.source<T>(0);
  Strand& strand = take_active(step);
  for (Mask rest = step.active, same; rest; rest &= ~same) {
    T value = values[first_lane(rest)];
    same = 0;
    for (int lane : Lanes{rest}) same |= Mask(values[lane] == value) << lane;
    visit(value, split_off(*step.warp, strand, same));
  }
}

void decode_brx(Statement& s) {
  s.take("idx"), s.take("uni");
  if (s.decoding.placement->targets.empty()) return;
  s.read<u32>(0);
  auto& tables = s.decoding.function.jump_tables;
  tables.push_back(s.decoding.placement->targets);
  emit_control(s, [table = tables.size() - 1](Step& step) {
    part_by_value<u32>(step, [&](u32 index, Strand& strand) {
      const Function& function = *strand.frame->function;
      if (index >= function.jump_tables[table].size())
        step.fault(first_lane(strand.lanes), "jumps past the end of a table");
      strand.next = &function.code[function.jump_tables[table][index]];
    });
  });
}

void copy_parameter(Warp& warp, Mask lanes, const Frame& from, LocalObject source, const Frame& to,
                    LocalObject target) {
  u32 start = from.local_start + source.start, end = to.local_start + target.start;
  u32 bytes = std::min(source.bytes, target.bytes);
  for (int lane : Lanes{lanes}) {
    char* stack = warp.stack(lane);
    bytes == 4 ? std::memcpy(stack + end, stack + start, 4)
               : std::memcpy(stack + end, stack + start, bytes);
  }
  for (u32 n = 0; n < bytes; ++n)
    warp.stack_states[end + n].assign(lanes, warp.stack_states[start + n]);
}

void enter(Step& step, Strand& strand, const Function& callee) {
  const Call& call = closure_of<Call>(step);
  Frame& caller = *strand.frame;
  Frame& frame = *machine->open_frame(callee, *step.warp, strand.lanes, &caller);
  frame.call = step.instruction;
  frame.site = site_of(caller, *step.instruction);
  for (u32 n = 0; n < std::min<size_t>(call.argument_count, callee.parameters.size()); ++n)
    copy_parameter(*step.warp, strand.lanes, caller, call.arguments[n], frame,
                   callee.parameters[n]);
  strand.frame = &frame;
  strand.next = callee.code.data();
}

void call_by_pointer(Step& step) {
  part_by_value<u64>(step, [&](u64 address, Strand& strand) {
    const Function* callee = machine->module.function_at(address);
    if (!callee)
      step.fault(first_lane(strand.lanes),
                 text("calls address %#lx, which is no function", address).c_str());
    enter(step, strand, *callee);
  });
}

void decode_call(Statement& s) {
  s.take("uni");
  Decoding& decoding = s.decoding;
  const auto& operands = decoding.syntax->operands;
  size_t target = !operands.empty() && operands[0].bracket;
  auto object_of = [&](const Term& term) {
    const LocalObject* object = decoding.in_frame(term);
    return object ? *object : throw Mismatch{};
  };
  const Term& name = decoding.term(target);
  std::vector<LocalObject> objects{target && s.element_count(0) ? object_of(decoding.term(0))
                                                                : LocalObject{}};
  if (target + 1 < operands.size() && operands[target + 1].bracket)
    for (const Term& term : operands[target + 1].terms) objects.push_back(object_of(term));
  const LocalObject* kept = decoding.module.keep(objects.data(), objects.size());
  Call call{decoding.module.function_named(name.name), kept + 1, u32(objects.size() - 1), kept};
  Instruction& main = decoding.main;
  std::memcpy(main.closure, &call, sizeof call);
  main.control = Control::OTHER;
  if (decoding.is_register(name)) {
    s.read<u64>(target);
    main.handler = call_by_pointer;
  } else if ((decoding.facts().callee = call.callee)) {
    main.handler = [](Step& step) {
      enter(step, take_active(step), *closure_of<Call>(step).callee);
    };
  } else {
    main.handler = library_function(name.name, call.argument_count);
    main.control = Control::NONE;
  }
}

void leave(Step& step) {
  Strand& strand = take_active(step);
  Frame& frame = *strand.frame;
  if (!frame.caller) return exit_lanes(*step.warp, strand);
  const Call& call = *reinterpret_cast<const Call*>(frame.call->closure);
  if (!frame.function->results.empty())
    copy_parameter(*step.warp, strand.lanes, frame, frame.function->results[0], *frame.caller,
                   *call.result);
  strand.frame = frame.caller;
  strand.next = frame.call + 1;
  if (!(frame.lanes &= ~strand.lanes)) machine->close_frame(&frame);
}

void decode_ret(Statement& s) {
  s.take("uni");
  emit_control(s, [](Step& step) { leave(step); });
}

void decode_exit(Statement& s) {
  emit_control(s, [](Step& step) { exit_lanes(*step.warp, take_active(step)); });
}

void decode_trap(Statement& s) {
  s.emit([](Step& step) { step.fault(first_lane(step.active), "stops: it traps"); });
}

void decode_nanosleep(Statement& s) {
  if (s.take("u32")) s.emit([](Step& step) { spin(*step.warp); });
}

void decode_advice(Statement& s) {
  s.decoding.modifiers.clear();
  s.emit([](Step&) {});
}

void decode_createpolicy(Statement& s) {
  s.decoding.modifiers.clear();
  s.write<u64>(0);
  s.emit([](Step& step) { std::fill_n(step.destination<u64>(0).slots, WARP_SIZE, 0); });
}

const Family control{
    {"bra", decode_bra},
    {"brx", decode_brx},
    {"call", decode_call},
    {"ret", decode_ret},
    {"exit", decode_exit},
    {"trap", decode_trap},
    {"brkpt", decode_trap},
    {"nanosleep", decode_nanosleep},
    {"prefetch", decode_advice},
    {"prefetchu", decode_advice},
    {"discard", decode_advice},
    {"applypriority", decode_advice},
    {"pmevent", decode_advice},
    {"griddepcontrol", decode_advice},
    {"createpolicy", decode_createpolicy},
};

}  // namespace

}  // namespace ptx
