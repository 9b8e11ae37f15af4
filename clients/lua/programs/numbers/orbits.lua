-- Gravity between a few bodies: floats in fields.
local bodies = {}
for i = 0, 5 do
  local radius = 1 + 2 * i
  bodies[#bodies + 1] = {
    x = i == 0 and 0.0 or radius + 0.0, y = 0.0, z = 0.01 * i,
    vx = 0.0, vy = i == 0 and 0.0 or math.sqrt(40 / radius), vz = 0.0,
    mass = i == 0 and 40.0 or 0.001 * i,
  }
end

local function advance(step)
  for i = 1, #bodies do
    local a = bodies[i]
    for j = i + 1, #bodies do
      local b = bodies[j]
      local dx, dy, dz = a.x - b.x, a.y - b.y, a.z - b.z
      local distance = math.sqrt(dx * dx + dy * dy + dz * dz)
      local pull = step / (distance * distance * distance)
      a.vx, a.vy, a.vz = a.vx - dx * b.mass * pull, a.vy - dy * b.mass * pull, a.vz - dz * b.mass * pull
      b.vx, b.vy, b.vz = b.vx + dx * a.mass * pull, b.vy + dy * a.mass * pull, b.vz + dz * a.mass * pull
    end
  end
  for _, body in ipairs(bodies) do
    body.x, body.y, body.z = body.x + step * body.vx, body.y + step * body.vy, body.z + step * body.vz
  end
end

for _ = 1, 120000 do advance(0.001) end
print(string.format("%.4f", bodies[6].x))
