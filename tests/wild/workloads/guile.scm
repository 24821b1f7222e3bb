;; Continuations that copy the C stack, throws through C, the JIT, Boehm's collector with threads, a callback, a signal.
(use-modules (ice-9 control) (ice-9 rdelim) (ice-9 threads) (rnrs bytevectors) (system foreign))

(define (reenter)
  (let ((passes 0) (again #f))
    (sort (list 2 1) (lambda (a b) (call/cc (lambda (k) (set! again k))) (< a b)))
    (set! passes (+ passes 1))
    (if (< passes 50) (again #f) passes)))

(define (throws)
  (apply + (map (lambda (i) (catch 'out (lambda () (sort (list 2 1) (lambda (a b) (throw 'out i)))) (lambda (key n) n)))
                (iota 200))))

;; This is a loop because, with a deep `map` in these threads, Guile 3.0.8 sometimes crashes untraced too.
(define (garbage n)
  (do ((i 0 (+ i 1))
       (total 0 (+ total (string-length (number->string (expt 7 (+ n (modulo i 90))))))))
      ((= i 3000) (gc) total)))

(define qsort (pointer->procedure void (dynamic-func "qsort" (dynamic-link)) (list '* size_t size_t '*)))
(define (first-byte pointer) (bytevector-u8-ref (pointer->bytevector pointer 1) 0))
(define ascending (procedure->pointer int (lambda (a b) (- (first-byte a) (first-byte b))) '(* *)))

(define (foreign)
  (let ((bytes (string->utf8 "the quick brown fox")))
    (qsort (bytevector->pointer bytes) (bytevector-length bytes) 1 ascending)
    (utf8->string bytes)))

(define signalled #f)
(sigaction SIGUSR1 (lambda (number) (set! signalled number)))
(define (signal-self)
  (set! signalled #f)
  (kill (getpid) SIGUSR1)
  (let wait () (or signalled (begin (usleep 1000) (wait)))))

(while (not (eof-object? (read-line)))
  (write (list (reenter) (throws) (reset (+ 1 (shift k (k (k 40)))))
               (catch #t (lambda () (vector-ref (vector) 1)) (lambda (key . _) key))
               (map join-thread (map (lambda (n) (call-with-new-thread (lambda () (garbage n)))) '(1 2)))
               (foreign) (signal-self) (status:exit-val (system "exit 7"))))
  (display "\ndone\n")
  (force-output))
(exit 3)
