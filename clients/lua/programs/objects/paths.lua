-- Shortest paths, with a heap that is an object and takes a comparison.
local Heap = {}
Heap.__index = Heap

function Heap.new(precedes) return setmetatable({ items = {}, precedes = precedes }, Heap) end
function Heap:is_empty() return #self.items == 0 end

function Heap:push(item)
  local items = self.items
  local index = #items + 1
  while index > 1 do
    local parent = math.floor(index / 2)
    if not self.precedes(item, items[parent]) then break end
    items[index], index = items[parent], parent
  end
  items[index] = item
end

function Heap:pop()
  local items = self.items
  local first, last, index = items[1], table.remove(items), 1
  local count = #items
  while 2 * index <= count do
    local child = 2 * index
    if child < count and self.precedes(items[child + 1], items[child]) then child = child + 1 end
    if not self.precedes(items[child], last) then break end
    items[index], index = items[child], child
  end
  if count > 0 then items[index] = last end
  return first
end

local nodes, seed = {}, 7
for i = 1, 3000 do nodes[i] = { edges = {}, distance = 0 } end
for _, node in ipairs(nodes) do
  for _ = 1, 8 do
    seed = seed * 16807 % 2147483647
    table.insert(node.edges, { to = nodes[seed % #nodes + 1], length = seed % 97 + 1 })
  end
end

local total = 0
for start = 1, 50 do
  for _, node in ipairs(nodes) do node.distance = 1000000 end
  local heap = Heap.new(function(a, b) return a.distance < b.distance end)
  nodes[start].distance = 0
  heap:push({ node = nodes[start], distance = 0 })
  while not heap:is_empty() do
    local visit = heap:pop()
    if visit.distance == visit.node.distance then
      total = total + visit.distance
      for _, edge in ipairs(visit.node.edges) do
        local distance = visit.distance + edge.length
        if distance < edge.to.distance then
          edge.to.distance = distance
          heap:push({ node = edge.to, distance = distance })
        end
      end
    end
  end
end
print(total)
