-- Coroutines that pass messages, with errors that are caught and an operator that is a metamethod.
local Money = {}
Money.__add = function(a, b) return setmetatable({ cents = a.cents + b.cents }, Money) end

local Queue = {}
Queue.__index = Queue

function Queue.new() return setmetatable({ first = 1, last = 0 }, Queue) end

function Queue:push(item)
  self.last = self.last + 1
  self[self.last] = item
end

function Queue:pop()
  while self.first > self.last do coroutine.yield() end
  local item = self[self.first]
  self[self.first], self.first = nil, self.first + 1
  return item
end

local function check(money)
  if money.cents % 50 == 0 then error(money) end
  return money
end

local queues, tasks, refused, fee = {}, {}, 0, setmetatable({ cents = 7 }, Money)
for i = 1, 20 do queues[i] = Queue.new() end
for i = 1, 20 do
  tasks[i] = coroutine.wrap(function()
    while true do
      local is_accepted, money = pcall(check, queues[i]:pop() + fee)
      if not is_accepted then refused = refused + 1 end
      queues[i % 20 + 1]:push(money)
    end
  end)
end
for cents = 1, 3 do queues[1]:push(setmetatable({ cents = cents }, Money)) end
for _ = 1, 10000 do
  for _, task in ipairs(tasks) do task() end
end
print(refused, queues[1]:pop().cents)
