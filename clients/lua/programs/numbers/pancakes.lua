-- The most flips that any permutation takes: short loops over small arrays.
local n, order, stack, most, total = 9, {}, {}, 0, 0

local function flips()
  for i = 1, n do stack[i] = order[i] end
  local count = 0
  while stack[1] ~= 1 do
    local low, high = 1, stack[1]
    while low < high do
      stack[low], stack[high] = stack[high], stack[low]
      low, high = low + 1, high - 1
    end
    count = count + 1
  end
  return count
end

local function permute(first)
  if first == n then
    local count = flips()
    most, total = math.max(most, count), total + count
    return
  end
  for i = first, n do
    order[first], order[i] = order[i], order[first]
    permute(first + 1)
    order[first], order[i] = order[i], order[first]
  end
end

for i = 1, n do order[i] = i end
permute(1)
print(most, total)
