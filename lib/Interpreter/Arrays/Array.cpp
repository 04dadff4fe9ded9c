#include "Array.h"

#include "Loops.h"
#include "llvm/Support/MathExtras.h"

using llvm::ArrayRef;
using llvm::SmallVector;

namespace mlir::ssm::interpreter {

static auto hasAxis(unsigned axis) {
  return [axis](Dimension dimension) { return dimension.axis == axis; };
}

static Dimensions removeAxes(Dimensions dimensions, ArrayRef<Dimension> axes) {
  for (Dimension dimension : axes)
    llvm::erase_if(dimensions, hasAxis(dimension.axis));
  return dimensions;
}

const Dimension *Array::find(unsigned axis) const {
  const Dimension *found = llvm::find_if(dimensions, hasAxis(axis));
  return found == dimensions.end() ? nullptr : found;
}

Array Array::slice(unsigned axis, int64_t start, Dimension part) const {
  Array view = *this;
  if (const Dimension *whole = find(axis)) {
    part.stride = whole->stride;
    view.dimensions[whole - dimensions.data()] = part;
    view.elements = {elements, elements.get() + start * whole->stride};
  }
  return view;
}

Array Array::at(unsigned axis, int64_t position) const {
  Array view = slice(axis, position, {axis, 1});
  llvm::erase_if(view.dimensions, hasAxis(axis));
  return view;
}

// The array with the most dimensions sets the order, so that loops run along
// its memory.
Dimensions uniteDimensions(ArrayRef<Array> arrays) {
  if (arrays.empty())
    return {};
  Dimensions united =
      llvm::max_element(arrays, [](const Array &lhs, const Array &rhs) {
        return lhs.dimensions.size() < rhs.dimensions.size();
      })->dimensions;
  for (const Array &array : arrays) {
    for (Dimension dimension : array.dimensions) {
      Dimension *known = llvm::find_if(united, hasAxis(dimension.axis));
      if (known == united.end())
        united.push_back(dimension);
      else
        assert(known->size == dimension.size && "an axis has one size");
    }
  }
  return united;
}

/// Sets `exhausted`, and gives an array with no dimensions, if it does not fit.
Array ArrayFactory::allocate(Dimensions dimensions) {
  uint64_t count = 1;
  for (Dimension &dimension : llvm::reverse(dimensions)) {
    dimension.stride = static_cast<int64_t>(count);
    count = llvm::SaturatingMultiply<uint64_t>(count, dimension.size);
  }
  exhausted |= count > (budget - used) / sizeof(Scalar);
  if (exhausted)
    return Array(false);
  if (count == 0)
    for (Dimension &dimension : dimensions)
      dimension.stride = 0;

  uint64_t bytes = count * sizeof(Scalar);
  used += bytes;
  Array array;
  array.dimensions = std::move(dimensions);
  array.elements.reset(new Scalar[count], [this, bytes](Scalar *elements) {
    delete[] elements;
    used -= bytes;
  });
  return array;
}

Array ArrayFactory::fill(Dimensions dimensions, Scalar value) {
  Array result = allocate(std::move(dimensions));
  forEach(result.dimensions, result, [&](Scalar **at) { *at[0] = value; });
  return result;
}

Array ArrayFactory::count(Dimension dimension) {
  Array result = allocate({dimension});
  int64_t next = 0;
  forEach(result.dimensions, result, [&](Scalar **at) { *at[0] = next++; });
  return result;
}

Array ArrayFactory::map(const ScalarProgram &program,
                        ArrayRef<Array> operands) {
  SmallVector<Array, 4> arrays(operands);
  Array result = arrays.emplace_back(allocate(uniteDimensions(operands)));
  if (exhausted)
    return result;
  SmallVector<Scalar, 8> registers(program.getRegisterCount());
  size_t count = operands.size();
  forEach(result.dimensions, arrays, [&](Scalar **at) {
    for (size_t index = 0; index < count; ++index)
      registers[index] = *at[index];
    program.run(registers);
    *at[count] = registers[program.results.front()];
  });
  return result;
}

Array ArrayFactory::map(llvm::StringRef function, ArrayRef<Array> operands) {
  auto count = static_cast<unsigned>(operands.size());
  ScalarProgram program{.arguments = count};
  program.results = {program.append(
      {lookupScalarFunction(function), {0, 1 % count, 2 % count}})};
  return map(program, operands);
}

/// The dimensions of `arrays`, and those of `over` that they lack.
static Dimensions getLoops(ArrayRef<Array> arrays, ArrayRef<Dimension> over) {
  Dimensions loops = uniteDimensions(arrays);
  loops.append(removeAxes(Dimensions(over), loops));
  return loops;
}

Array ArrayFactory::reduce(llvm::StringRef function, Scalar identity,
                           const Array &value, ArrayRef<Dimension> over) {
  ScalarFunction combine = lookupScalarFunction(function);
  Array result = fill(removeAxes(value.dimensions, over), identity);
  if (!exhausted)
    forEach(getLoops(value, over), {result, value},
            [&](Scalar **at) { *at[0] = combine(*at[0], *at[1], identity); });
  return result;
}

Array ArrayFactory::contract(const Array &lhs, const Array &rhs,
                             ArrayRef<Dimension> over) {
  Dimensions loops = getLoops({lhs, rhs}, over);
  Array result = fill(removeAxes(loops, over), 0.0);
  if (!exhausted)
    forEach(loops, {result, lhs, rhs}, [](Scalar **at) {
      *at[0] = double(*at[0]) + double(*at[1]) * double(*at[2]);
    });
  return result;
}

SmallVector<Array> ArrayFactory::scan(const ArrayScan &scan) {
  size_t width = scan.inputs.size();
  // The inputs, the inits, the length, the prefixes and the last tuple.
  SmallVector<Array> arrays(scan.inputs);
  llvm::append_range(arrays, scan.inits);
  arrays.push_back(scan.length);
  size_t inits = width, length = 2 * width, prefixes = length + 1,
         finals = prefixes + width;
  Dimensions all = getLoops(arrays, scan.along);
  Dimensions across = removeAxes(all, scan.along);
  for (const Dimensions &dimensions : {all, across})
    for (size_t member = 0; member < width; ++member)
      arrays.push_back(fill(dimensions, false));
  SmallVector<Array> results(ArrayRef(arrays).drop_front(prefixes));
  if (exhausted)
    return results;

  SmallVector<int64_t> strides;
  for (const Array &array : arrays)
    strides.push_back(getStride(array, scan.along.axis));
  SmallVector<Scalar> registers(scan.combiner.getRegisterCount());
  forEach(across, arrays, [&](Scalar **at) {
    for (size_t member = 0; member < width; ++member)
      *at[finals + member] = *at[inits + member];
    int64_t steps = std::min(int64_t(*at[length]), scan.along.size);
    for (int64_t step = 0; step < steps; ++step) {
      int64_t position = scan.reverse ? steps - 1 - step : step;
      auto getElement = [&](size_t array) -> Scalar & {
        return at[array][position * strides[array]];
      };
      for (size_t member = 0; member < width; ++member) {
        registers[member] = *at[finals + member];
        registers[width + member] = getElement(member);
      }
      scan.combiner.run(registers);
      for (size_t member = 0; member < width; ++member) {
        Scalar next = registers[scan.combiner.results[member]];
        getElement(prefixes + member) =
            scan.exclusive ? registers[member] : next;
        *at[finals + member] = next;
      }
    }
  });
  return results;
}

Array ArrayFactory::take(const Array &value, unsigned axis, const Array &index,
                         const Array &valid, const Array &fallback) {
  SmallVector<Array> arrays{value.at(axis, 0), index, valid, fallback};
  Array result = arrays.emplace_back(allocate(uniteDimensions(arrays)));
  int64_t stride = getStride(value, axis);
  if (!exhausted)
    forEach(result.dimensions, arrays, [&](Scalar **at) {
      *at[4] = bool(*at[2]) ? at[0][int64_t(*at[1]) * stride] : *at[3];
    });
  return result;
}

Array ArrayFactory::concatenate(ArrayRef<Array> pieces, Dimension part,
                                Dimension whole) {
  SmallVector<Array> firstRows;
  for (const Array &piece : pieces)
    firstRows.push_back(piece.at(part.axis, 0));
  Dimensions dimensions = uniteDimensions(firstRows);
  dimensions.insert(dimensions.begin(), whole);
  Array result = allocate(dimensions);
  if (exhausted)
    return result;
  int64_t start = 0;
  for (const Array &piece : pieces) {
    Array target =
        result.slice(whole.axis, start,
                     {part.axis, std::min(part.size, whole.size - start)});
    forEach(target.dimensions, {target, piece},
            [](Scalar **at) { *at[0] = *at[1]; });
    start += part.size;
  }
  return result;
}

} // namespace mlir::ssm::interpreter
