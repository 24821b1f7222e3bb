;; CHICKEN's C functions never return: the C stack is its nursery, and each collection ends with a longjmp.
(import (chicken condition) (chicken gc) (chicken io) (chicken process) (chicken sort))

(define (numbers n) (if (= n 0) '() (cons (modulo (* n 7919) 1009) (numbers (- n 1)))))

(define (reenter)
  (let* ((passes 0) (again (call/cc values)))
    (set! passes (+ passes 1))
    (if (< passes 100) (again again) passes)))

(do () ((eof-object? (read-line)) (exit 3))
  (print (list (list-ref (sort (numbers 2000) <) 1000) (reenter) (expt 7 90)
               (condition-case (sort '(2 1) (lambda (a b) (car a))) ((exn type) 'caught)) (system "exit 7")))
  (gc #t)
  (print "done")
  (flush-output))
