// Orders a function's code so that lanes which diverge meet again as early as they can.
//
// A warp always runs the lanes that are furthest behind. For that to be right, a jump must lead
// forwards unless it repeats a loop, a loop must lie in one piece, and it must have one end. The
// compiler promises none of these.
#include <algorithm>
#include <set>

#include "module.h"

namespace ptx {

namespace {

constexpr u32 NONE = ~0u;

class Layout {
 public:
  explicit Layout(const FunctionSyntax& function) : function(function) { find_stretches(); }

  std::vector<Placement> place_all() {
    std::vector<u32> all(stretches.size());
    for (u32 n = 0; n < all.size(); ++n) all[n] = n;
    stretches[0].is_entered = true;
    if (std::ranges::any_of(stretches, [](auto& s) { return std::ranges::count(s.next, 0u); }))
      placements.push_back({Placement::JUMP, {0}});
    place(all);
    for (u32 n = 0; n < placements.size(); ++n) {
      for (u32& target : placements[n].targets) {
        const Stretch& stretch = stretches[target];
        target = stretch.start <= n && n < stretch.loop_end ? stretch.loop_end : stretch.start;
      }
    }
    return without_idle_jumps();
  }

 private:
  // Statements that run one after another.
  struct Stretch {
    u32 first, end;
    std::vector<u32> targets = {}, next = {};
    bool falls_through = true, is_entered = false;
    u32 start = 0, loop_end = 0;  // Placements.
    u32 visit = NONE, low = 0, component = NONE;
  };

  const FunctionSyntax& function;
  std::vector<Stretch> stretches;
  std::vector<Placement> placements;

  std::vector<u32> labels_of(const StatementSyntax& statement) const {
    bool is_branch = statement.opcode == "bra" || statement.opcode == "brx";
    if (!is_branch || statement.operands.empty() || statement.operands.back().bracket) return {};
    std::vector<Name> names{statement.operands.back().terms[0].name};
    Symbol symbol;
    if (function.find(names[0], statement.scope, symbol) && symbol.kind == Symbol::TARGETS)
      names = function.target_lists[symbol.index];
    std::vector<u32> labels;
    for (Name name : names) {
      if (!function.find(name, statement.scope, symbol) || symbol.kind != Symbol::LABEL) return {};
      labels.push_back(symbol.index);
    }
    return labels;
  }

  static bool leaves(const StatementSyntax& statement) {
    Name opcode = statement.opcode;
    return opcode == "bra" || opcode == "brx" || opcode == "ret" || opcode == "exit";
  }

  void find_stretches() {
    const auto& statements = function.statements;
    std::vector<u32> stretch_at(statements.size() + 1, NONE);
    stretch_at[0] = 0;
    for (u32 n = 0; n < statements.size(); ++n) {
      if (leaves(statements[n])) stretch_at[n + 1] = 0;
      for (u32 label : labels_of(statements[n])) stretch_at[label] = 0;
    }
    for (u32 n = 0; n < statements.size(); ++n) {
      if (stretch_at[n] != NONE) stretch_at[n] = stretches.size(), stretches.push_back({n, n});
      ++stretches.back().end;
    }
    for (Stretch& stretch : stretches) {
      const StatementSyntax& last = statements[stretch.end - 1];
      for (u32 label : labels_of(last)) stretch.targets.push_back(stretch_at[label]);
      stretch.falls_through = !leaves(last) || last.guard.kind == Term::NAME;
      stretch.next = stretch.targets;
      if (stretch.falls_through) stretch.next.push_back(stretch_at[stretch.end]);
    }
  }

  // Tarjan's strongly connected components of `members`. Other stretches count as visited.
  std::vector<std::vector<u32>> find_components(const std::vector<u32>& members) {
    for (u32 n : members) stretches[n].visit = stretches[n].component = NONE;
    std::vector<std::vector<u32>> components;
    std::vector<u32> open;
    std::vector<std::pair<u32, u32>> path;
    u32 visits = 0;
    auto enter = [&](u32 n) {
      stretches[n].visit = stretches[n].low = visits++;
      open.push_back(n);
      path.push_back({n, 0});
    };
    for (u32 root : members) {
      if (stretches[root].visit == NONE) enter(root);
      while (!path.empty()) {
        auto [n, edge] = path.back();
        Stretch& stretch = stretches[n];
        if (edge < stretch.next.size()) {
          const Stretch& next = stretches[stretch.next[edge]];
          if (next.visit == NONE) {
            enter(stretch.next[edge]);
            continue;
          }
          if (next.component == NONE) stretch.low = std::min(stretch.low, next.low);
          ++path.back().second;
          continue;
        }
        path.pop_back();
        if (stretch.low != stretch.visit) continue;
        auto first = std::find(open.rbegin(), open.rend(), n).base() - 1;
        std::vector<u32>& component = components.emplace_back(first, open.end());
        open.erase(first, open.end());
        std::ranges::sort(component);
        for (u32 member : component) stretches[member].component = components.size() - 1;
      }
    }
    return components;
  }

  // Components in an order in which jumps lead forwards, and otherwise as they were written.
  void place(const std::vector<u32>& members) {
    auto components = find_components(members);
    std::vector<std::vector<u32>> followers(components.size());
    std::vector<u32> waits(components.size());
    for (u32 n : members) {
      for (u32 next : stretches[n].next) {
        u32 from = stretches[n].component, to = stretches[next].component;
        if (!std::ranges::binary_search(members, next) || from == to) continue;
        followers[from].push_back(to);
        ++waits[to];
      }
    }
    std::set<std::pair<u32, u32>> ready;
    for (u32 n = 0; n < components.size(); ++n)
      if (!waits[n]) ready.insert({components[n][0], n});
    while (!ready.empty()) {
      u32 n = ready.extract(ready.begin()).value().second;
      place_component(components[n]);
      for (u32 follower : followers[n])
        if (!--waits[follower]) ready.insert({components[follower][0], follower});
    }
  }

  void place_component(std::vector<u32>& members) {
    auto entered = std::ranges::find_if(members, [&](u32 n) { return stretches[n].is_entered; });
    u32 head = entered == members.end() ? members[0] : *entered;
    Stretch& stretch = stretches[head];
    stretch.start = placements.size();
    for (u32 n = stretch.first; n < stretch.end; ++n) placements.push_back({n});
    placements.back().targets = stretch.targets;
    if (stretch.falls_through) placements.push_back({Placement::JUMP, {stretch.next.back()}});
    for (u32 next : stretch.next) stretches[next].is_entered = true;
    if (members.size() == 1 && !std::ranges::count(stretch.next, head)) return;
    std::erase(members, head);
    place(members);
    // Lanes that go round again gather here first. A loop of one stretch needs no such place.
    if (members.empty()) return;
    stretch.loop_end = placements.size();
    placements.push_back({Placement::JUMP, {head}});
  }

  std::vector<Placement> without_idle_jumps() {
    std::vector<Placement> kept;
    std::vector<u32> moved_to;
    for (u32 n = 0; n < placements.size(); ++n) {
      moved_to.push_back(kept.size());
      Placement& placement = placements[n];
      bool is_jump = placement.statement == Placement::JUMP;
      if (!is_jump)
        is_jump = function.statements[placement.statement].opcode == "bra" &&
                  function.statements[placement.statement].guard.kind != Term::NAME;
      if (!is_jump || placement.targets != std::vector{n + 1}) kept.push_back(std::move(placement));
    }
    for (Placement& placement : kept)
      for (u32& target : placement.targets) target = moved_to[target];
    return kept;
  }
};

}  // namespace

std::vector<Placement> lay_out(const FunctionSyntax& function) {
  return Layout(function).place_all();
}

}  // namespace ptx
