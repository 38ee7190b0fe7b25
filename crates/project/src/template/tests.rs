use super::*;

fn templates(name: &str) -> Templates {
    let vars = serde_json::json!({ "name": name, "names": ["a", "O'B"], "sizes": {"s": [1]} });
    Templates::new("/nowhere".into(), vars.as_object().unwrap().clone(), Style::Strict)
}

fn render(source: &str) -> Result<Rendered> {
    templates("O'Brien").render("a.sql", source)
}

fn assert_renders(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        assert_eq!(
            render(source).map(|rendered| rendered.text).map_err(|error| error.to_string()).as_deref(),
            Ok(*expected),
            "{source}"
        );
    }
}

fn refusal(source: &str) -> String {
    render(source).err().unwrap().to_string()
}

#[test]
fn whatever_is_printed_between_quotes_stays_text() {
    assert_renders(&[
        ("-- it's\n'{{ name }}', {{ name | literal }}", "-- it's\n'O''Brien', 'O''Brien'"),
        ("'{{ name | lower }}' '%{{ name ~ names[1] }}%'", "'o''brien' '%O''BrienO''B%'"),
        ("'a''{{ name }}' /* ' /* ' */ ' */ '{{ name }}'", "'a''O''Brien' /* ' /* ' */ ' */ 'O''Brien'"),
        ("{% for n in names %}'{{ n }}'{{ ',' if not loop.last }}{% endfor %}", "'a','O''B'"),
        ("{% if true %}'a{% else %}'b{% endif %}{{ name }}'", "'aO''Brien'"),
        ("{% if false %}-- {% endif %}'{{ name }}'", "'O''Brien'"),
        ("{% macro m(x) %}{{ x }}{% endmacro %}'{{ m(name) }}'", "'O''Brien'"),
        (
            "{% macro m(x) -%} '{{ x.upper() }}' {%- endmacro %}{{ m(name) }} '{{ name }}'",
            "'O''BRIEN' 'O''Brien'",
        ),
        ("{% macro m(x) %}it's {{ x }}{% endmacro %}'{{ m(name) }}'", "'it''s O''Brien'"),
        ("{% set s %}n = '{{ name }}'{% endset %}{{ s }} '{{ s }}'", "n = 'O''Brien' 'n = ''O''''Brien'''"),
        ("'{% filter upper %}{{ name }}{% endfilter %}'", "'O''BRIEN'"),
        ("{% macro m() %}'{{ caller() }}'{% endmacro %}{% call m() %}{{ name }}{% endcall %}", "'O''Brien'"),
        ("{% raw %}'{{{% endraw %} {#- ' -#} {{- name -}} '\n", "'{{O''Brien'"),
        (r#"E'{{ name ~ "\\" }}' "{{ 'a"b' }}" $$ {{ name }} $$"#, r#"E'O\'Brien\\' "a""b" $$ O'Brien $$"#),
        ("-- {{ 'a\\nb' }}\n/* {{ '*/' }} */", "-- a b\n/* * / */"),
    ]);
    assert!(refusal("$${{ '$$' }}$$").contains("would end the `$$`"));
}

#[test]
fn quoting_by_hand_is_not_done_twice() {
    assert_renders(&[
        (
            r#"'{{ name | replace("'", "''") | lower }}' '{{ name.replace("'", "''") }}'"#,
            "'o''brien' 'O''Brien'",
        ),
        (r#"'{{ name | replace("'", "''") ~ names[1] }}'"#, "'O''BrienO''B'"),
        (
            r#"'{{ "a''b" }}' '{{ name | literal }}' "{{ name | identifier }}""#,
            r#"'a''''b' 'O''Brien' "O'Brien""#,
        ),
        (r#"('{{ names | join("','") }}') ('{{ "', '".join(names) }}')"#, "('a','O''B') ('a', 'O''B')"),
        (r#"('{{ names | map("replace", "'", "''") | join("','") }}')"#, "('a','O''B')"),
        (r#"('{{ "a,b" | replace(",", "','") }}') "{{ names | join('", "') }}""#, r#"('a','b') "a", "O'B""#),
        (r#"'{{ names | join(", ") }}' {{ names | map("literal") | join(", ") }}"#, "'a, O''B' 'a', 'O''B'"),
        (r#"{{ "'" }}{{ names[0] }}{{ "'" }} '{{ name }}'"#, "'a' 'O''Brien'"),
    ]);
    for source in [
        r#"('{{ names | join("','") | upper }}')"#,
        r#"('{{ name ~ "','" ~ name }}')"#,
        "{% macro m() %}{% for n in names %}{{ n }}{% if not loop.last %}','{% endif %}{% endfor %}{% endmacro %}'{{ m() }}'",
    ] {
        assert!(refusal(source).contains("cannot tell whether `','`"), "{source}");
    }
}

#[test]
fn spark_escapes_with_backslashes() {
    let source = r#"'{{ name }}' "{{ name }}" {{ name | literal }} {{ "a`b" | identifier }} '{{ name | replace("'", "''") }}'"#;
    let rendered = templates(r"O'B\${x}").render_for_spark("a.sql", source).unwrap();
    assert_eq!(rendered.text, r#"'O\'B\\$\{x}' "O'B\\$\{x}" 'O\'B\\$\{x}' `a``b` 'O\'B\\$\{x}'"#);
}

#[test]
fn lists_and_dicts_change_in_place() {
    assert_renders(&[
        (
            "{% set l = [] %}{% for n in [2, 1] %}{% do l.append(n) %}{% endfor %}{% do l.extend([3]) %}{{ l }}",
            "[2, 1, 3]",
        ),
        (
            "{% set l = 'b,a'.split(',') %}{% do l.insert(-1, 'C') %}{% do l.sort() %}{{ l.pop() }}{{ l | join }}",
            "bCa",
        ),
        (
            "{% set a = [1] %}{% set b = a %}{% set c = a + [2] %}{% do a.append(3) %}{{ b }}{{ c }}",
            "[1, 3][1, 2]",
        ),
        ("{% set d = {'a': {'b': 1}} %}{% do d.a.update({'c': 2}, e=3) %}{{ d.a.values() | sum }}", "6"),
        (
            "{% set d = dict(a=1) %}{% do d.setdefault('l', []).append(d.pop('a')) %}{{ d.l[0] }}{{ d | length }}",
            "11",
        ),
        ("{% set n = namespace(l=[]) %}{% do n.l.append(1) %}{{ n.l == [1] and 1 in[1] and 'y' }}", "y"),
        ("{% do names.remove('a') %}{% do sizes.s.append(2) %}{{ names | length }}{{ sizes.s[-1] }}", "12"),
        ("{% for i in [1, 2] %}{% set l = [] %}{% do l.append(i) %}{{ l }}{% endfor %}", "[1][2]"),
        ("{% set t = 1, 2 %}{% do [].append(t) %}{{ t }}", "(1, 2)"),
        (
            "{{ 'stg_a.b.c'.removeprefix('stg_').rsplit('.', 1)[0] }} {{ '-7'.zfill(3) }} {{ 'a=b'.partition('=')[2] }}",
            "a.b -07 b",
        ),
    ]);
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let cases = [
        (format!("{{{{ {}1 }}}}", "1+".repeat(200_000)), "terms and operators"),
        (format!("{{{{ {}1", "not ".repeat(200_000)), "terms and operators"),
        (format!("{{{{ {} }}}}", "[".repeat(100)), "brackets"),
        (format!("{{% if a %}}{}{{% endif %}}", "{% elif a %}".repeat(1001)), "`elif`s"),
        ("{{ 'x' * 20000000 }}".into(), "16 MiB"),
        ("{{ ['x' * 1000000] * 1000 }}".into(), "does not finish"),
        ("{% set n = namespace() %}{% set n.x = n %}".into(), "hold itself"),
        ("{% set l = [] %}{% do l.append([l]) %}".into(), "hold itself"),
        (
            "{% set n = namespace(l=0) %}{% for i in range(99) %}{% set n.l = [n.l] %}{% endfor %}".into(),
            "levels deep",
        ),
    ];
    for (source, expected) in cases {
        assert!(refusal(&source).contains(expected), "{expected}");
    }
    assert_renders(&[(&format!("{{{{ [{}] | length }}}}", "1,".repeat(5000)), "5000")]);
}

#[test]
fn rendered_lines_lead_back_to_the_file() {
    let rendered = render("select\n{% for n in names %}\n  {{ n }},\n{% endfor %}\nfrom t").unwrap();
    let lines: Vec<_> =
        rendered.text.lines().zip(rendered.lines).filter(|(text, _)| !text.is_empty()).collect();
    assert_eq!(lines, [("select", 1), ("  a,", 3), ("  O'B,", 3), ("from t", 5)]);
    assert_eq!(rendered.facts.keys().collect::<Vec<_>>(), [&Fact::Var("names".into())]);
}

#[test]
fn an_undefined_variable_is_an_error_wherever_it_is_used() {
    for source in [
        "\n{{ nmae }}",
        "\n'{{ nmae }}'",
        "\n{% if nmae %}{% endif %}",
        "\n{{ nmae | literal }}",
        "\n{{ nmae | join(',') }}",
        "\n{{ nmae | replace('a', 'b') }}",
    ] {
        let error = render(source).err().unwrap();
        assert_eq!(error.to_string(), "a.sql:2: undefined variable `nmae`", "{source}");
        assert_eq!(error.hint.as_deref(), Some("did you mean `name`?"));
    }
}
