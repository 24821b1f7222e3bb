// For V8, SpiderMonkey and JavaScriptCore: optimised code that is thrown away, exceptions through built-in functions,
// a stack overflow, collections, and WebAssembly that traps.
const host = {
    node() {
        const fs = require("fs"), { spawnSync } = require("child_process"), zlib = require("zlib");
        return {
            read: () => fs.readSync(0, Buffer.alloc("go\n".length)), write: text => fs.writeSync(1, text + "\n"),
            collect: gc, exit: process.exit,
            own: () => [spawnSync("sh", ["-c", "exit 7"]).status, zlib.gzipSync("text ".repeat(999)).length],
        };
    },
    gjs() {
        const { Gio, GLib } = imports.gi, input = Gio.DataInputStream.new(Gio.UnixInputStream.new(0, false));
        return {
            read: () => input.read_line_utf8(null)[0], write: print,
            collect: imports.system.gc, exit: imports.system.exit,
            own: () => [GLib.spawn_command_line_sync("sh -c 'exit 7'")[3],
                        failure(() => GLib.file_get_contents("/missing"))],
        };
    },
    jsc: () => ({ read: readline, write: print, collect: gc, exit() { throw "the end"; }, own: () => [] }),
}[typeof process === "object" ? "node" : typeof imports === "object" ? "gjs" : "jsc"]();

function failure(action) {
    try {
        return action();
    } catch (error) {
        return error.name ?? error.code ?? error;
    }
}

// (func (export "f") (param i32) (result i32) (i32.load (local.get 0))), with one page of memory.
const load = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array([
    0, 97, 115, 109, 1, 0, 0, 0, 1, 6, 1, 96, 1, 127, 1, 127, 3, 2, 1, 0, 5, 3, 1, 0, 1, 7, 5, 1, 1, 102, 0, 0,
    10, 9, 1, 7, 0, 32, 0, 40, 2, 0, 11]))).exports.f;

const endless = depth => endless(depth + 1) + 1;

function hot() {
    const add = new Function("a", "b", "return a + b"), kept = new Map();
    let sum = 0;
    for (let i = 0; i < 30000; i++) {
        sum += i % 9999 ? add(i, Math.cbrt(i) | 0) : add("n", i).length;
        kept.set(i % 500, { text: `item ${i}`.replace(/(\d)\1/, "$1") });
    }
    host.collect();
    return [sum, JSON.stringify([...kept]).length];
}

while (host.read()) {
    let caught = 0;
    for (let i = 0; i < 200; i++)
        caught += failure(() => JSON.parse("[1]", () => [2, 1].sort(() => { throw i; })));
    host.write([hot(), caught, failure(() => endless(0)), 7n ** 60n].join(" "));
    host.write([load(8), failure(() => load(1 << 20)), host.own()].join(" "));
    host.write("done");
}
host.exit(3);
