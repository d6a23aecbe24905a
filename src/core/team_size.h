// Decides how many threads share a loop's parts, from what sharing has gained and lost so far.
//
// OpenMP's threads spin until all of them have arrived. If one has lost its core to other work,
// a loop of microseconds takes a whole time slice. So a team that loses more than it has gained is
// halved for a while. The parts stay the same, and with them the results.
#pragma once

#include <algorithm>
#include <chrono>

namespace opwright::detail {

class TeamSize {
 public:
  using Clock = std::chrono::steady_clock;
  // Anything shorter is a thread waking up, and no sign of a busy core.
  static constexpr Clock::duration kShortestStall = std::chrono::microseconds(500);

  int for_parts(int parts, Clock::time_point now) const {
    return now < limited_until_ ? std::min(parts, limit_) : parts;
  }

  // `gain` is the time that the parts took together, less the time that the caller waited.
  void record(int threads, Clock::duration gain, Clock::time_point now) {
    if (gain < gain.zero() && gain > -kShortestStall) return;
    credit_ = std::min<Clock::duration>(credit_ + gain, kMostCredit);
    if (credit_ == kMostCredit && now >= limited_until_) patience_ = kLeastPatience;
    if (credit_ >= credit_.zero()) return;
    limit_ = threads / 2;
    limited_until_ = now + std::min<Clock::duration>(-credit_ * patience_, kLongestLimit);
    patience_ = std::min(8 * patience_, kMostPatience);
    credit_ = credit_.zero();
  }

 private:
  // Enough to ride out the hiccups of an idle machine.
  static constexpr std::chrono::milliseconds kMostCredit{30};
  static constexpr std::chrono::milliseconds kLongestLimit{1000};
  // A limit lasts this many times the loss that caused it, which bounds the cost of trying again.
  // The first is brief, as a thread that starts or wakes often does so on its caller's core.
  static constexpr int kLeastPatience = 3, kMostPatience = 128;

  Clock::duration credit_{};
  Clock::time_point limited_until_{};
  int limit_ = 1;
  int patience_ = kLeastPatience;
};

}  // namespace opwright::detail
