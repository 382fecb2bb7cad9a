/** Programs that measure themselves: node scenes.cjs SCENE ARGUMENT... */
"use strict";

const cluster = require("cluster");
const fs = require("fs");
const net = require("net");
const path = require("path");
const vm = require("vm");
const { Worker, isMainThread } = require("worker_threads");

const SLICE_S = 0.05;

/** @param {string} line */
function say(line) {
    fs.writeSync(1, line + "\n");
}

/** @returns {number} The CPU time of the calling thread, which the scheduler brings up to date for cpuUsage. */
function cpuSeconds() {
    process.cpuUsage();
    return Number(fs.readFileSync("/proc/thread-self/schedstat", "latin1").split(" ")[0]) / 1e9;
}

/** @param {number} rounds */
function spin(rounds) {
    let value = 1;
    for (let round = 0; round < rounds; round++) value = (value * 31 + round) % 1000003;
    return value;
}

/** @param {number} seconds It spins at least once, since under an emulator reading the clock can take as long. */
function burn(seconds) {
    const start = cpuSeconds();
    let spent;
    do {
        spin(400000);
        spent = cpuSeconds() - start;
    } while (spent < seconds);
    return spent;
}

class Cart {
    sixty() {
        return burn(0.6 * SLICE_S);
    }
    thirty() {
        return burn(0.3 * SLICE_S);
    }
    ten() {
        return burn(0.1 * SLICE_S);
    }
}

/** @param {number} seconds Counted in turns, since under an emulator the first alone can take one. */
function shares(seconds) {
    const cart = new Cart(), spent = { sixty: 0, thirty: 0, ten: 0 };
    say("ready");
    for (let turn = 0; turn < seconds / SLICE_S; turn++) {
        spent.sixty += cart.sixty();
        spent.thirty += cart.thirty();
        spent.ten += cart.ten();
    }
    const total = spent.sixty + spent.thirty + spent.ten;
    say(JSON.stringify({ sixty: spent.sixty / total, thirty: spent.thirty / total, ten: spent.ten / total }));
}

/**
 * @param {number} depth
 * @param {number} seconds
 * @returns {number}
 */
function descend(depth, seconds) {
    return 1 + (depth > 1 ? descend(depth - 1, seconds) : burn(seconds));
}

/**
 * @param {number} depth
 * @param {number} seconds
 */
function recursion(depth, seconds) {
    for (let round = 0; round < 10; round++) descend(depth, seconds / 10);
}

/** @returns {{sortInC: Function, receiveInC: Function}} The addon whose path is in the environment. */
function loadAddon() {
    const addon = { exports: {} };
    process.dlopen(addon, process.env.ADDON);
    return addon.exports;
}

/** @param {number} seconds */
function callbacks(seconds) {
    const { sortInC } = loadAddon();
    function compare() {
        return spin(20000) % 3 - 1;
    }
    function weigh() {
        return spin(20000);
    }
    const start = cpuSeconds(), items = Array(200).fill(0);
    while (cpuSeconds() < start + seconds) {
        sortInC(compare);
        items.findLast(function isHeavy() { return weigh() < 0; });
    }
}

/** Each function's name and line, from the outermost to the caller of this one. */
function backtrace() {
    Error.stackTraceLimit = Infinity;
    Error.prepareStackTrace = (_, sites) => sites;
    return new Error().stack.slice(1).reverse().map((site) => [site.getFunctionName(), site.getLineNumber()]);
}

/** @param {string} wait */
function announce(wait) {
    say(JSON.stringify({ [wait]: backtrace().slice(0, -1) }));
}

const cell = new Int32Array(new SharedArrayBuffer(4));

/** @param {{tell: Function, unless: number}} plan It sleeps for ever if `unless` is 0. */
function nap(plan) {
    return Atomics.wait(cell, 0, plan.unless, plan.tell("sleep"));
}

/** @param {{tell: Function, unless: number}} plan */
function rest(plan) {
    return [nap(plan)];
}

/** The rehearsals take the same path, so that the highest tier that the flags allow is what sleeps. */
function sleeper() {
    const plans = [{ tell: () => {}, unless: 1 }, { tell: () => {}, unless: 1 }, { tell: announce, unless: 0 }];
    const order = Array.from({ length: 50000 }, (_, round) => round < 49999 ? round % 2 : 2);
    for (let round = 0; round < order.length; round++) {
        for (let turn = 0; turn < 2; turn++) {
            rest(plans[turn && order[round]]);
        }
    }
}

class Client {
    addon = loadAddon();
    receive() {
        return this.addon.receiveInC(announce("read"));
    }
}

/** After a line of input, one thread sleeps and another reads from a socket. */
function waits() {
    if (!isMainThread) {
        say("started");
        fs.readSync(0, Buffer.alloc(1));
        require("worker_threads").parentPort.postMessage("");
        sleeper();
    }
    const clients = [new Client()];
    new Worker(__filename, { argv: ["waits"] }).on("message", () => clients.forEach(function visit(client) {
        client.receive();
    }));
}

/**
 * Compiles functions, runs them and drops them, so that others get their addresses.
 * @param {number} count
 */
function churn(count) {
    const spent = {};
    for (let number = 0; number < count; number++) {
        const name = `made${String(number).padStart(3, "0")}`;
        const source = `${"\n".repeat(number)}(function ${name}(burn) { return 0 + burn(0.02); })`;
        spent[name] = vm.runInThisContext(source.padEnd(200), { filename: "made.js" })(burn);
        globalThis.gc();
    }
    say(JSON.stringify(spent));
}

/** @param {number} seconds */
function garbage(seconds) {
    const kept = [], start = cpuSeconds();
    for (let round = 0; cpuSeconds() < start + seconds; round++) {
        const allocate = () => Array.from({ length: 20000 }, function box(_, index) { return { index }; });
        kept[round % 40] = allocate();
    }
}

/** @param {number} seconds */
function workers(seconds) {
    if (isMainThread && cluster.isPrimary) {
        new Worker(__filename, { argv: ["workers", seconds] });
        cluster.fork();
    } else if (cluster.isPrimary) {
        (function inThread() { burn(seconds); })();
    } else {
        (function inProcess() { burn(seconds); })();
        process.exit();
    }
}

/** Names and sources of unusual shapes. Each function's line is its number in the list, times 1000. */
function shapes() {
    const before = (line, end) => `// ${"-".repeat(40)}${end}`.repeat(line - 1);
    const sources = [
        before(1000, "\r\n") + "(function größe(burn) { burn(0.1); })",
        before(2000, "\u2028") + "(function 合計𝒳(burn) { burn(0.1); })",
        before(3000, "\r") + "var shop = {cart: {}}; shop.cart.add = function (burn) { burn(0.1); }",
        before(4000, "\n") + "(burn) => { burn(0.1); }",
        before(5000, "\n") + "(burn) => { class Till { get sum() { return burn(0.1); } } return new Till().sum; }",
    ];
    for (const source of sources) vm.runInThisContext(source, { filename: path.join("/a b", "shapes.js") })(burn);
}

/** Optimized code is given up during a call from an inlined function. It needs --allow-natives-syntax. */
function deoptimized() {
    const source = `function early(task) { return 1 + task(); }
        function late(task) { return 2 + task(); }
        function both(first, second) { return early(first) + late(second); }
        for (const each of [early, late, both]) %PrepareFunctionForOptimization(each);
        for (const task of [() => 1, () => 2, () => 3]) both(task, task);
        %OptimizeFunctionOnNextCall(both);
        (burn) => both(function first() { %DeoptimizeFunction(both); return burn(0.1); }, () => 4)`;
    vm.runInThisContext(source)(burn);
}

/** @param {number} seconds */
function patterns(seconds) {
    const start = cpuSeconds(), text = "ab".repeat(1000);
    while (cpuSeconds() < start + seconds) /(a|b)*c\d/.test(text);
}

/** @param {number} seconds */
function assembly(seconds) {
    // One exported function, named count, which counts its argument down to 0.
    const bytes = Buffer.from("0061736d01000000" + "01050160017f00" + "03020100" + "070901" + "05636f756e740000" +
        "0a10010e00" + "0340" + "200041016b2200" + "0d000b0b" + "000f046e616d65" + "0108010005636f756e74", "hex");
    const { count } = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports, start = cpuSeconds();
    while (cpuSeconds() < start + seconds) count(1e7);
}

function dial() {
    const server = net.createServer((socket) => socket.end()).listen(0, "127.0.0.1", function connect() {
        net.connect(server.address().port, "127.0.0.1").on("close", () => server.close()).resume();
    });
}

const scenes = {
    shares, recursion, callbacks, waits, churn, garbage, workers, shapes, deoptimized, patterns, assembly, dial,
};
if (process.execArgv.includes("--perf-basic-prof")) say(`pid ${process.pid}`);
scenes[process.argv[2]](...process.argv.slice(3).map(Number));
