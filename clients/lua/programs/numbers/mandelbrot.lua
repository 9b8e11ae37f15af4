-- Floats in a tight loop.
local size, inside = 500, 0
for row = 0, size - 1 do
  for column = 0, size - 1 do
    local cr, ci = 2 * column / size - 1.5, 2 * row / size - 1
    local zr, zi, steps = 0.0, 0.0, 0
    while steps < 100 and zr * zr + zi * zi <= 4 do
      zr, zi = zr * zr - zi * zi + cr, 2 * zr * zi + ci
      steps = steps + 1
    end
    if steps == 100 then inside = inside + 1 end
  end
end
print(inside)
