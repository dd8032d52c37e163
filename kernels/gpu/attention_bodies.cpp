#include "kernels/gpu/attention_bodies.h"

#include <array>

namespace plait::gpu::kernels {
namespace {

// An item has two queries, and of a tile of 64 keys, four. Slabs of 16 go through local memory.
constexpr std::string_view kTiles = R"(  SHARED f32 q_slab[16][32 + 1];
  SHARED f32 slab[16][(COLUMNS > 64 ? COLUMNS : 64) + 1];
  SHARED f32 weights[32][64 + 1];
  SHARED f32 highs[32][16 + 1];
  const int down = ITEM / 16, across = ITEM % 16;
  const i64 left = part * COLUMNS;
  f32 sums[2][COLUMNS / 16], high[2], total[2];
  BOTH {
    high[r] = -INFINITY;
    total[r] = 0;
    OWN(c, COLUMNS) sums[r][c] = 0;
  }
  for (i64 first = 0; first < keys; first += 64) {
    f32 scores[2][4];
    BOTH OWN(j, 64) scores[r][j] = 0;
    for (i64 start = 0; start < depth; start += 16) {
      const int line = ITEM / 4;
      const i64 d = start + ITEM % 4 * 4;
      const Run query = read_Run(q + q_at + (top + line) * q_row + d, line < 32 && top + line < queries ? depth - d : 0, 1);
      const KvRun key = read_KvRun(ROW(k, first + line) + d, first + line < keys ? depth - d : 0, 1);
      EACH_OF_RUN(i) {
        if (line < 32) q_slab[ITEM % 4 * 4 + i][line] = LOAD(query.each[i]);
        slab[ITEM % 4 * 4 + i][line] = LOAD_KV(key.each[i]);
      }
      BARRIER;
      _Pragma("unroll 4") for (int i = 0; i < (int)LESSER(depth - start, 16); ++i) {
        BOTH OWN(j, 64) scores[r][j] = fma(q_slab[i][down + 16 * r], slab[i][across + 16 * j], scores[r][j]);
      }
      BARRIER;
    }
    BOTH {
      f32 own = -INFINITY;
      OWN(j, 64) {
        const i64 key = first + across + 16 * j;
        scores[r][j] = key < keys && QUERY < queries ? SCORE(scores[r][j], QUERY, key) : -INFINITY;
        own = fmax(own, scores[r][j]);
      }
      highs[down + 16 * r][across] = own;
    }
    BARRIER;
    BOTH {
      const f32 before = high[r];
      for (int i = 0; i < 16; ++i) high[r] = fmax(high[r], highs[down + 16 * r][i]);
      const f32 shrink = WEIGHT(before, high[r]);
      total[r] *= shrink;
      OWN(c, COLUMNS) sums[r][c] *= shrink;
      OWN(j, 64) weights[down + 16 * r][across + 16 * j] = WEIGHT(scores[r][j], high[r]);
    }
    for (int start = 0; start < 64 && first + start < keys; start += 16) {
      for (int place = ITEM * 4; place < 16 * COLUMNS; place += GROUP_SIZE * 4) {
        const i64 key = first + start + place / COLUMNS, column = left + place % COLUMNS;
        const KvRun value = read_KvRun(ROW(v, key) + column, key < keys ? width - column : 0, 1);
        EACH_OF_RUN(i) slab[place / COLUMNS][place % COLUMNS + i] = LOAD_KV(value.each[i]);
      }
      BARRIER;
      _Pragma("unroll 4") for (int i = 0; i < (int)LESSER(keys - first - start, 16); ++i) BOTH {
        const f32 weight = weights[down + 16 * r][start + i];
        total[r] += weight;
        OWN(c, COLUMNS) sums[r][c] = fma(weight, slab[i][across + 16 * c], sums[r][c]);
      }
      BARRIER;
    }
  }
  BOTH OWN(c, COLUMNS) {
    const i64 column = left + across + 16 * c;
    if (QUERY < queries && column < width) FINISH(QUERY, column, sums[r][c], total[r]);
  })";

// A warp has 16 queries, and takes 64 keys at a time. In each product of 16 rows by 8 columns, an
// item has two neighbouring columns of the rows `line` and `line + 8`. So the scores lie as the
// next product wants its weights. The values are transposed on their way into local memory.
constexpr std::string_view kTensorCores = R"(  SHARED u32 staged[64][DEPTH / 2 + 4];
  SHARED u16 values[COLUMNS][64 + 8];
#define STAGE(start, count) for (int i = ITEM * 8; i < 64 * DEPTH; i += GROUP_SIZE * 8) { \
    const int j = i / DEPTH, d = i % DEPTH; \
    const Run run = read_Run(start + d, j < count ? depth - d : 0, 1); \
    UP_TO(w, 4) staged[j][d / 2 + w] = run.each[2 * w] | (u32)run.each[2 * w + 1] << 16; \
  }
#define UP_TO(i, all) UNROLL for (int i = 0; i < all; ++i)
  const int warp = ITEM / 32, line = ITEM % 32 / 4, pair = ITEM % 4;
  const i64 query = top + 16 * warp + line;
  STAGE(q + q_at + (top + j) * q_row, queries - top)
  BARRIER;
  u32 own[DEPTH / 16][4];
  UP_TO(c, DEPTH / 16) UP_TO(i, 4) own[c][i] = staged[16 * warp + line + i % 2 * 8][8 * c + pair + i / 2 * 4];
  f32 sums[COLUMNS / 8][4], high[2] = {-INFINITY, -INFINITY}, total[2] = {0, 0};
  UP_TO(n, COLUMNS / 8) UP_TO(i, 4) sums[n][i] = 0;
  for (i64 first = 0; first < keys; first += 64) {
    BARRIER;
    STAGE(ROW(k, first + j), keys - first)
    for (int j = ITEM % 64, column = ITEM / 64 * 8; column < COLUMNS; column += GROUP_SIZE / 64 * 8) {
      const Run value = read_Run(ROW(v, first + j) + column, first + j < keys ? width - column : 0, 1);
      EACH_OF_RUN(i) values[column + i][j] = value.each[i];
    }
    BARRIER;
    if (top + 16 * warp >= queries) continue;
    f32 scores[8][4];
    UP_TO(n, 8) {
      UP_TO(i, 4) scores[n][i] = 0;
      UP_TO(c, DEPTH / 16) MULTIPLY(TYPE, scores[n], own[c], staged[8 * n + line][8 * c + pair], staged[8 * n + line][8 * c + pair + 4]);
    }
    u32 weights[4][4];
    UP_TO(r, 2) {
      const f32 before = high[r];
      UP_TO(n, 8) UP_TO(i, 2) {
        const i64 key = first + 8 * n + 2 * pair + i;
        const f32 dot = scores[n][2 * r + i];
        scores[n][2 * r + i] = key < keys && query + 8 * r < queries ? SCORE(dot, query + 8 * r, key) : -INFINITY;
        high[r] = fmax(high[r], scores[n][2 * r + i]);
      }
      UP_TO(i, 2) high[r] = fmax(high[r], SHUFFLE(high[r], 1 << i));
      const f32 shrink = WEIGHT(before, high[r]);
      total[r] *= shrink;
      UP_TO(n, COLUMNS / 8) UP_TO(i, 2) sums[n][2 * r + i] *= shrink;
      UP_TO(n, 8) {
        const u16 even = STORE(WEIGHT(scores[n][2 * r], high[r])), odd = STORE(WEIGHT(scores[n][2 * r + 1], high[r]));
        total[r] += LOAD(even) + LOAD(odd);
        weights[n / 2][n % 2 * 2 + r] = even | (u32)odd << 16;
      }
    }
    UP_TO(n, COLUMNS / 8) UP_TO(c, 4) {
      const u32* column = (const u32*)values[8 * n + line];
      MULTIPLY(TYPE, sums[n], weights[c], column[8 * c + pair], column[8 * c + pair + 4]);
    }
  }
  UP_TO(r, 2) {
    UP_TO(i, 2) total[r] += SHUFFLE(total[r], 1 << i);
    UP_TO(n, COLUMNS / 8) UP_TO(i, 2) {
      const i64 column = 8 * n + 2 * pair + i;
      if (query + 8 * r < queries && column < width) FINISH(query + 8 * r, column, sums[n][2 * r + i], total[r]);
    }
  })";

// Eight items share a key, then each has one key, then 32 share a run of the values' columns.
constexpr std::string_view kSpans = R"(  SHARED f32 parts_of[GROUP_SIZE * 9];
  SHARED f32 weights[GROUP_SIZE];
  SHARED f32 shared[GROUP_SIZE];
  const i64 first = part * GROUP_SIZE;
  const int count = (int)LESSER(keys - first, GROUP_SIZE), down = ITEM / 8, across = ITEM % 8;
  for (int j = down; j < count; j += GROUP_SIZE / 8) {
    GLOBAL const KV* start = ROW(k, first + j);
    f32 dot = 0;
    for (i64 d = across * 8; d < depth; d += 64) {
      const Run query = read_Run(q + q_at + top * q_row + d, depth - d, 1);
      const KvRun key = read_KvRun(start + d, depth - d, 1);
      EACH_OF_RUN(i) dot = fma(LOAD(query.each[i]), LOAD_KV(key.each[i]), dot);
    }
    parts_of[j * 9 + across] = dot;
  }
  BARRIER;
  f32 score = -INFINITY;
  if (ITEM < count) {
    f32 dot = 0;
    for (int i = 0; i < 8; ++i) dot += parts_of[ITEM * 9 + i];
    score = SCORE(dot, top, first + ITEM);
  }
  f32 high = score;
  UNROLL for (int mask = 1; mask < LANES; mask *= 2) high = fmax(high, SHUFFLE(high, mask));
  shared[ITEM] = high;
  BARRIER;
  for (int gap = GROUP_SIZE / 2; gap >= LANES; gap /= 2) {
    if (ITEM < gap) shared[ITEM] = fmax(shared[ITEM], shared[ITEM + gap]);
    BARRIER;
  }
  high = shared[0];
  weights[ITEM] = WEIGHT(score, high);
  BARRIER;
  GLOBAL f32* own = partial + GROUP * (width + 2);
  for (i64 left = 0; left < width; left += 64) {
    f32 sums[8], total = 0;
    EACH_OF_RUN(i) sums[i] = 0;
    for (int j = down; j < count; j += GROUP_SIZE / 8) {
      const KvRun value = read_KvRun(ROW(v, first + j) + left + across * 8, width - left - across * 8, 1);
      EACH_OF_RUN(i) sums[i] = fma(weights[j], LOAD_KV(value.each[i]), sums[i]);
      total += weights[j];
    }
    EACH_OF_RUN(i) parts_of[down * 65 + across * 8 + i] = sums[i];
    shared[ITEM] = total;
    BARRIER;
    const i64 column = left + ITEM;
    if (ITEM < 64 && column < width) {
      f32 sum = total = 0;
      for (int i = 0; i < GROUP_SIZE / 8; ++i) {
        sum += parts_of[i * 65 + ITEM];
        total += shared[i * 8];
      }
      if (spans == 1) FINISH(top, column, sum, total);
      else own[2 + column] = sum;
      if (spans > 1 && column == 0) {
        own[0] = high;
        own[1] = total;
      }
    }
    BARRIER;
  })";

constexpr std::string_view kJoin =
    R"(  GLOBAL const f32* all = partial + GROUP * spans * (width + 2);
  for (i64 column = ITEM; column < width; column += GROUP_SIZE) {
    f32 high = -INFINITY, sum = 0, total = 0;
    for (i64 i = 0; i < spans; ++i) high = fmax(high, all[i * (width + 2)]);
    for (i64 i = 0; i < spans; ++i) {
      GLOBAL const f32* own = all + i * (width + 2);
      const f32 shrink = WEIGHT(own[0], high);
      total = fma(shrink, own[1], total);
      sum = fma(shrink, own[2 + column], sum);
    }
    FINISH(top, column, sum, total);
  })";

}  // namespace

std::string_view attention_body(AttentionForm::Method method) {
  return std::array{kTiles, kTensorCores, kSpans, kJoin}[static_cast<std::size_t>(method)];
}

}  // namespace plait::gpu::kernels
