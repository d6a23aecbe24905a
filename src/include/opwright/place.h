// Where a tensor lives, and how its elements are laid out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace opwright {

namespace detail {
inline constexpr size_t kMaxBackends = 32;
struct PlaceAccess;
}  // namespace detail

// A registered back end. The default value is undefined: an op then follows its inputs.
class Place {
 public:
  constexpr Place() = default;
  // Throws ValueError if no back end has this name.
  explicit Place(const std::string& name);

  static constexpr Place cpu() { return Place(int8_t{0}); }
  // Holds shapes and dtypes, but no data.
  static constexpr Place meta() { return Place(int8_t{1}); }

  constexpr bool defined() const { return index_ >= 0; }
  constexpr int index() const { return index_; }
  const char* name() const;

  friend constexpr bool operator==(Place a, Place b) { return a.index_ == b.index_; }
  friend constexpr bool operator!=(Place a, Place b) { return !(a == b); }

 private:
  friend struct detail::PlaceAccess;
  constexpr explicit Place(int8_t index) : index_(index) {}
  int8_t index_ = -1;
};

enum class Layout : uint8_t { dense, selected_rows, sparse_coo, sparse_csr, strings };

const char* name_of(Layout layout);

}  // namespace opwright
