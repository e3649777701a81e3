//! Chat templates. Each expected text is what Transformers renders.

use pteron_models::generate::Message;
use serde_json::json;

use crate::toys::*;

#[track_caller]
fn assert_render(cases: &[(&str, &str)]) {
    for (template, expected) in cases {
        let prompt = with_template(template).chat_prompt(&[Message::system("é"), Message::user("it's <")]);
        assert_eq!(prompt.unwrap(), *expected, "{template}");
    }
}

#[test]
fn values_print_as_in_python() {
    assert_render(&[
        (
            "{{ none }} {{ true }} {{ 4 / 2 }} {{ 1e20 }} {{ 1.5e-7 }} {{ tools }} {{ documents }}",
            "None True 2.0 1e+20 1.5e-07 None None",
        ),
        ("{{ messages }}", r#"[{'role': 'system', 'content': 'é'}, {'role': 'user', 'content': "it's <"}]"#),
        (
            "{{ (1,) }} {{ ([1], 'a') }} {{ {'b': none, 'a': [true]} }} {{ {'a': 1}.items() }}",
            "(1,) ([1], 'a') {'b': None, 'a': [True]} dict_items([('a', 1)])",
        ),
        (r"{{ ['\\ \t \x01 \xa0 \u200b \U0001F600'] }}", r"['\\ \t \x01 \xa0 \u200b 😀']"),
        ("{{ 1 ~ none ~ [1, 'a'] ~ missing }} {{ [none, 1.0] | join }}", "1None[1, 'a'] None1.0"),
    ]);
}

#[test]
fn tojson_is_pythons() {
    assert_render(&[
        (
            "{{ messages | tojson }}",
            r#"[{"role": "system", "content": "é"}, {"role": "user", "content": "it's <"}]"#,
        ),
        (
            "{{ {'b': [1.0, none], 'a': {}} | tojson(indent=2) }}",
            "{\n  \"b\": [\n    1.0,\n    null\n  ],\n  \"a\": {}\n}",
        ),
        (
            "{{ {'b': 'é😀', 'a': 1} | tojson(true, separators=(',', ':'), sort_keys=true) }}",
            r#"{"a":1,"b":"\u00e9\ud83d\ude00"}"#,
        ),
    ]);
}

#[test]
fn operators_are_pythons() {
    assert_render(&[
        (
            "{{ -7 // 2 }} {{ 7 % -2 }} {{ -7.5 % 2 }} {{ 2 ** -1 }} {{ 2 * 'ab' }} {{ [1] * 2 + [2] }} {{ 0 and 1 }}",
            "-4 -1 0.5 0.5 abab [1, 1, 2] 0",
        ),
        (
            "{{ '%s %d %.1f' % (none, 2, 2.26) }} {{ '{} {x:>3}'.format([1], x=2) }} {{ '%s' % 0.123456789 }}",
            "None 2 2.3 [1]   2 0.123456789",
        ),
        (
            "{{ ''[::-1] }}{{ [][::-1] }} {{ 'héllo'[::-2] }} {{ 'héllo'[1:-1] }} {{ [1, 2][-9:1] }}",
            "[] olh éll [1]",
        ),
        (
            r"{{ '<' | safe + '<' }} {{ '<' | safe ~ '<' }} {{ '\'' | e | e }} {{ 1 < 2 < 3 }} {{ 'a' not in missing }}",
            "<&lt; << &#39; True True",
        ),
    ]);
}

#[test]
fn tests_see_pythons_types() {
    assert_render(&[
        (
            "{{ none is iterable }} {{ 'a' is sequence }} {{ {} is sequence }} {{ true is number }}",
            "False True True True",
        ),
        (
            "{{ missing is iterable }} {{ namespace() is mapping }} {{ -3 is odd }} {{ not [] | select }}",
            "True False True False",
        ),
    ]);
}

#[test]
fn methods_are_pythons() {
    assert_render(&[
        (
            "{{ ' a  b c '.split(none, 1) }} {{ 'a,b,c'.rsplit(',', 1) }} {{ 'a=b=c'.rpartition('=') }}",
            "['a', 'b c '] ['a,b', 'c'] ('a=b', '=', 'c')",
        ),
        (
            "{{ 'éaéa'.find('a', 2) }} {{ 'aa'.count('') }} {{ 'ab'.startswith(('x', 'a')) }} {{ ''.isspace() }}",
            "3 3 True False",
        ),
        (
            r"{{ messages[1].content.title() }} {{ 'xax'.lstrip('x') }} {{ '-5'.zfill(4) }} {{ 'a\r\nb'.splitlines() }}",
            "It'S < ax -005 ['a', 'b']",
        ),
        (
            "{{ messages[0].get('x') }} {{ messages[0].keys() | list }} {{ [1, 2].index(2) }}",
            "None ['role', 'content'] 1",
        ),
    ]);
}

#[test]
fn filters_are_jinjas() {
    assert_render(&[
        (
            "{{ messages[1].content | title }} {{ none | trim }} {{ missing | length }} {{ '' | d(1, boolean=true) }}",
            "It's < None 0 1",
        ),
        (
            "{{ messages | join('|', attribute='role') }} {{ messages | map(attribute='x', default=1) | sum }}",
            "system|user 2",
        ),
        (
            "{{ messages | rejectattr('role', 'eq', 'user') | map(attribute='role') | map('upper') | first }}",
            "SYSTEM",
        ),
        (
            "{{ ['b', 'A', 'a'] | sort(true) }} {{ ['A', 'a'] | unique | list }} {{ {'b': 1, 'A': 2} | dictsort }}",
            "['b', 'A', 'a'] ['A'] [('A', 2), ('b', 1)]",
        ),
        (
            "{{ (messages | groupby('role'))[1].grouper }} {{ range(3) | batch(2, 0) | list }} {{ 'abc' | slice(2) | list }}",
            "user [[0, 1], [2, 0]] [['a', 'b'], ['c']]",
        ),
        (
            r"{{ 'a\n\nb' | indent(2) }} {{ 'one two three four' | truncate(12) }} {{ 'a b/' | urlencode }}",
            "a\n\n  b one two... a%20b/",
        ),
        (
            "{{ 'x' | int(7) }} {{ ' 1.9' | int }} {{ 2.5 | round }} {{ 2.675 | round(2) }} {{ 121 | replace(1, 3) }}",
            "7 1 2.0 2.67 323",
        ),
    ]);
}

#[test]
fn statements_are_jinjas() {
    assert_render(&[
        (
            "{% for m in messages %}\n  {%generation%}\n{{ messages[-loop.index].role }}\n  {%- endgeneration %}\n{% endfor %}",
            "usersystem",
        ),
        (
            "{% for i in range(9) if i %}{% if i == 2 %}{% continue %}{% elif i > 3 %}{% break %}{% endif %}{{ i }}{% endfor %}",
            "13",
        ),
        (
            "{% set ns = namespace(x=1) %}{% macro f(a, b=a) %}{% set ns.x = b %}{% endmacro %}{{ f(2) }}{{ ns.x }}",
            "2",
        ),
        (
            "{% set x = 'a' %}{% macro f() %}{% set x = x ~ caller(1) %}{{ x }}{% endmacro %}{% call(n) f() %}{{ n }}{% endcall %}",
            "a1",
        ),
        (
            r#"{% set a | trim %} x {% endset %}{% filter upper %}{{ a }}{% raw %}{{ "b" }}{% endraw %}{% endfilter %}"#,
            r#"X{{ "B" }}"#,
        ),
        (
            "{% set c = cycler(1, 2) %}{% set j = joiner('+') %}{% for i in 'abc' %}{{ j() }}{{ c.next() }}{% endfor %}",
            "1+2+1",
        ),
    ]);
}

#[test]
fn the_named_tokens_are_variables() {
    let config = json!({
        "chat_template": "{{ pad_token }}{{ image_token }}{{ audio_token }}{{ bos_token is defined }}",
        "pad_token": { "content": "<p>" }, "image_token": "<i>", "extra_special_tokens": { "audio_token": "<a>" },
        "bos_token": null,
    });
    let tokenizer = bytes_with(&[("tokenizer_config.json", config)]).unwrap();
    assert_eq!(tokenizer.chat_prompt(&[]).unwrap(), "<p><i><a>False");
}

#[test]
fn strftime_now_gives_the_local_date() {
    let today = || chrono::Local::now().format("%d %b %Y").to_string();
    let (before, prompt) =
        (today(), with_template("{{ strftime_now('%d %b %Y%z') }}").chat_prompt(&[]).unwrap());
    assert!(prompt == before || prompt == today(), "{prompt}");
}
