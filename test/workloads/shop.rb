# Runs the method that its argument names, over and over, until it is killed.
require 'socket'

def burn(rounds)
  sum = index = 0
  sum = (sum * 31 + (index += 1)) & 0xffff while index < rounds # hot
  sum
end

class Cart
  def sixty(rounds) = burn(6 * rounds)
  def thirty(rounds) = burn(3 * rounds)
  def ten(rounds) = burn(rounds)
  def total(rounds) = sixty(rounds) ^ thirty(rounds) ^ ten(rounds)
  def self.price(rounds) = new.total(rounds)
end

def shares = Cart.price(rand(1000..3000))
def blocks = (1..50).each_slice(5).map { |part| part.sum { |item| burn(3) + item } }
def descend(depth) = depth > 1 ? descend(depth - 1) : burn(100_000)
def deep = descend(900)
def fibers = Fiber.new { shares }.resume
def threads = Array.new(2) { Thread.new { 500.times { shares } } }.each(&:join)
def forked = Process.wait(fork { 2000.times { shares } })

def waits
  lock = Mutex.new
  near, far = UNIXSocket.pair
  holder = Thread.new { lock.synchronize { near.read(1) } }
  waiter = Thread.new { sleep 0.01 until lock.locked?; lock.synchronize { near.close } }
  sleep 0.3
  far.write('x')
  [holder, waiter].each(&:join)
end

# Each method is called only by the lane that its number gives, so a wrong name shows.
def lane0(made) = made.run
def lane1(made) = made.run
def lane2(made) = made.run

def churn
  n = $made = ($made || 0) + 1
  source = "def run = outer_#{n}; def outer_#{n} = inner_#{n}; def inner_#{n} = burn(300_000)"
  send("lane#{n % 3}", Class.new { class_eval(source, "made_#{n}.rb") }.new)
  GC.start if (n % 5).zero?
end

def main(way)
  $stdout.syswrite("ready\n")
  send(way) while true
end

main(ARGV[0])
