;; -*- lexical-binding: t -*-
;; Errors through C, a collector that scans the C stack, buffers, the byte compiler, threads and a child process.
(defun endless (depth) (1+ (endless (1+ depth))))

(defun edit (seed)
  (with-temp-buffer
    (dotimes (i 1000) (insert (format "line %d\n" (% (* i seed) 1009))))
    (sort-lines nil (point-min) (point-max))
    (goto-char (point-min))
    (while (re-search-forward "\\([0-9]\\)\\1" nil t) (replace-match "<\\1>"))
    (garbage-collect)
    (md5 (current-buffer))))

(while (ignore-errors (read-from-minibuffer ""))
  (let* (in-thread (thread (make-thread (lambda () (setq in-thread (edit 7))))))
    (thread-join thread)
    (message "%S" (list in-thread (edit 7919) (catch 'out (sort (list 2 1) (lambda (a _) (throw 'out a))))
                        (condition-case nil (endless 0) (error 'too-deep))
                        (funcall (byte-compile '(lambda (n) (mapcar (lambda (i) (expt n i)) '(1 30)))) 7)
                        (call-process "sh" nil nil nil "-c" "exit 7"))))
  (message "done"))
(kill-emacs 3)
