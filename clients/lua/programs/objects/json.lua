-- Writes JSON, and reads it back a byte at a time.
local function write(value, parts)
  local kind = type(value)
  if kind == "string" then
    parts[#parts + 1] = '"' .. value .. '"'
  elseif kind ~= "table" then
    parts[#parts + 1] = tostring(value)
  elseif value[1] ~= nil then
    for index, item in ipairs(value) do
      parts[#parts + 1] = index == 1 and "[" or ", "
      write(item, parts)
    end
    parts[#parts + 1] = "]"
  else
    local before = "{"
    for key, item in pairs(value) do
      parts[#parts + 1] = before .. '"' .. key .. '": '
      write(item, parts)
      before = ", "
    end
    parts[#parts + 1] = "}"
  end
  return parts
end

local Reader = {}
Reader.__index = Reader

function Reader:peek()
  while self.text:byte(self.at) == 32 do self.at = self.at + 1 end
  return self.text:byte(self.at)
end

function Reader:take()
  local byte = self:peek()
  self.at = self.at + 1
  return byte
end

function Reader:string()
  local text, last = self.text, self.at
  while text:byte(last) ~= 34 do last = last + 1 end
  local value = text:sub(self.at, last - 1)
  self.at = last + 1
  return value
end

function Reader:value()
  local byte = self:take()
  if byte == 34 then return self:string() end
  if byte == 116 or byte == 102 then
    self.at = self.at + (byte == 116 and 3 or 4)
    return byte == 116
  end
  if byte == 91 or byte == 123 then
    local items = {}
    repeat
      local key = #items + 1
      if byte == 123 then
        key = self:value()
        self:take()
      end
      items[key] = self:value()
    until self:take() ~= 44
    return items
  end
  local number = byte - 48
  while self:peek() >= 48 and self:peek() <= 57 do number = 10 * number + self:take() - 48 end
  return number
end

local people = {}
for i = 1, 300 do
  people[i] = {
    id = 1000 + i, name = "person number " .. i, is_member = i % 3 == 0,
    address = { street = "a long and winding road", number = i % 90 }, scores = { i, 2 * i, 3 * i },
  }
end
local total = 0
for _ = 1, 70 do
  local text = table.concat(write(people, {}))
  people = setmetatable({ text = text, at = 1 }, Reader):value()
  total = total + #text + people[300].scores[3]
end
print(total)
