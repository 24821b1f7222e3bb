# Exceptions through C iterators, fibers, continuations, threads, a compacting collection, a signal and a fork.
$VERBOSE = nil
require "continuation"
require "json"
$stdout.sync = true
signals = Queue.new
trap("USR1") { signals << :usr1 }

def endless(depth) = [depth].each { endless(depth + 1) }

while $stdin.gets
  p((1..200).sum { |i| [2, 1].sort { raise ArgumentError, i.to_s } rescue $!.message.to_i })
  p catch(:out) { (1..).each { |i| "abc".gsub(/b/) { throw :out, i if i == 50 } } }
  p((JSON.parse('{"a": [1, ') rescue $!.class))
  begin
    endless(0)
  rescue SystemStackError => error
    p error.class
  end
  squares = Enumerator.new { |out| 500.times { |i| out << i * i } }
  p Array.new(500) { squares.next }.sum
  again, passes = nil, 0
  [1].each { callcc { |continuation| again = continuation } }
  again.call if (passes += 1) < 20
  p passes, Array.new(3) { |n| Thread.new { Array.new(3000) { |i| "#{n}-#{i}" }.sum(&:size) } }.map(&:value)
  GC.compact
  Process.kill("USR1", $$)
  p signals.pop, Process.wait2(fork { exit!((7**500).digits.sum % 100) })[1].exitstatus
  puts "done"
end
exit 3
