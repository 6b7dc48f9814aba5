# Calls a method on the lines before and after a hot loop, until it is killed.
def total(rounds)
  index = 0
  sum = rand(9) # once
  while index < rounds
    sum = (sum * 31 + index) & 0xffff
    index += 1
  end
  sum + rand(9) # once
end

puts 'ready'
$stdout.flush
loop { total(100_000) }
