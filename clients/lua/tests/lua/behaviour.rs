//! What compiled code is most likely to get wrong.

use crate::agreed;

#[track_caller]
fn gives(source: &str, expected: &str) {
    let (outcome, statistics) = agreed(source, &[0, 1, 16]);
    assert_eq!(outcome.unwrap_or_else(|error| format!("error: {error}")), expected);
    assert!(statistics.compiled > 0 && statistics.entries > 0, "{statistics:?}");
}

#[test]
fn a_failed_guard_is_learnt_from() {
    let source = "local sum = 0 for i = 1, 9000 do sum = sum + (i > 3000 and i % 2 == 0 and 0.5 or 1) end return sum";
    let (outcome, statistics) = agreed(source, &[16]);
    assert_eq!(outcome.unwrap(), "7500.0");
    assert!(
        (1..5).contains(&statistics.failed_guards) && statistics.entries < 10,
        "{statistics:?}"
    );
}

#[test]
fn compiled_functions_call_each_other_directly() {
    let source = "local function f(n) return n < 2 and n or f(n - 1) + f(n - 2) end return f(25)";
    let (outcome, statistics) = agreed(source, &[16]);
    assert_eq!(outcome.unwrap(), "75025");
    assert!(statistics.entries < 200, "{statistics:?}");
}

#[test]
fn an_error_names_its_line_and_variable() {
    let source = "local function f(t)\n return t.next.value\nend
        for i = 1, 200 do f(i < 200 and {next = {value = 1}} or {}) end";
    gives(source, "error: chunk:2: attempt to index a nil value (field 'next')");
}

#[test]
fn recursion_goes_as_deep_as_in_lua() {
    gives("local function f(n) return n == 0 and 0 or 1 + f(n - 1) end return f(150000)", "150000");
    let source = "local depth = 0 local function f() depth = depth + 1 return 1 + f() end
        return select(2, pcall(f)) .. ' ' .. tostring(depth > 300000)";
    gives(source, "chunk:1: stack overflow true");
    gives(
        "local function f(n) if n == 0 then return 'end' end return f(n - 1) end return f(3000000)",
        "end",
    );
}

#[test]
fn a_debugger_reads_and_writes_locals() {
    let source = "local function peek(i)
          if i == 150 then debug.setlocal(2, 2, select(2, debug.getlocal(2, 2)) + 0.5) end
        end
        local sum = 0
        for i = 1, 200 do sum = sum + i peek(i) end
        return sum";
    gives(source, "20100.5");
}

#[test]
fn a_hook_that_is_set_in_a_loop_sees_the_rest() {
    let source = "local lines = 0
        local function maybe(i) if i == 150 then debug.sethook(function() lines = lines + 1 end, 'l') end end
        for i = 1, 200 do
          maybe(i)
        end
        debug.sethook() return lines";
    gives(source, "152");
}

#[test]
fn a_yield_goes_through_calls_metamethods_and_closing() {
    let source = "local object = setmetatable({}, {
          __add = function(_, n) return coroutine.yield(n) end,
          __close = function() coroutine.yield(1) end })
        local function step(i) local held <close> = object return object + i end
        local next = coroutine.wrap(function() local sum = 0 for i = 1, 200 do sum = sum + step(i) end return -sum end)
        local total, item = 0, next()
        while item > 0 do total, item = total + item, next(2) end
        return total .. ' ' .. item";
    gives(source, "20300 -400");
}

#[test]
fn both_collectors_see_what_compiled_code_stores() {
    for mode in ["'generational', 1", "'incremental', 100, 400, 4"] {
        let source = "local old, last, sum = {}, nil, 0
            local function keep(item) last = item end
            for i = 1, 30000 do
              local item = {i}
              old[i % 500 + 1], old.newest = item, {item}
              keep({tostring(i)})
              local filler = {i, i, i}
              sum = sum + #last[1] + old.newest[1][1] + (old[(i + 1) % 500 + 1] or filler)[1]
            end
            return sum";
        assert!(agreed(&format!("collectgarbage({mode}) {source}"), &[0, 16]).0.is_ok());
    }
}

#[test]
fn a_replaced_library_function_is_called() {
    let source = "local sum = 0
        for i = 1, 300 do
          if i == 201 then math.floor = function() return 1000 end end
          sum = sum + math.floor(1.5)
        end
        return sum";
    gives(source, "100200");
}

#[test]
fn a_local_that_is_never_read_keeps_its_object() {
    let source = "local freed, early = {}, 0
        local function new(id) return setmetatable({}, {__gc = function() freed[id] = true end}) end
        local function f(id)
          local unread, other = new(id), tostring(id)
          if id < 0 then unread = 1 end
          if id % 10 == 0 then collectgarbage() end
          if freed[id] then early = early + 1 end
        end
        for id = 1, 300 do f(id) end
        return early";
    gives(source, "0");
}

#[test]
fn an_upvalue_can_be_joined_to_its_own_function_s_local() {
    let source = "local outer = 0
        local function f(n)
          local own = 0
          debug.upvaluejoin(debug.getinfo(1, 'f').func, 2, function() return own end, 1)
          for _ = 1, n do outer = outer + 1 own = own + 1 end
          return own
        end
        return f(500)";
    gives(source, "1000");
}

#[test]
fn a_small_stack_is_enough() {
    let source = "local function f(n) return n == 0 and 0 or 1 + f(n - 1) end return select(2, pcall(f, 50000))";
    for bytes in [128 << 10, 200 << 10, 400 << 10] {
        let thread =
            std::thread::Builder::new().stack_size(bytes).spawn(|| agreed(source, &[0, 16]).0);
        assert_eq!(thread.unwrap().join().unwrap().unwrap(), "50000");
    }
}

#[test]
fn functions_come_and_go() {
    let source = "local sum = 0
        for i = 1, 600 do
          sum = sum + load('local n = 0 for i = 1, 40 do n = n + ' .. i .. ' end return n')()
          if i % 20 == 0 then collectgarbage() end
        end
        return sum";
    gives(source, "7212000");
}
