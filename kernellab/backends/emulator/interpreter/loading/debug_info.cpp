// Finds the names and sizes of local variables in a debug build's DWARF.
#include <algorithm>

#include "syntax.h"

namespace ptx {

namespace {

enum Tag {
  ARRAY = 0x01,
  POINTER = 0x0f,
  REFERENCE = 0x10,
  MEMBER_POINTER = 0x1f,
  SUBRANGE = 0x21,
  RVALUE_REFERENCE = 0x42,
};
enum Attribute {
  LOCATION = 0x02,
  NAME = 0x03,
  BYTE_SIZE = 0x0b,
  UPPER_BOUND = 0x2f,
  ABSTRACT_ORIGIN = 0x31,
  COUNT = 0x37,
  TYPE = 0x49,
};
constexpr u8 PLUS_CONSTANT = 0x23;
constexpr size_t HEADER_BYTES = 11, ADDRESS_BYTES = 8;

struct Reader {
  const std::string& bytes;
  size_t at = 0;

  bool is_done() const { return at >= bytes.size(); }
  u64 fixed(int width) {
    u64 value = 0;
    for (int n = 0; n < width; ++n, ++at) value |= u64(is_done() ? 0 : u8(bytes[at])) << 8 * n;
    return value;
  }
  u64 variable() {
    u64 value = 0;
    for (u64 shift = 0, byte = 0x80; byte & 0x80; shift += 7)
      value |= ((byte = fixed(1)) & 0x7f) << shift % 64;
    return value;
  }
  u64 skip(u64 count) { return at += std::min(count, bytes.size()), count; }

  // For a block or a string, its length. An unknown form ends the reading.
  u64 value(u64 form) {
    switch (form) {
      case 0x0b:
      case 0x0c: return fixed(1);
      case 0x05: return fixed(2);
      case 0x06:
      case 0x0e:
      case 0x10:
      case 0x13:
      case 0x17: return fixed(4);
      case 0x01:
      case 0x07: return fixed(8);
      case 0x0d:
      case 0x0f: return variable();
      case 0x0a: return skip(fixed(1));
      case 0x03: return skip(fixed(2));
      case 0x04: return skip(fixed(4));
      case 0x08: return is_done() ? 0 : skip(std::strlen(&bytes[at]) + 1);
      case 0x19: return 1;
      default: return skip(bytes.size());
    }
  }
};

struct Abbreviation {
  u64 tag;
  std::vector<std::pair<u64, u64>> attributes;  // With their forms.
};

struct Entry {
  u64 tag = 0, type = 0, origin = 0, bytes = 0, count = 1;
  Name name = {};
};
using Entries = std::unordered_map<u64, Entry>;

// 0 if it is not known.
u64 size_of(Entries& entries, u64 type) {
  u64 count = 1;
  for (int depth = 0; type && depth < 64; ++depth, type = entries[type].type) {
    const Entry& entry = entries[type];
    if (entry.tag == POINTER || entry.tag == REFERENCE || entry.tag == RVALUE_REFERENCE)
      return count * ADDRESS_BYTES;
    if (entry.tag == MEMBER_POINTER) return 0;
    if (entry.bytes) return count * entry.bytes;
    count *= entry.count;
  }
  return 0;
}

}  // namespace

LocalVariables read_local_variables(const Section& abbreviations, const Section& info) {
  std::unordered_map<u64, Abbreviation> known;
  for (Reader reader{abbreviations.bytes}; u64 code = reader.variable();) {
    Abbreviation& abbreviation = known[code] = {reader.variable(), {}};
    reader.skip(1);
    for (u64 name; name = reader.variable(),
                   abbreviation.attributes.emplace_back(name, reader.variable()), name;)
      continue;
    abbreviation.attributes.pop_back();
  }

  Entries entries;
  std::vector<std::pair<LocalVariables::key_type, u64>> placed;
  u64 array = 0;
  for (Reader reader{info.bytes, HEADER_BYTES}; !reader.is_done();) {
    u64 start = reader.at;
    const Abbreviation& abbreviation = known[reader.variable()];
    Entry& entry = entries[start] = {abbreviation.tag};
    if (entry.tag == ARRAY) array = start;
    for (auto [attribute, form] : abbreviation.attributes) {
      u64 value = reader.value(form), first = reader.at - value;
      if (attribute == TYPE) entry.type = value;
      if (attribute == ABSTRACT_ORIGIN) entry.origin = value;
      if (attribute == BYTE_SIZE) entry.bytes = value;
      if (attribute == COUNT || attribute == UPPER_BOUND)
        entry.count = value + (attribute == UPPER_BOUND);
      if (attribute == NAME && form == 0x08 && value && !reader.is_done())
        entry.name = &info.bytes[first];
      // The address of a depot, and then an offset.
      auto depot =
          attribute == LOCATION && form == 0x0a ? info.symbols.find(first + 1) : info.symbols.end();
      if (depot == info.symbols.end()) continue;
      Reader expression{info.bytes, first + 1 + ADDRESS_BYTES};
      u32 offset = expression.at < reader.at && expression.fixed(1) == PLUS_CONSTANT
                       ? expression.variable()
                       : 0;
      if (expression.at == reader.at) placed.push_back({{depot->second, offset}, start});
    }
    if (entry.tag == SUBRANGE)
      entries[array].count *=
          entry.count > 1 || abbreviation.attributes.size() > 1 ? entry.count : 0;
  }

  LocalVariables variables;
  for (auto [place, start] : placed) {
    const Entry& declared = entries[entries[start].origin ? entries[start].origin : start];
    u64 bytes = size_of(entries, declared.type);
    if (bytes > variables[place].bytes) variables[place] = {std::string(declared.name), bytes};
  }
  return variables;
}

}  // namespace ptx
