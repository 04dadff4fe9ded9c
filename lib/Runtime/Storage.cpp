#include "ssm/Runtime/Bundle.h"

#include <array>

namespace ssm::runtime {
namespace {

struct StorageInfo {
  const char *name;
  DLDataType type;
};

constexpr std::array<StorageInfo, 9> storages = {
    {{"none", {0, 0, 0}},
     {"f32", {kDLFloat, 32, 1}},
     {"f16", {kDLFloat, 16, 1}},
     {"bf16", {kDLBfloat, 16, 1}},
     {"i32", {kDLInt, 32, 1}},
     {"i64", {kDLInt, 64, 1}},
     {"bool", {SSM_DL_BOOL, 8, 1}},
     {"i8", {kDLInt, 8, 1}},
     {"e4m3", {SSM_DL_E4M3, 8, 1}}}};

} // namespace

const char *getName(Storage storage) {
  return storages[static_cast<size_t>(storage)].name;
}

DLDataType getDataType(Storage storage) {
  return storages[static_cast<size_t>(storage)].type;
}

Storage getStorage(DLDataType type) {
  for (size_t i = 1; i < storages.size(); ++i)
    if (storages[i].type.code == type.code &&
        storages[i].type.bits == type.bits && type.lanes == 1)
      return static_cast<Storage>(i);
  return Storage::None;
}

} // namespace ssm::runtime
