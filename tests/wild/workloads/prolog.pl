% Backtracking, exceptions through C predicates, a stack limit, collections, engines, threads and a child process.
:- initialization(main, main).

queens(N, Queens) :- numlist(1, N, Rows), place(Rows, [], Queens).
place([], Queens, Queens).
place(Rows, Placed, Queens) :-
    select(Row, Rows, Rest), \+ (nth1(Distance, Placed, Other), abs(Row - Other) =:= Distance),
    place(Rest, [Row|Placed], Queens).

endless(N) :- M is N + 1, endless(M), N > 0.

failure(Goal, Name) :- catch(Goal, error(Error, _), functor(Error, Name, _)).

round :-
    thread_create((aggregate_all(count, queens(6, _), Count), thread_exit(Count)), Counter),
    thread_create((failure(endless(0), Name), thread_exit(Name)), Overflower, [stack_limit(500000)]),
    maplist(thread_join, [Counter, Overflower], Results),
    failure(with_output_to(string(_), with_mutex(lock, _ is 1 / 0)), Division),
    engine_create(Queens, queens(6, Queens), Engine), engine_next(Engine, First), engine_destroy(Engine),
    forall(between(1, 2000, I), (atom_concat(a, I, Atom), assertz(fact(Atom)))), retractall(fact(_)),
    garbage_collect, garbage_collect_atoms,
    Power is 7 ** 90, shell('exit 7', Status),
    format("~w~ndone~n", [[Results, Division, First, Power, Status]]), flush_output.

main :- prompt(_, ''), repeat, (peek_char(end_of_file) -> halt(3) ; skip(10), round, fail).
