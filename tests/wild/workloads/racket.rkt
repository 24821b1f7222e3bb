#lang racket/base
;; Chez Scheme's collector and compiler, continuations, futures on other threads, and a callback that collects.
(require ffi/unsafe racket/future)

(define qsort (get-ffi-obj "qsort" #f (_fun _pointer _size _size (_fun _pointer _pointer -> _int) -> _void)))
(define namespace (make-base-namespace))

(define (foreign)
  (define numbers (malloc 40 _int 'raw))
  (for ([i 40]) (ptr-set! numbers _int i (modulo (* i 7919) 41)))
  (qsort numbers 40 4 (lambda (a b) (collect-garbage 'minor) (- (ptr-ref a _int) (ptr-ref b _int))))
  (begin0 (ptr-ref numbers _int 20) (free numbers)))

(define (reenter)
  (define passes 0)
  (define again (let/cc k k))
  (set! passes (add1 passes))
  (if (< passes 100) (again again) passes))

(define (garbage n)
  (for/sum ([i 50000]) (length (build-list (modulo (* i n) 20) values))))

(for ([line (in-lines)])
  (writeln (list (foreign) (reenter) (map touch (for/list ([n '(1 3)]) (future (lambda () (garbage n)))))
                 (with-handlers ([exn:fail? exn-message]) (sort '(2 1) (lambda (a b) (/ a 0))))
                 (eval '(let loop ([i 0] [sum 0.0]) (if (< i 999) (loop (add1 i) (+ sum (sin i))) sum)) namespace)
                 (let-values ([(child out in error) (subprocess #f #f 'stdout "/bin/sh" "-c" "exit 7")])
                   (subprocess-wait child)
                   (close-input-port out)
                   (close-output-port in)
                   (subprocess-status child))))
  (displayln "done")
  (flush-output))
(exit 3)
