;; Conditions that come from traps, restarts, the compiler, and collections that stop other threads by a signal.
(defun garbage (n)
  (let ((kept (make-array 100 :initial-element "")))
    (dotimes (i 3000) (setf (aref kept (mod i 100)) (format nil "~a" (expt 7 (+ n (mod i 60))))))
    #+sbcl (sb-ext:gc) #+ecl (ext:gc t)
    (reduce #'+ kept :key #'length)))

(defun in-threads (function)
  (mapcar #+sbcl #'sb-thread:join-thread #+ecl #'mp:process-join
          (mapcar (lambda (n) (let ((work (lambda () (funcall function n))))
                                #+sbcl (sb-thread:make-thread work) #+ecl (mp:process-run-function n work)))
                  '(1 2))))

(defun failure (function &rest arguments)
  (handler-case (apply function arguments) (error (condition) (type-of condition))))

(defun restarts ()
  (loop for i below 200
        sum (handler-bind ((error (lambda (condition) (use-value i condition))))
              (restart-case (sort (list 2 1) (lambda (a b) (error "~a and ~a" a b)))
                (use-value (value) value)))))

(loop while (read-line *standard-input* nil)
      do (format t "~a~%done~%"
                 (list (in-threads #'garbage) (restarts) (failure #'/ 1 0) (failure #'/ 1d0 0d0) (failure #'car 1)
                       (funcall (eval '(lambda (x) (loop for i below 500 sum (sin (* i x))))) 0.5d0)
                       (catch 'out (unwind-protect (mapc (lambda (x) (throw 'out x)) '(5)) (garbage 0)))
                       #+sbcl (sb-ext:process-exit-code (sb-ext:run-program "/bin/sh" '("-c" "exit 7")))
                       #+ecl (ext:system "exit 7")))
         (finish-output))
#+sbcl (sb-ext:exit :code 3) #+ecl (ext:quit 3)
