-- Errors across C frames, coroutines and finalizers; under LuaJIT also traces that call the runtime, and FFI callbacks.
local function errors()
    local caught = 0
    for i = 1, 300 do
        local ok, value = pcall(table.sort, { 3, 1, 2 }, function() error({ code = i }) end)
        caught = caught + (ok and 0 or value.code)
        caught = caught + #select(2, pcall(string.gsub, "abc", ".", function(c) error(c, 0) end))
    end
    local function endless() return 1 + string.gsub("x", ".", function() error("deep", 0) end) end
    return caught, select(2, xpcall(endless, function(text) return text .. "!" end)), (pcall(string.rep))
end

local function coroutines()
    local next_square = coroutine.wrap(function()
        for i = 1, 2000 do pcall(coroutine.yield, i * i) end
    end)
    local sum = 0
    for _ = 1, 2000 do sum = sum + next_square() end
    return sum, coroutine.resume(coroutine.create(function() error("inside", 0) end))
end

local function garbage()
    local kept, sum = setmetatable({}, { __mode = "v" }), 0
    for i = 1, 10000 do
        kept[i % 100 + 1] = { tostring(i) .. "x", math.sin(i) }
        sum = sum + #string.format("%5.2f", i / 7) + (i % 97 == 0 and math.floor(2.5 ^ (i % 5)) or 1)
    end
    collectgarbage()
    return sum
end

local foreign = function() end
if jit then
    local ffi = require("ffi")
    ffi.cdef("void qsort(void *, size_t, size_t, int (*)(const int *, const int *)); double cbrt(double);")
    local ascending = ffi.cast("int (*)(const int *, const int *)", function(a, b) return a[0] - b[0] end)
    local failing = ffi.cast("int (*)(const int *, const int *)", function() error("callback", 0) end)
    foreign = function()
        local numbers, sum = ffi.new("int[500]"), 0
        for i = 0, 499 do numbers[i], sum = i * 7919 % 503, sum + ffi.C.cbrt(i) end
        ffi.C.qsort(numbers, 500, 4, ascending)
        return numbers[250], sum, pcall(ffi.C.qsort, numbers, 500, 4, failing)
    end
end

for _ in io.lines() do
    print(errors())
    print(coroutines())
    print(garbage(), foreign())
    print(os.execute("exit 7"))
    print("done")
    io.stdout:flush()
end
os.exit(3, true)
