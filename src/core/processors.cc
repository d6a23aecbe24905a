#include "core/processors.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace opwright::detail {
namespace {

// Version 2 of control groups has both numbers in one file. No limit is "max" there, else -1.
std::optional<double> quota_in(const std::string& folder) {
  double quota = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

}  // namespace

std::optional<double> processor_quota() {
  std::optional<double> least;
  std::ifstream groups("/proc/self/cgroup");
  std::string number, controllers, group;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // Every group above limits it too. A container sees its own group at the top.
    for (group += '/'; group.find('/') != std::string::npos;) {
      group.erase(group.rfind('/'));
      if (const auto quota = quota_in("/sys/fs/cgroup/" + controllers + group)) {
        least = std::min(*quota, least.value_or(*quota));
      }
    }
  }
  return least;
}

}  // namespace opwright::detail
