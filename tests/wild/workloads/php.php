<?php
// The JIT, fibers that switch inside C functions, exceptions, cycles, PCRE's JIT, a signal and a fork.
pcntl_async_signals(true);
pcntl_signal(SIGUSR1, function () { echo "signal\n"; });

function hot(): float {
    for ($i = 1, $sum = 0; $i < 20000; $i++) {
        $node = new stdClass;
        $node->self = $node;
        $sum += strlen("n$i") + sqrt($i) + ($i % 101 ? 0 : preg_match('/(\d)\1/', "$i"));
    }
    return $sum;
}

while (fgets(STDIN)) {
    $fiber = new Fiber(fn() => array_sum(array_map(fn($i) => Fiber::suspend($i), range(1, 500))));
    for ($value = $fiber->start(); !$fiber->isTerminated();)
        $value = $fiber->resume($value * 2);
    for ($i = $caught = 0; $i < 200; $i++) {
        try {
            $pair = [2, 1];
            usort($pair, fn($a, $b) => intdiv($a, 0));
        } catch (DivisionByZeroError $error) {
            $caught += count($error->getTrace());
        }
    }
    echo $fiber->getReturn(), " $caught ", hot(), " ", hash("sha256", json_encode(range(1, 300))), "\n";
    gc_collect_cycles();
    posix_kill(getmypid(), SIGUSR1);
    // A fatal error leaves the engine by longjmp.
    if (!pcntl_fork()) {
        error_reporting(0);
        ini_set("memory_limit", "16M");
        array_map(fn($size) => str_repeat("x", $size), [1 << 28]);
    }
    pcntl_wait($status);
    echo pcntl_wexitstatus($status), " JIT ", json_encode(opcache_get_status()["jit"]["on"]), "\ndone\n";
}
exit(3);
