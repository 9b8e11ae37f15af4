-- A small language that is compiled to closures, and a pipeline of iterators.
local operators = {
  ["+"] = function(a, b) return function(scope) return a(scope) + b(scope) end end,
  ["*"] = function(a, b) return function(scope) return a(scope) * b(scope) end end,
  ["%"] = function(a, b) return function(scope) return a(scope) % b(scope) end end,
  ["<"] = function(a, b) return function(scope) return a(scope) < b(scope) end end,
  ["if"] = function(test, yes, no)
    return function(scope)
      if test(scope) then return yes(scope) end
      return no(scope)
    end
  end,
}

local function compile(tree)
  if type(tree) == "number" then return function() return tree end end
  if type(tree) == "string" then return function(scope) return scope[tree] end end
  return operators[tree[1]](compile(tree[2]), compile(tree[3]), tree[4] and compile(tree[4]))
end

local function range(last)
  local now = 0
  return function()
    now = now + 1
    if now <= last then return now end
  end
end

local function map(source, change)
  return function()
    local item = source()
    return item and change(item)
  end
end

local function filter(source, keeps)
  return function()
    for item in source do
      if keeps(item) then return item end
    end
  end
end

local formula = compile({
  "if", { "<", { "%", "x", 7 }, 3 }, { "+", { "*", "x", "y" }, 1 }, { "%", { "*", "x", "x" }, "y" },
})
local total = 0
for y = 1, 20000 do
  local scope = { x = 0, y = y }
  local values = map(range(50), function(x)
    scope.x = x
    return formula(scope)
  end)
  for value in filter(values, function(value) return value % 3 ~= 0 end) do total = total + value end
end
print(total)
