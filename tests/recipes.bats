#!/usr/bin/env bats
# The commands in the docs, as they stand there.
# shellcheck disable=SC2016

load helpers

# recipe TITLE LANGUAGE: the block under the heading that starts so.
recipe() {
    awk -v title="## $1" -v fence="\`\`\`$2" '/^## / { is_it = index($0, title) == 1 } /^```$/ { inside = 0 }
        inside { print } is_it && $0 == fence { inside = 1 }' "$ROOT/docs/recipes.md"
}

# follow SCRIPT: with Debian's programs. What it leaves running is ended.
follow() {
    ln -s /usr/bin/redis-check-rdb redis-server
    PATH=$BUILD:$PWD:/usr/bin:/bin run -0 timeout 120 bash -ec 'trap "kill \$(jobs -p) 2>/dev/null || true" EXIT'$'\n'"$1" 3>&-
}

# tutorial STEP...: the commands of the tutorial's steps with those numbers. Each step prints to ./STEP.out.
tutorial() {
    local step
    for step; do
        echo "exec >'$PWD/$step.out' 2>&1"
        awk -v title="## $step. " '/^## / { is_it = index($0, title) == 1 }
            is_it && (goes_on || sub(/^\$ /, "")) { print; goes_on = /\\$/ }' "$ROOT/docs/tutorial.md"
    done
}

# follow_tutorial STEP...: in the test's directory, which stands in for the checkout.
follow_tutorial() {
    ln -s "$ROOT/examples" examples
    TMPDIR=$PWD follow "$(tutorial "$@")" || { tail -n 20 ./*.out && false; }
}

# A busy machine changes every time, and can add slow calls. So these tests check counts and values.
@test "the tutorial finds the bug, and then shows that it is gone" {
    follow_tutorial 1 2 3 4 5 7
    matches "$(<2.out)" '221064 calls, 0 records lost.* main\(\) \{.* handle_order\(\) \{.* parse_order'
    matches "$(<3.out)" $'\n +171063 [^\n]* find_parcel\n.*To see it.* handle_order'
    matches "$(<4.out)" 'saved trace-1.trail.*# snapshot: handle_order took .* handle_order\(\)'
    matches "$(<5.out)" $' 3 events.*line="3331 lamp -1[^\n]*\n[^\n]* count=65535.*uint16_t quantity;'
    matches "$(<7.out)" $' 0 +fprobes:pack.*\n +19994 [^\n]* -151069 [^\n]* find_parcel'
}

@test "the tutorial sees the bug in a running program" {
    needs_ptrace
    follow_tutorial 1 6
    matches "$(<6.out)" 'pack: .* count=65535'
}

@test "see what a crashed process did last" {
    needs /usr/bin/python3
    ulimit -c 0
    follow "$(recipe "See what" sh)"
    matches "$output" "ended with 139.*was last in:.*=> PyRun_SimpleStringFlags.*SIGSEGV"
}

@test "add an event, and filter it" {
    needs /usr/bin/sqlite3
    follow "$(recipe "Add an event" sh)"
    matches "$output" '1 event, .*query: .* sql="DELETE FROM t"$'
}

@test "find how long requests wait in a queue" {
    ln -s "$ROOT/examples" examples
    follow "$(recipe "Find how long" sh)"
    matches "$output" '200 events.* 200 [^>*]* queued \[span\]'
}

@test "list a database's slowest statements" {
    [[ -x $(pg_config --bindir 2>/dev/null)/pgbench ]] || skip "PostgreSQL is not installed"
    local user=(env)
    open_directory=$(mktemp -d)
    cp "$BUILD/ftrail" "$BUILD/libftrail.so.0" "$open_directory"
    ((EUID)) || { user=(as_nobody) && chown nobody "$open_directory" "$FTRAIL_DIR"; }
    cd "$open_directory"
    # The server goes with its recorder, which passes the signal on.
    PATH=$PWD:/usr/bin:/bin run -0 "${user[@]}" timeout 120 \
        bash -ec 'trap "kill -INT \$(jobs -p) 2>/dev/null || true" EXIT'$'\n'"$(recipe "List a" sh)" 3>&-
    equal "$(grep -c 'statement \[span\]' <<<"$output")" 10
    matches "$output" 'query="copy pgbench_accounts'
    # Each of pgbench's transactions has one such statement.
    equal "$(count 'statement [span]' -e statement -f 'query ~ "INSERT INTO pgbench_history*"')" 400
}

@test "watch a running service" {
    needs redis-cli
    needs_ptrace
    follow "$(recipe Watch sh)"
    matches "$output" "Coverage +Quality +Function.* setCommand\(\) \{"
    lacks . ftrail ls
}

@test "qualify a machine" {
    follow "$(recipe Qualify sh | sed 's/10m/300ms/')"
    matches "$output" "ok +shared memory.*hardware +[0-9]+"
}

# served START SET SAVE: the three commands of a recipe, for a program named shop.
served() {
    build busy
    printf '#!/bin/sh\nexec %q 1 1000000000000\n' "$PWD/busy" >shop
    chmod +x shop
    PATH=$PWD:$PATH in_background bash -c "exec $1"
    wait_until eval '[[ $(ftrail ls) == *"1 process"* ]]'
    eval "$2"
    wait_until eval "$3 2>/dev/null && (($(printf '$(%s)' 'count leaf shop.trail') > 0))"
}

@test "a systemd service's commands" {
    local start commands
    start=$(recipe "A systemd" ini | sed -n 's|/usr/bin/||g; s/^ExecStart=//p')
    mapfile -t commands < <(recipe "A systemd" console | sed 's/.* ftrail /ftrail /; s|/tmp/||; s/ *#.*//')
    served "$start" "${commands[@]}"
}

@test "a container's commands" {
    local commands
    mapfile -t commands < <(recipe "A container" console | sed 's|.*/opt/ftrail/bin/||')
    served "${commands[@]}"
}

@test "the page of control files is what the table gives" {
    "$ROOT/scripts/control_files.sh" "$BUILD" /dev/stdout | diff - "$ROOT/docs/control-files.md"
}

@test "every link in the docs leads to a file, and to a heading in it" {
    local page link file broken=
    local -A headings
    cd "$ROOT"
    for page in ./*.md ./docs/*.md; do
        headings[$page]=$(sed -n 's/^#\+ //p' "$page" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-' | xargs printf ' %s ')
    done
    for page in "${!headings[@]}"; do
        while read -r link; do
            file=${link%%#*}
            file=${page%/*}/${file:-${page##*/}}
            [[ -e $file && ($link != *'#'* || ${headings[${file/docs\/..\//}]-} == *" ${link#*#} "*) ]] || broken+=" $page:$link"
        done < <(sed '/^```/,/^```/d' "$page" | grep -oP '\]\(\K(?!https?:)[^) ]+')
    done
    equal "$broken" ""
}
