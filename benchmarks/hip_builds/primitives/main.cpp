// rocPRIM's sort, scan and reduce, each against the standard library's.
#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_reduce.hpp>
#include <rocprim/device/device_scan.hpp>

using Numbers = std::vector<unsigned>;

// An algorithm is called twice: first it says how much room it needs.
template <class Algorithm> bool gives(const Numbers &in, const Numbers &wanted, Algorithm algorithm) {
  unsigned *from, *to;
  void *room;
  size_t bytes = 0;
  Numbers out(wanted.size());
  return !hipMalloc(&from, 4 * in.size()) && !hipMalloc(&to, 4 * out.size()) &&
         !hipMemcpy(from, in.data(), 4 * in.size(), hipMemcpyHostToDevice) &&
         !algorithm(nullptr, bytes, from, to, in.size()) && !hipMalloc(&room, bytes) &&
         !algorithm(room, bytes, from, to, in.size()) &&
         !hipMemcpy(out.data(), to, 4 * out.size(), hipMemcpyDeviceToHost) && out == wanted;
}

int main() {
  int failures = 0;
  for (size_t count : {100, 20001}) {
    Numbers in(count), sums(count);
    std::generate(in.begin(), in.end(), std::mt19937(count));
    Numbers sorted = in;
    std::sort(sorted.begin(), sorted.end());
    std::partial_sum(in.begin(), in.end(), sums.begin());
    failures += !gives(in, sorted, [](auto &&...all) { return rocprim::radix_sort_keys(all...); });
    failures += !gives(in, sums, [](auto &&...all) { return rocprim::inclusive_scan(all...); });
    failures += !gives(in, {sums.back()}, [](auto &&...all) { return rocprim::reduce(all...); });
  }
  return failures;
}
