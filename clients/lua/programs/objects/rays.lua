-- A ray tracer whose vectors are objects with methods, made anew by each operation.
local Vector = {}
Vector.__index = Vector

local function vector(x, y, z) return setmetatable({ x = x, y = y, z = z }, Vector) end
function Vector:plus(other) return vector(self.x + other.x, self.y + other.y, self.z + other.z) end
function Vector:minus(other) return vector(self.x - other.x, self.y - other.y, self.z - other.z) end
function Vector:times(factor) return vector(self.x * factor, self.y * factor, self.z * factor) end
function Vector:dot(other) return self.x * other.x + self.y * other.y + self.z * other.z end
function Vector:unit() return self:times(1 / math.sqrt(self:dot(self))) end

local Sphere = {}
Sphere.__index = Sphere

function Sphere:distance(origin, direction)
  local offset = self.centre:minus(origin)
  local along = offset:dot(direction)
  local depth = self.radius * self.radius - offset:dot(offset) + along * along
  if depth > 0 and along > 0 then return along - math.sqrt(depth) end
end

local spheres, light = {}, vector(1, 2, -1):unit()
for i = 1, 8 do
  spheres[i] = setmetatable({ centre = vector(i - 4.5, math.sin(i), 6.0 + i % 3), radius = 0.8 }, Sphere)
end

local function trace(origin, direction, bounces)
  local nearest, hit = math.huge, nil
  for _, sphere in ipairs(spheres) do
    local distance = sphere:distance(origin, direction)
    if distance and distance > 1e-6 and distance < nearest then nearest, hit = distance, sphere end
  end
  if not hit then return 0.1 end
  local point = origin:plus(direction:times(nearest))
  local normal = point:minus(hit.centre):unit()
  local shade = math.max(0.0, normal:dot(light))
  if bounces == 0 then return shade end
  return shade + 0.5 * trace(point, direction:minus(normal:times(2 * direction:dot(normal))), bounces - 1)
end

local total, eye = 0, vector(0.0, 0.0, 0.0)
for row = -160, 160 do
  for column = -160, 160 do total = total + trace(eye, vector(column / 240, row / 240, 1.0):unit(), 2) end
end
print(string.format("%.2f", total))
