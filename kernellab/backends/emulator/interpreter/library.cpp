// What Python calls. Whatever has a shape of its own goes back as JSON.
#include <cstdarg>
#include <cstdio>

#include "running/machine.h"

#define KL_EXPORT extern "C" __attribute__((visibility("default")))

namespace ptx {

std::string text(const char* format, ...) {
  char buffer[4096];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(buffer, sizeof buffer, format, arguments);
  va_end(arguments);
  return buffer;
}

namespace {

using std::string, std::to_string;

string answer;  // The last that was given.
std::optional<Finding> finding;

string quoted(Name raw) {
  string json = "\"";
  for (char c : raw)
    json += u8(c) < ' ' || c == '"' || c == '\\' ? text("\\u%04x", c) : string(1, c);
  return json + '"';
}

template <class Items, class Write> string list(const Items& items, Write write) {
  string json;
  for (const auto& item : items)
    if (string written = write(item); !written.empty()) json += (json.empty() ? "" : ",") + written;
  return "[" + json + "]";
}

string row(std::initializer_list<string> fields) {
  return list(fields, [](const string& field) { return field; });
}

string object(std::initializer_list<std::pair<Name, string>> fields) {
  string json = list(fields, [](auto& field) { return quoted(field.first) + ":" + field.second; });
  json.front() = '{', json.back() = '}';
  return json;
}

string describe(const Module& module) {
  auto variable = [](const PlacedVariable& placed) {
    bool is_constant = placed.declaration->space == Space::CONSTANT;
    return row({quoted(placed.declaration->name), to_string(placed.address),
                to_string(placed.bytes), to_string(!is_constant)});
  };
  auto refused = [](const StatementFacts& facts) {
    return facts.is_refused ? row({quoted(facts.name()), to_string(facts.syntax->line)}) : "";
  };
  return object({
      {"files", list(module.syntax.files,
                     [](auto& file) { return row({to_string(file.first), quoted(file.second)}); })},
      {"variables", list(module.variables, variable)},
      {"shared_variables", list(module.shared_variables, variable)},
      {"static_shared_bytes", to_string(module.static_shared_bytes)},
      {"uses_reserved_shared", to_string(module.uses_reserved_shared)},
      {"dynamic_shared_start", to_string(module.dynamic_shared_start)},
      {"parameters",
       row({to_string(tagged(u64(module.parameters))), to_string(module.parameter_bytes)})},
      {"refused", list(module.statements, refused)},
  });
}

string describe(const Finding& found) {
  auto story = [](const Actor& who) {
    return row(
        {to_string(who.block), to_string(who.thread), to_string(who.site), quoted(who.deed)});
  };
  return object({{"kind", quoted(found.kind)},
                 {"actors", list(found.actors, story)},
                 {"advice", quoted(found.advice)},
                 {"address", to_string(found.address)},
                 {"bytes", to_string(found.bytes)}});
}

// For a time-out: a thread that is still running, if possible not at a barrier.
Finding still_running() {
  Finding found{machine->waits_for_later_block ? "waits for a later block" : "time-out", {{}}};
  for (const Block* block : machine->clusters.front()->blocks) {
    if (block->suspicion) return *block->suspicion;
    for (int index : Lanes{block->live_warps}) {
      const Warp& warp = block->warps[index];
      for (const Strand* strand = warp.strands; strand < warp.strands + warp.strand_count;
           ++strand) {
        if (!strand->lanes) continue;
        found.actors = {actor(warp, *strand, ALL_LANES, "")};
        if (strand->state <= Strand::YIELDED) return found;
      }
    }
  }
  return found;
}

}  // namespace

KL_EXPORT const char* kl_answer() { return answer.c_str(); }

// The answer describes the module, or if there is none, says why.
KL_EXPORT Module* kl_load(const char* ptx, const char* kernel, const Module* twin) {
  try {
    auto module = std::make_unique<Module>(ptx, kernel, twin);
    answer = describe(*module);
    return module.release();
  } catch (const SyntaxError& error) {
    answer = row({to_string(error.line), quoted(error.reason)});
  } catch (const std::exception&) {
    answer = row({"1", quoted("it is too large for the memory here")});
  }
  return nullptr;
}

KL_EXPORT void kl_unload(Module* module) { delete module; }

KL_EXPORT void kl_mark_users_file(Module* module, u32 file) {
  if (file >= module->is_users_file.size()) module->is_users_file.resize(file + 1);
  module->is_users_file[file] = true;
}

// From the site outwards, each statement's line in the PTX, and its files and lines in the source.
KL_EXPORT const char* kl_lines(const Module* module, u32 site) {
  std::vector<string> statements;
  for (; site; site = module->sites[site].caller) {
    const StatementSyntax& syntax = module->syntax_at(site);
    std::vector<Location> places;
    for (u32 at = syntax.location; at; at = places.back().caller)
      places.push_back(module->syntax.locations[at]);
    // A debug build does not say where it inlined a library's code: at the user's line before it.
    const auto* function = module->statements[module->sites[site].statement].function->syntax;
    const auto* other = &syntax + 1;
    while (module->syntax.is_debug && other != function->statements.data()) {
      Location at = module->syntax.locations[(--other)->location];
      if (at.file >= module->is_users_file.size() || !module->is_users_file[at.file]) continue;
      places.push_back(at);
      break;
    }
    auto place = [](Location at) { return row({to_string(at.file), to_string(at.line)}); };
    statements.push_back(row({to_string(syntax.line), list(places, place)}));
  }
  return (answer = list(statements, [](const string& json) { return json; })).c_str();
}

// A launch is kl_begin, kl_advance until it is 0, kl_report, and kl_end whatever happened.

KL_EXPORT void kl_begin(Module* module, const Launch* launch) {
  finding.reset();
  try {
    machine = new Machine(*module, *launch);
  } catch (const std::bad_alloc&) {
    finding = {"out of memory", {}};
  }
}

// 1 + the number of clusters that have ended, or 0 if the launch has.
KL_EXPORT u64 kl_advance() {
  try {
    if (!finding && machine->advance()) return 1 + machine->clusters_done;
  } catch (const Finding& found) {
    finding = found;
  } catch (const std::bad_alloc&) {
    finding = {"out of memory", {}};
  }
  return 0;
}

KL_EXPORT u64 kl_fingerprint() { return machine->fingerprint(); }

KL_EXPORT const char* kl_report(bool has_timed_out) {
  if (has_timed_out && !machine->clusters.empty()) finding = still_running();
  string verdict = finding ? describe(*finding) : "null";
  if (!machine) return (answer = object({{"finding", verdict}})).c_str();
  auto records = [](const auto& items) {
    return row({to_string(u64(items.data())), to_string(items.size())});
  };
  auto tensor_work = [](auto& entry) {
    return row({quoted(machine->module.statements[entry.first].tensor_inputs),
                to_string(entry.second.instructions), to_string(entry.second.flops)});
  };
  answer = object({
      {"finding", verdict},
      {"printed", quoted(machine->printed)},
      {"barriers", to_string(machine->barriers)},
      {"warp_operations", to_string(machine->warp_operations)},
      {"tensor_work", list(machine->tensor_work, tensor_work)},
      {"blocks_run", to_string(machine->blocks_run)},
      {"cut_short", machine->is_cut_short ? "true" : "false"},
      {"sites", machine->profile ? records(machine->profile->sites) : "[0,0]"},
      {"trace", machine->profile ? records(machine->profile->trace) : "[0,0]"},
  });
  return answer.c_str();
}

KL_EXPORT void kl_end() { delete std::exchange(machine, nullptr); }

}  // namespace ptx
