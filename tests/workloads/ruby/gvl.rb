# Says "ready". After a line of input, an auditor computes while posters keep coming back from a short sleep, and
# an idler waits for work. Then it prints how many microseconds the posters were late.
POSTERS = 4
ROUNDS = 6
PAUSE_S = 0.005

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def start(name)
  Thread.new do
    Thread.current.name = name
    yield
  end
end

def audit(posters)
  nil while posters.any?(&:alive?)
end

def post(pipe)
  Array.new(ROUNDS) do
    began = now
    IO.select([pipe], nil, nil, PAUSE_S)
    now - began - PAUSE_S
  end.sum
end

$stdout.sync = true
puts "ready"
$stdin.gets
pipe = IO.pipe
start("idler") { Queue.new.pop }
posters = Array.new(POSTERS) { start("poster") { post(pipe[0]) } }
start("auditor") { audit(posters) }.join
puts %({"late_us": #{posters.sum(&:value) * 1e6}})
sleep
