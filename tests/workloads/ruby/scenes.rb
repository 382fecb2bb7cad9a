# Programs for the tests of Ruby's frames: `ruby scenes.rb NAME ARGUMENT...`. One that measures itself prints JSON.
def cpu_seconds = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def report(truth)
  require "json"
  puts JSON.generate(truth)
end

def spin(rounds)
  sum = 0
  sum = (sum + (rounds -= 1)) & 0xffff while rounds > 0
  sum
end

def work(seconds)
  stop = cpu_seconds + seconds
  spin(50_000) while cpu_seconds < stop
end

module Pricing
  def thirty(rounds) = spin(rounds)
end

class Cart
  include Pricing

  def sixty(rounds) = spin(rounds)
  def self.ten(rounds) = spin(rounds)
end

# A host can pause its guest for a tenth of a second, which the thread's CPU clock counts and no timer does.
def unpaused(rounds)
  usual = rounds.map(&:sum).sort[rounds.size / 2]
  rounds.reject { _1.sum > [0.03, 8 * usual].max }
end

def shares(seconds)
  puts "ready as #{Process.pid}"
  cart = Cart.new
  rounds = []
  random = Random.new(1)
  stop = cpu_seconds + seconds
  while cpu_seconds < stop
    unit = 20_000 + random.rand(20_000)
    first = cpu_seconds
    cart.sixty(6 * unit)
    second = cpu_seconds
    cart.thirty(3 * unit)
    third = cpu_seconds
    Cart.ten(unit)
    rounds << [second - first, third - second, cpu_seconds - third]
  end
  spent = %i[sixty thirty ten].zip(unpaused(rounds).transpose.map(&:sum)).to_h
  report(spent.transform_values { _1 / spent.values.sum })
end

def descend(depth, seconds) = depth > 1 ? descend(depth - 1, seconds) : work(seconds)

def recursion(depth, seconds) = descend(depth, seconds)

def weigh(item) = spin(item % 8)

def compare(left, right) = spin(200) + (left <=> right) * 100_000

# Most of its time goes on entering and leaving the loop.
def callbacks(seconds, extension)
  require extension
  items = (1..500).to_a.shuffle(random: Random.new(1))
  stop = cpu_seconds + seconds
  while cpu_seconds < stop
    20.times { items.sort_by { |item| weigh(item) } }
    Sorter.sort(items) { |left, right| compare(left, right) }
  end
end

class Client
  def nap = sleep(1000)

  def receive(socket)
    [socket].each do |each|
      1.then { each.read(1) }
    end
  end

  def recover(mutex)
    "a" =~ /a/
    raise "failed"
  rescue RuntimeError
    mutex.lock
  end

  # Its last line is found in the later blocks of the index of lines.
  class_eval ["def long(x)", *["x = x + x * 0"] * 300, "sleep(1000)", "end"].join("\n"), "long.rb", 1

  class << self
    def größe = sleep(1000)
  end
end

def runs_alone? = Dir["/proc/self/task/*/stat"].one? { File.read(_1) =~ /\) R/ }

def waits
  require "json"
  require "socket"
  puts "started"
  $stdin.gets
  client = Client.new
  sockets = UNIXSocket.pair
  held = Mutex.new.lock
  threads = { sleep: Thread.new { client.nap }, socket: Thread.new { client.receive(sockets[0]) },
              rescue: Thread.new { client.recover(held) }, long: Thread.new { client.long(1) },
              fiber: Thread.new { Fiber.new { Client.größe }.resume } }
  sleep 0.01 until threads.values.all?(&:stop?) && runs_alone?
  report(threads.transform_values { |thread| thread.backtrace_locations.reverse.map { [_1.label, _1.lineno] } })
  $stdin.gets
end

def contention(seconds) = Array.new(2) { Thread.new { work(seconds) } }.each(&:join)

def litter = Array.new(1000) { "x" * 30 }

# One thread collects while the other has let go of the GVL.
def garbage(seconds, extension)
  require extension
  Thread.new { Sorter.relay }
  kept = Array.new(100) { litter }
  puts "ready"
  stop = cpu_seconds + seconds
  while cpu_seconds < stop
    work(0.01)
    GC.start
  end
  kept
end

def in_fiber = spin(500)

def between_fibers = spin(500)

def fibers(seconds)
  fiber = Fiber.new { Fiber.yield(in_fiber) while true }
  numbers = Enumerator.new { |taker| taker << in_fiber while true }
  stop = cpu_seconds + seconds
  fiber.resume && between_fibers && numbers.next while cpu_seconds < stop
end

def in_ractor(seconds) = work(seconds)

def ractors(seconds)
  Warning[:experimental] = false
  ractors = Array.new(2) { Ractor.new(seconds) { in_ractor(_1) } }
  ractors.each { _1.respond_to?(:value) ? _1.value : _1.take }
end

def fail_deep(depth) = depth.zero? ? raise("failed") : [1].each { fail_deep(depth - 1) }

def raising(seconds)
  stop = cpu_seconds + seconds
  while cpu_seconds < stop
    200.times do
      fail_deep(3)
    rescue RuntimeError
      [1].each { break }
    end
  end
end

def address_of(object) = Kernel.instance_method(:to_s).bind_call(object)[/0x\h+/]

# Runs a method of a new class, which lies where an earlier one did if that can be had.
def make(number, addresses)
  candidates = Array.new(1000) { Class.new }
  made = candidates.find { addresses.include?(address_of(_1)) } || candidates.first
  addresses << address_of(made)
  Object.const_set("Made#{number}", made).class_eval("def run = work(0.02)")
  start = cpu_seconds
  made.new.run
  Object.send(:remove_const, "Made#{number}")
  cpu_seconds - start
end

def churn(count)
  addresses = []
  spent = (10...10 + count).to_h { |number| GC.start || ["Made#{number}#run", make(number, addresses)] }
  report({ seconds: spent, addresses: addresses.uniq.size })
end

class Counted
  @first = "Wrong"
  def run(seconds) = work(seconds)
end

# A class that had instance variables before it had a name, one that has none, and an object's own method.
def classes(seconds)
  late = Class.new { @title = "Wrong" }
  late.class_eval("def run(seconds) = Counted.new.run(seconds)")
  Object.const_set(:Late, late)
  anonymous = Class.new { def nameless(seconds) = Late.new.run(seconds) }.new
  def anonymous.own(seconds) = nameless(seconds)
  anonymous.own(seconds)
end

def work_in_child(seconds) = work(seconds)

def forks(seconds) = Thread.new { Process.wait(fork { work_in_child(seconds) }) }.join

def dial
  require "socket"
  server = TCPServer.new("127.0.0.1", 0)
  TCPSocket.new("127.0.0.1", server.addr[1]).close
end

$stdout.sync = true
send(ARGV[0], *ARGV.drop(1).map { Integer(_1, exception: false) || Float(_1, exception: false) || _1 })
