# Method calls, blocks, hashes and strings. SIZE is set by the engine.
Point = Struct.new(:x, :y) do
  def distance(other) = (x - other.x).abs + (y - other.y).abs
end

def fibonacci(n) = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2)

total = 0
SIZE.times do |round|
  points = Array.new(400) { |i| Point.new(((i * 37) + round) % 101, (i * 53) % 103) }
  total += points.each_cons(2).sum { |a, b| a.distance(b) }
  total += points.group_by { |point| "row #{point.y % 17}" }.sort.map(&:first).join.size
  total += points.sort_by { |point| (point.x * 103) + point.y }.first.y + fibonacci(17)
end
$stdout.puts total
$stdout.flush
