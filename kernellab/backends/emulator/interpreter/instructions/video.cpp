// The video instructions, which work on the bytes or halves of a word: one, or all side by side.
#include "relations.h"

namespace ptx {
namespace {

enum class VideoOperation : u8 { ADD, SUB, ABSDIFF, MIN, MAX, AVERAGE, SHL, SHR, SET };

struct Video {
  VideoOperation operation;
  u8 outcomes, count_mask;
  bool adds, saturates, d_is_signed, a_is_signed, b_is_signed;

  s64 apply(s64 a, s64 b, int result_bits) const {
    u32 count = count_mask ? b & count_mask : smaller<u32>(b, 32);
    s64 sum = a + b;

    s64 results[] = {sum,           a - b,        magnitude(a - b),
                     smaller(a, b), larger(a, b), (sum + (sum >= 0)) >> 1,
                     a << count,    a >> count,   Relation{outcomes}(a, b)};
    s64 result = results[int(operation)];
    return saturates ? Width(result_bits, d_is_signed).saturate(result) : result;
  }
};

u32 with_field(u32 word, int start, int bits, u32 field) {
  u32 mask = Width(bits, false).highest() << start;
  return (word & ~mask) | (field << start & mask);
}

// `.b2` or `.h1` after an operand, or else the whole word.
struct Part {
  u8 start = 0, bits = 32;
  explicit Part(std::string_view suffix) {
    if (suffix.size() == 2) bits = suffix[0] == 'b' ? 8 : 16, start = (suffix[1] - '0') * bits % 32;
  }
  s64 of(u32 word, bool is_signed) const { return Width(bits, is_signed).wrap(word >> start); }
};

void map_scalar(Statement& s, Video video) {
  auto run = [video, d = Part(s.suffix(0)), a_part = Part(s.suffix(1)), b_part = Part(s.suffix(2))](
                 u32 a, u32 b, u32 c = 0) -> u32 {
    s64 result =
        video.apply(a_part.of(a, video.a_is_signed), b_part.of(b, video.b_is_signed), d.bits);
    return video.adds ? result + c : with_field(c, d.start, d.bits, result);
  };
  if (s.operand_count() == 3) map_exact(s, run, B32, B32, B32);
  else map_exact(s, run, B32, B32, B32, B32);
}

// The digits of a suffix such as `.b3210`, a nibble each.
u16 digits(std::string_view suffix, u16 otherwise) {
  if (suffix.empty()) return otherwise;
  u16 nibbles = 0;
  for (char digit : suffix.substr(1)) nibbles = nibbles << 4 | (digit & 7);
  return nibbles;
}

void map_parallel(Statement& s, Video video, u8 parts) {
  u8 written = s.suffix(0).empty() ? 15 : 0;
  for (char digit : s.suffix(0))
    if (digit <= '3') written |= 1 << (digit & 3);
  u16 from_a = digits(s.suffix(1), 0x3210),
      from_b = digits(s.suffix(2), parts == 4 ? 0x7654 : 0x32);
  auto run = [=](u64 a, u64 b, u32 result) {
    int bits = 32 / parts;
    for (int part = 0; part < parts; ++part) {
      if (!(written >> part & 1)) continue;
      auto pick = [&](u16 choices, bool is_signed) {
        return Width(bits, is_signed).wrap((b << 32 | a) >> (choices >> 4 * part & 7) * bits % 64);
      };
      s64 value =
          video.apply(pick(from_a, video.a_is_signed), pick(from_b, video.b_is_signed), bits);
      result = video.adds ? result + value : with_field(result, part * bits, bits, value);
    }
    return result;
  };
  map_exact(s, run, B32, B32, B32, B32);
}

template <VideoOperation OPERATION> void decode_video(Statement& s) {
  constexpr bool COMPARES = OPERATION == VideoOperation::SET;
  Video video{OPERATION};
  if (!COMPARES) video.d_is_signed = s.take_type() == "s32";
  video.a_is_signed = s.take_type() == "s32";
  video.b_is_signed = s.take_type() == "s32";
  if (COMPARES) video.outcomes = take_relation(s).outcomes;
  video.saturates = s.take("sat");
  video.count_mask = s.take_one_of({"clamp", "wrap"}) == 1 ? 31 : 0;
  video.adds = s.take("add");
  if (s.operand_count() < 3) return;
  char last = s.opcode().back();
  if (last == '2' || last == '4') map_parallel(s, video, last - '0');
  // With `.sat`, `.min` or `.max`, an H100 does not do what PTX defines for the scalar forms.
  else if (!video.saturates) map_scalar(s, video);
}

template <VideoOperation OPERATION>
Family video_family(std::string_view scalar, std::string_view halves, std::string_view bytes) {
  constexpr auto decode = decode_video<OPERATION>;
  return {{scalar, decode}, {halves, decode}, {bytes, decode}};
}

const Family video_families[] = {
    video_family<VideoOperation::ADD>("vadd", "vadd2", "vadd4"),
    video_family<VideoOperation::SUB>("vsub", "vsub2", "vsub4"),
    video_family<VideoOperation::ABSDIFF>("vabsdiff", "vabsdiff2", "vabsdiff4"),
    video_family<VideoOperation::MIN>("vmin", "vmin2", "vmin4"),
    video_family<VideoOperation::MAX>("vmax", "vmax2", "vmax4"),
    video_family<VideoOperation::SET>("vset", "vset2", "vset4"),
    {{"vavrg2", decode_video<VideoOperation::AVERAGE>},
     {"vavrg4", decode_video<VideoOperation::AVERAGE>}},
    {{"vshl", decode_video<VideoOperation::SHL>}, {"vshr", decode_video<VideoOperation::SHR>}},
};

}  // namespace
}  // namespace ptx
