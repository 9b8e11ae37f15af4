-- What the random programs have to work with. `note` keeps an account of all that they compute.
local notes, hash = 0, 0

function note(...)
  for index = 1, select("#", ...) do
    local value = select(index, ...)
    local text = (type(value) == "table" or type(value) == "function") and type(value)
      or value ~= value and "nan"
      or math.type(value) == "float" and string.format("%a", value)
      or tostring(value):gsub("0x%x+", ""):gsub("%-nan", "nan")
    for at = 1, #text do hash = hash * 1000003 ~ text:byte(at) end
    notes = notes + 1
  end
  return ...
end

-- Notes what a debugger sees of the caller's named locals.
function locals()
  for index = 1, 255 do
    local name, value = debug.getlocal(2, index)
    if not name or name == "(temporary)" then return end
    if not name:find("%(") then note(name, value) end
  end
end

function account() return notes .. " " .. hash end

Base = { z = 5, w = 2.5 }
Base.__index = Base
function Base:get() return self.x end
function Base:add(n) self.x = n return n, self.y end

Derived = setmetatable({ z = 6 }, Base)
Derived.__index = Derived

local function logged(name, result)
  return function(a, b)
    note(name, a, b)
    if coroutine.isyieldable() then coroutine.yield(name) end
    return result
  end
end

local Odd = { __newindex = logged("newindex"), __close = logged("close") }
local index = logged("index", 3)
-- It has no fourth element, so that `ipairs` ends.
function Odd.__index(object, key) return key ~= 4 and index(object, key) or nil end
for name in ("add sub mul div mod idiv pow unm band bor bxor shl shr bnot len concat eq lt le call"):gmatch("%a+") do
  Odd["__" .. name] = logged(name, #name - 2)
end
function odd() return setmetatable({}, Odd) end

-- Runs a function to its end in a coroutine, whatever it yields.
function drive(body, ...)
  local thread = coroutine.create(body)
  repeat note(coroutine.resume(thread, ...)) until coroutine.status(thread) == "dead"
end
