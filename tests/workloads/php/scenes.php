<?php
// PHP programs whose true profile is known. `scenes.php NAME ARGUMENT...` runs one, on any PHP from 7.4.
// Each prints what it has measured of itself as JSON, on its last line.

function spin($rounds)
{
    $total = 0;
    for ($number = 0; $number < $rounds; $number++) {
        $total = ($total + $number * $number) % 1000003;
    }
    return $total;
}

function cpu_seconds()
{
    $used = getrusage();
    return $used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec']
        + ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) / 1e6;
}

// A guest's stall passes for CPU time but has no samples, so no turn counts for more than 50 ms.
function until($seconds)
{
    for ($now = cpu_seconds(); $seconds > 0; $seconds -= min($now - $before, 0.05)) {
        yield;
        $before = $now;
        $now = cpu_seconds();
    }
}

function work($seconds)
{
    foreach (until($seconds) as $_) {
        spin(100000);
    }
}

function shares_of($spent)
{
    return array_map(fn ($part) => $part / array_sum($spent), $spent);
}

class Cart
{
    public function sixty()
    {
        spin(120000);
    }

    public function thirty()
    {
        spin(60000);
    }

    public static function ten()
    {
        spin(20000);
    }
}

// Emulated, the first use of the JIT can take as long as a whole scene.
function wake_jit()
{
    $total = 0;
    for ($number = 0; $number < 1000; $number++) {
        $total = ($total + $number * $number) % 1000003;
    }
    return $total;
}

function shares($seconds)
{
    wake_jit();
    [$cart, $spent] = [new Cart(), ['sixty' => 0, 'thirty' => 0, 'ten' => 0]];
    echo "ready\n";
    foreach (until($seconds) as $_) {
        foreach ($spent as $part => $before) {
            $start = cpu_seconds();
            $cart->$part();
            $spent[$part] = $before + cpu_seconds() - $start;
        }
    }
    return shares_of($spent);
}

function descend($depth, $seconds)
{
    $depth > 1 ? descend($depth - 1, $seconds) : work($seconds);
}

function recursion($depth, $seconds)
{
    descend((int) $depth, $seconds);
}

function compare($first, $second)
{
    return $first <=> $second;
}

function numbers()
{
    for ($number = 0; $number < 20000; $number++) {
        yield $number;
    }
}

function relay()
{
    yield from numbers();
}

// Each call is short, so many samples fall where the loop is being entered or left.
function callbacks($seconds)
{
    $items = range(1, 3000);
    $words = array_fill(0, 10, str_repeat('x', 100000));
    foreach (until($seconds) as $_) {
        shuffle($items);
        usort($items, 'compare');
        array_map('md5', $words);
        foreach (relay() as $_) {
        }
    }
}

function expressions($seconds)
{
    $text = str_repeat('alpha beta gamma ', 2000);
    foreach (until($seconds) as $_) {
        preg_match_all('/(\w+) (?:\w+ )?(\d+|omega)/', $text);
    }
}

// Its branches follow no pattern, and the types change, so a tracing JIT's code keeps exiting.
function wander($seconds)
{
    $values = [1, 2.5, '3', true, null];
    foreach (until($seconds) as $_) {
        for ($round = $total = 0; $round < 20000; $round++) {
            $total += $values[mt_rand(0, 4)] + $values[mt_rand(0, 4)];
        }
    }
}

// Prints PHP's own backtrace of its caller, outermost first, as `hearth report --lines` spells it. So a wait
// must be on the same line as this call.
function announce($wait, $value)
{
    $calls = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    $frames = [$wait];
    foreach ($calls as $depth => $call) {
        $caller = $calls[$depth + 1] ?? ['function' => 'require'];
        $name = $caller['function'];
        if (in_array($name, ['require', 'eval'])) {
            $name = '{main} ' . basename($call['file']);
        } elseif (strpos($name, '{closure') !== false) {
            // Each of these closures is on one line.
            $name = '{closure} ' . basename($call['file']) . ":{$call['line']}";
        } elseif (isset($caller['class'])) {
            $name = strtok($caller['class'], "\0") . "::$name";
        }
        array_unshift($frames, isset($call['line']) ? "$name:{$call['line']}" : $name);
    }
    echo json_encode($frames), "\n";
    return $value;
}

class Client
{
    public function receive()
    {
        $ends = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
        stream_set_timeout($ends[0], 1000);
        fread(announce('fread', $ends[0]), 1);
    }

    public static function __callStatic($name, $arguments)
    {
        doze();
    }

    public function __toString()
    {
        doze();
        return '';
    }
}

function doze()
{
    sleep(announce('sleep', 1000));
}

function innermost()
{
    yield 1;
    doze();
}

function middle($inner)
{
    yield from $inner;
}

function outermost($inner)
{
    yield from middle(middle($inner));
}

function suspended()
{
    Fiber::suspend();
    doze();
}

function in_fiber()
{
    $fiber = new Fiber('suspended');
    $fiber->start();
    $fiber->resume();
}

function block($how)
{
    if ($how == 'socket') {
        (new Client())->receive();
    } elseif ($how == 'closure') {
        array_map(fn () => doze(), [1]);
    } elseif ($how == 'magic') {
        Client::anything();
    } elseif ($how == 'conversion') {
        return \implode(',', [new Client(), 1]);
    } elseif ($how == 'generators') {
        iterator_to_array(outermost(innermost()));
    } elseif ($how == 'iterator') {
        iterator_to_array(outermost(new IteratorIterator(innermost())));
    } elseif ($how == 'include') {
        require __DIR__ . '/included.php';
    } elseif ($how == 'fibers') {
        (new Fiber('in_fiber'))->start();
    } else {
        doze();
    }
}

function waits($how)
{
    echo "started\n";
    fgets(STDIN);
    block($how);
}

function forks($seconds)
{
    pcntl_fork() == 0 ? work($seconds) : pcntl_wait($status);
}

class Guard
{
    public function __destruct()
    {
        array_map('spin', array_fill(0, 1000, 10));
    }
}

function guarded()
{
    $guard = new Guard();
}

function rally()
{
    while (!Fiber::suspend()) {
    }
}

function serve()
{
    Fiber::suspend();
    rally();
}

// Only resume() runs rally: start() stops short of it, and it returns before PHP would have to unwind it.
function switches($seconds)
{
    $fiber = new Fiber('serve');
    $fiber->start();
    foreach (until($seconds) as $_) {
        for ($round = 0; $round < 1000; $round++) {
            $fiber->resume();
        }
    }
    $fiber->resume(true);
}

// The callback's frame has gone when its variables are destroyed, but its loop is still there.
function destructors($seconds)
{
    foreach (until($seconds) as $_) {
        array_map('guarded', [1]);
    }
}

// Each closure is compiled, run and freed before the next. Their files' names have the same length, and PHP's
// hash of them is the same in pairs.
function churn($folder)
{
    $spent = [];
    foreach (range(10, 29) as $number) {
        foreach (['Ab', 'BA'] as $twin) {
            $path = "$folder/made$number$twin.php";
            file_put_contents($path, '<?php return function () { work(0.02); };');
            $made = require $path;
            $start = cpu_seconds();
            $made();
            $spent['{closure} ' . basename($path) . ':1'] = cpu_seconds() - $start;
            unset($made);
        }
    }
    return shares_of($spent);
}

function dial()
{
    $listener = stream_socket_server('tcp://127.0.0.1:0');
    stream_socket_client('tcp://' . stream_socket_get_name($listener, false));
}

echo json_encode($argv[1](...array_slice($argv, 2))), "\n";
