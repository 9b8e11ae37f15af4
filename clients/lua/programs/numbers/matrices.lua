-- Products of arrays of arrays.
local function matrix(n, entry)
  local rows = {}
  for i = 1, n do
    local row = {}
    for j = 1, n do row[j] = entry(i, j) end
    rows[i] = row
  end
  return rows
end

local n = 330
local a = matrix(n, function(i, j) return (i - j) / n end)
local b = matrix(n, function(i, j) return (i + 2 * j) / n end)
local product = matrix(n, function(i, j)
  local sum, row = 0, a[i]
  for k = 1, n do sum = sum + row[k] * b[k][j] end
  return sum
end)
print(string.format("%.6f", product[n / 2][n / 3]))
