-- The spectral norm of a matrix whose entries a small function gives.
local function entry(i, j)
  local sum = i + j - 1
  return 1 / (sum * (sum - 1) * 0.5 + i)
end

local function multiply(from, to, n, is_transposed)
  for i = 1, n do
    local sum = 0
    for j = 1, n do
      sum = sum + from[j] * (is_transposed and entry(j, i) or entry(i, j))
    end
    to[i] = sum
  end
end

local n, u, v, between = 450, {}, {}, {}
for i = 1, n do u[i] = 1 end
for _ = 1, 10 do
  multiply(u, between, n, false)
  multiply(between, v, n, true)
  multiply(v, between, n, false)
  multiply(between, u, n, true)
end
local uv, vv = 0, 0
for i = 1, n do uv, vv = uv + u[i] * v[i], vv + v[i] * v[i] end
print(string.format("%.9f", math.sqrt(uv / vv)))
