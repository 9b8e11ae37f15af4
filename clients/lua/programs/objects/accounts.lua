-- A hierarchy of classes, and calls that go to several of them.
local function class(parent)
  local this = setmetatable({}, parent)
  this.__index = this
  return this
end

local Account = class()
function Account:new(balance) return setmetatable({ balance = balance, operations = 0 }, self) end
function Account:fee() return 1 end
function Account:can_pay(amount) return self.balance >= amount + self:fee() end
function Account:deposit(amount)
  self.balance, self.operations = self.balance + amount, self.operations + 1
end
function Account:pay(other, amount)
  if not self:can_pay(amount) then return false end
  self:deposit(-amount - self:fee())
  other:deposit(amount + self:fee())
  return true
end

local Savings = class(Account)
function Savings:fee() return self.operations % 4 == 0 and 0 or 3 end

local Credit = class(Account)
function Credit:can_pay(amount) return self.balance + 500 >= amount end

local Premium = class(Credit)
function Premium:fee() return 0 end

local accounts, classes, seed, paid = {}, { Account, Savings, Credit, Premium }, 1, 0
for i = 1, 200 do accounts[i] = classes[i % 4 + 1]:new(1000) end
for _ = 1, 1500000 do
  seed = seed * 16807 % 2147483647
  if accounts[seed % 200 + 1]:pay(accounts[seed % 199 + 1], seed % 300) then paid = paid + 1 end
end
print(paid)
