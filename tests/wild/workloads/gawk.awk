# Arrays, regular expressions, big numbers from GMP and MPFR, and a coprocess.
function factorial(n) { return n ? n * factorial(n - 1) : 1 }

{
    delete counts
    for (i = 0; i < 2000; i++)
        counts[gensub(/([0-9])[0-9]$/, "<\\1>", 1, "n" i * 7919 % 1009)]++
    count = asorti(counts, keys)
    for (i = 1; i <= count; i++)
        print keys[i], counts[keys[i]] |& "cksum"
    close("cksum", "to")
    "cksum" |& getline sum
    close("cksum")
    printf "%s %d %.12f %d\ndone\n", sum, factorial(60), atan2(1, 3), system("exit 7")
    fflush()
}

END { exit 3 }
