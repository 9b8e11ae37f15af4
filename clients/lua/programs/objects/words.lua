-- Text: patterns, counts by word, a sort with a comparison, and distances between words.
local syllables, words, seed = { "ka", "to", "ri", "men", "su", "lo", "phin", "ch" }, {}, 3
for i = 1, 150000 do
  local word = ""
  repeat
    seed = seed * 16807 % 2147483647
    word = word .. syllables[seed % #syllables + 1]
  until seed % 5 < 2
  words[i] = word
end

local counts, distinct = {}, {}
for word in table.concat(words, " "):gmatch("%a+") do
  if not counts[word] then distinct[#distinct + 1] = word end
  counts[word] = (counts[word] or 0) + 1
end
table.sort(distinct, function(a, b)
  if counts[a] ~= counts[b] then return counts[a] > counts[b] end
  return a < b
end)

local function distance(a, b)
  local row = {}
  for j = 1, #b + 1 do row[j] = j - 1 end
  for i = 1, #a do
    local diagonal = row[1]
    row[1] = i
    for j = 1, #b do
      local change = diagonal + (a:byte(i) == b:byte(j) and 0 or 1)
      diagonal, row[j + 1] = row[j + 1], math.min(change, math.min(row[j], row[j + 1]) + 1)
    end
  end
  return row[#b + 1]
end

local total = 0
for i = 2, #distinct do total = total + distance(distinct[i - 1], distinct[i]) end
print(#distinct, distinct[100]:upper(), total)
