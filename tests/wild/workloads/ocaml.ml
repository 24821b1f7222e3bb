(* Collections that scan stacks, exceptions raised from C, backtraces, finalisers, threads, a signal and a fork. *)
module Numbers = Map.Make (Int)

let rec deep n = if n = 0 then (Gc.compact (); []) else let text = string_of_int n in text :: deep (n - 1)

let garbage n =
  let map = List.fold_left (fun map i -> Numbers.add (i * n) (float i) map) Numbers.empty (List.init 5000 succ) in
  Digest.to_hex (Digest.string (Marshal.to_string (map, deep 500) []))

let errors () =
  List.init 200 (fun i ->
      try if i mod 2 = 0 then int_of_string "x" else (Unix.chdir "/missing"; 0)
      with Failure _ | Unix.Unix_error _ -> Printexc.raw_backtrace_length (Printexc.get_raw_backtrace ()))
  |> List.fold_left ( + ) 0

let signalled = ref false

let round () =
  let results = Array.make 2 "" and finalised = ref 0 in
  List.init 2 (Thread.create (fun n -> results.(n) <- garbage (n + 1))) |> List.iter Thread.join;
  for i = 1 to 100 do Gc.finalise (fun _ -> incr finalised) (ref i) done;
  Gc.full_major ();
  signalled := false;
  Unix.kill (Unix.getpid ()) Sys.sigusr1;
  while not !signalled do Thread.delay 0.001 done;
  if Unix.fork () = 0 then Unix._exit (List.length (deep 7));
  let status = match Unix.wait () with _, WEXITED status -> status | _ -> -1 in
  Printf.printf "%s %s %d %d %d\ndone\n%!" results.(0) results.(1) (errors ()) !finalised status

let () =
  Printexc.record_backtrace true;
  Sys.set_signal Sys.sigusr1 (Signal_handle (fun _ -> signalled := true));
  try while true do ignore (read_line ()); round () done with End_of_file -> exit 3
