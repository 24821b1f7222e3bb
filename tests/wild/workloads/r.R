# Conditions through C and Fortran, restarts, LAPACK, the byte compiler, collections, and forked workers.
input <- file("stdin", "r", raw = TRUE)
failure <- function(expression) tryCatch(expression, condition = function(condition) class(condition)[1])
escape <- function(i) withRestarts(uniroot(function(t) invokeRestart("out", i), 0:1), out = identity)

while (length(readLines(input, 1))) {
    set.seed(1)
    x <- matrix(rnorm(1600), 40)
    print(signif(c(svd(x)$d[1], coef(lm(x[, 1] ~ x[, 2]))[[2]], optim(c(1, 1), function(p) sum((p - 3)^2))$par), 8))
    print(c(failure(solve(x * 0)), failure(as.integer("x")), failure(integrate(function(t) stop("inside"), 0, 1))))
    print(sum(sapply(1:100, escape)))
    invisible(gc())
    print(unlist(parallel::mclapply(1:2, function(n) sum(nchar(paste(1:2000, n))), mc.cores = 2)))
    cat(system("exit 7"), "\ndone\n", sep = "")
    flush(stdout())
}
quit(status = 3)
