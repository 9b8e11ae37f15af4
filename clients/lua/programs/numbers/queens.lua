-- A search that backtracks.
local function is_safe(columns, row, column)
  for other = 1, row - 1 do
    local distance = columns[other] - column
    if distance == 0 or math.abs(distance) == row - other then return false end
  end
  return true
end

local function solutions(columns, row, n)
  if row > n then return 1 end
  local count = 0
  for column = 1, n do
    if is_safe(columns, row, column) then
      columns[row] = column
      count = count + solutions(columns, row + 1, n)
    end
  end
  return count
end

print(solutions({}, 1, 11))
