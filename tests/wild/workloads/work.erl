%% Processes on several schedulers, errors from built-in functions, collections, ETS, native libraries and a port.
-module(work).
-export([start/0]).

start() ->
    case io:get_line("") of
        eof -> halt(3);
        _ -> io:format("~w~ndone~n", [{workers(), errors(), table(), port()}]), start()
    end.

workers() ->
    Monitors = [spawn_monitor(fun() -> exit({sum, garbage(N)}) end) || N <- lists:seq(1, 20)],
    lists:sum([receive {'DOWN', Monitor, _, _, {sum, Sum}} -> Sum end || {_, Monitor} <- Monitors]).

garbage(N) ->
    Map = maps:from_list([{I, integer_to_binary(I bsl (N * 9))} || I <- lists:seq(1, 300)]),
    erlang:garbage_collect(),
    erlang:phash2(binary_to_term(zlib:uncompress(zlib:compress(term_to_binary(Map))))).

errors() ->
    Failing = [fun(X) -> 1 / (X - X) end, fun atom_to_list/1, fun(X) -> element(X, {}) end],
    lists:usort([try F(I) catch error:Reason -> Reason end || I <- lists:seq(1, 100), F <- Failing]).

table() ->
    Table = ets:new(table, [ordered_set]),
    ets:insert(Table, [{I, integer_to_list(I)} || I <- lists:seq(1, 1000)]),
    Count = length([Text || {_, Text} <- ets:tab2list(Table), re:run(Text, "(.)\\1") /= nomatch]),
    ets:delete(Table),
    Count.

port() ->
    Port = open_port({spawn, "sh -c 'exit 7'"}, [exit_status]),
    receive {Port, {exit_status, Status}} -> Status end.
