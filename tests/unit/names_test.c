/* Short names, and what the matcher takes for a function. */
#include "base/memory.h"
#include "base/text.h"
#include "elf/names/short_names.h"
#include "event/glob.h"
#include "event/glob_syntax.h"
#include "unit.h"

/* Each buffer has just the promised size, so that the sanitizers see a byte too many. */
static char *shortened(const char *name, size_t width)
{
    AUTO_FREE char *simple = allocate_zeroed(strlen(name), 1);
    size_t length = name_simplify(span_of(name), simple);
    AUTO_FREE char *text = allocate_zeroed(length, 1);
    return string_format("%.*s", (int)name_collapse((struct span){simple, length}, width, text), text);
}

#define STRING "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"

TEST(names_lose_only_what_a_programmer_leaves_out)
{
    static const char *const cases[][2] = {
        {STRING "::append", "std::string::append"},
        {"std::__1::basic_ostream<wchar_t, std::__1::char_traits<wchar_t> >::put", "std::wostream::put"},
        {"std::vector<" STRING ", std::allocator<" STRING " > >::at", "std::vector<std::string>::at"},
        {"std::vector<int, pool<int> >::at", "std::vector<int, pool<int>>::at"},
        {"std::set<int, std::less<void>, std::allocator<int> >::find",
         "std::set<int, std::less<void>>::find"},
        {"std::map<int, std::less<int>, std::less<int>, std::allocator<int> >::at",
         "std::map<int, std::less<int>>::at"},
        {"std::pair<int, std::allocator<int> >::swap", "std::pair<int, std::allocator<int>>::swap"},
        {"my::std::vector<int, std::allocator<int> >::at", "my::std::vector<int, std::allocator<int>>::at"},
        {"std::operator<< <" STRING " >", "std::operator<< <std::string>"},
        {"call<void (*)(" STRING ", int)>", "call<void (*)(std::string, int)>"},
        {"label[abi:cxx11]<int>", "label<int>"},
        {"<shop::Cart<T> as core::ops::Drop>::drop", "<shop::Cart<T> as core::ops::Drop>::drop"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *text = shortened(cases[i][0], SIZE_MAX);
        assert_string_equal(text, cases[i][1]);
    }
}

TEST(the_innermost_arguments_go_first)
{
    static const char name[] = "outer<middle<inner<argument> >, other>::operator()<parameter>";
    AUTO_FREE char *wide = shortened(name, 55);
    assert_string_equal(wide, "outer<middle<inner<...>>, other>::operator()<parameter>");
    AUTO_FREE char *narrow = shortened(name, 1);
    assert_string_equal(narrow, "outer<...>::operator()<...>");
}

TEST(any_text_answers_to_its_short_form)
{
    static const char *const pieces[] = {
        "<",        ">",     ", ",         "(",           ")",
        " ",        "name",  "::",         "std::vector", "std::basic_string",
        "operator", "char",  "[abi:tag]",  "::__1::",     "std::allocator<",
        "->",       "[abi:", "std::less<", "<char>",      "<long name>"};
    for (int round = 0; round < 100000; round++) {
        char text[512] = "f";
        for (uint32_t left = random_below(16); left; left--)
            text_append(text, sizeof text, "", pieces[random_below(COUNT_OF(pieces))]);
        text_append(text, sizeof text, "", "g");
        struct function_name name;
        function_name_init(&name, text, "module", 0);
        AUTO_FREE char *brief = shortened(text, random_below(40));
        if (!name_matches(&name, span_of(brief), MATCH_FUNCTION))
            fail_msg("'%s' does not answer to '%s'", text, brief);
    }
}

TEST(a_probe_takes_a_new_name_but_no_clone)
{
    static const struct {
        const char *symbol;
        const char *pattern;
        bool is_function;
        bool is_clone;
    } cases[] = {
        {"step.llvm.123", "step", true, true},
        {"step.lto_priv.0", "step", true, true},
        {"_ZL4stepi.__uniq.99.llvm.1", "step", true, true},
        {"_ZL4stepi.llvm.1", "_ZL4stepi", true, true},
        {"step.llvm.123", "step.llvm.12", false, false},
        {"step.isra.0", "step", false, true},
        {"step.part.0.llvm.7", "step.part.0", true, true},
        {"step.constprop.1.part.0", "step.part.0", false, true},
        {"step", "step.part.0", false, false},
        {"steps", "step", false, false},
        {"_ZN12_GLOBAL__N_14stepEv", "step", true, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct function_name name;
        function_name_init(&name, cases[i].symbol, "module", 0);
        if (name_matches(&name, span_of(cases[i].pattern), MATCH_FUNCTION) != cases[i].is_function ||
            name_matches(&name, span_of(cases[i].pattern), MATCH_CLONES) != cases[i].is_clone)
            fail_msg("'%s' against '%s'", cases[i].pattern, cases[i].symbol);
    }
}

TEST(the_last_glob_that_has_any_alias_decides)
{
    struct function_name name;
    function_name_init(&name, "first", "module", 0);
    name.aliases = "second\0third\0";
    assert_true(glob_list_selects("third\n", &name));
    assert_false(glob_list_selects("first\n!third\n", &name));
    assert_true(glob_list_selects("*\n!first\nsecond\n", &name));
    assert_false(glob_list_selects("third:mod:other\n", &name));
}

TEST(a_list_goes_by_module_only_if_no_line_looks_at_a_name)
{
    assert_true(glob_list_goes_by_module(""));
    assert_true(glob_list_goes_by_module("*\n:mod:libz*\n!*:mod:libzstd\n!:mod:libz3\n"));
    assert_false(glob_list_goes_by_module(":mod:libz\n!inflate\n"));
    assert_false(glob_list_goes_by_module("in*:mod:libz\n"));
    assert_false(glob_list_goes_by_module("*::mod::run\n"));
    assert_false(glob_list_goes_by_module("!\n"));
}

TEST(a_name_with_blanks_is_one_glob)
{
    static const char *const names[] = {"cart::total() const::{lambda()#1}::operator()",
                                        "cart::operator unsigned long", "operator new []",
                                        "std::operator>><char, long>", "<fn() -> u8 as Run>::run"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *text = string_format("%s integer", names[i]);
        const char *rest = text;
        AUTO_FREE char *glob = globs_next(&rest);
        assert_string_equal(glob, names[i]);
        assert_string_equal(rest, " integer");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_lose_only_what_a_programmer_leaves_out),
        cmocka_unit_test(the_innermost_arguments_go_first),
        cmocka_unit_test(any_text_answers_to_its_short_form),
        cmocka_unit_test(a_probe_takes_a_new_name_but_no_clone),
        cmocka_unit_test(the_last_glob_that_has_any_alias_decides),
        cmocka_unit_test(a_list_goes_by_module_only_if_no_line_looks_at_a_name),
        cmocka_unit_test(a_name_with_blanks_is_one_glob),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
