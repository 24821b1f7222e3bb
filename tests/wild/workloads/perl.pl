# die through XS and the regex engine, interpreter threads, destructors, a signal that dies, and a fork.
use strict;
use threads;
use Digest::SHA "sha1_hex";
use List::Util qw(first sum);
use POSIX "_exit";
use Storable "dclone";
$| = 1;

my $destroyed;
sub Counted::DESTROY { $destroyed++ }

sub garbage {
    my $copy = dclone({ map { ("key $_" => [ $_ * $_[0], "x" x ($_ % 50) ]) } 1 .. 1500 });
    return sha1_hex(map { @{ $copy->{$_} } } sort keys %$copy);
}

while (<STDIN>) {
    $destroyed = 0;
    my $caught = sum map {
        my $n = $_;
        eval { my $object = bless [], "Counted"; first { die [$n] } 1 };
        $@->[0]
    } 1 .. 200;
    eval { "abc" =~ /b(?{ die "in a pattern\n" })/ };
    print "$caught $destroyed $@";
    eval { local $SIG{USR1} = sub { die "signal\n" }; kill USR1 => $$; 1 while 1 };
    print $@, join(" ", map { $_->join } map { scalar threads->create(\&garbage, $_) } 1, 2), "\n";
    fork or _exit(length garbage(3));
    wait;
    print "$?\ndone\n";
}
exit 3;
