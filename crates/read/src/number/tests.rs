use super::*;

fn kind(values: &[&str]) -> String {
    let numbers =
        values.iter().try_fold(Numbers::default(), |all, text| Some(all.merge(Numbers::parse(text, b'.')?)));
    numbers.and_then(Numbers::kind).unwrap_or(Type::Text).to_string()
}

#[test]
fn takes_the_narrowest_type_that_is_exact() {
    assert_eq!(kind(&["0", "-9223372036854775808", "1,234,567"]), "int64");
    assert_eq!(kind(&["1", "19.90", ".5", "1e-05", "NaN", "0.30000000000000004"]), "float64");
    assert_eq!(kind(&["9007199254740993", "0.5"]), "decimal(38,1)");
    assert_eq!(kind(&["0.12345678901234567891"]), "decimal(38,20)");
    assert_eq!(kind(&["0.10000000000000001", "1.2345678901234567e-30"]), "float64");
    assert_eq!(kind(&["+1.5", "+2"]), "float64");
    assert_eq!(kind(&["+5", "-3"]), "int64");
}

#[test]
fn codes_are_text() {
    for text in
        ["007", "000", "+49", "2E13", "9223372036854775808", "1.", "1,23", "1.2.3", "NaN", "1.0e999", "-"]
    {
        assert_eq!(kind(&[text]), "text", "{text}");
    }
}

#[test]
fn amounts_may_be_dressed_in_one_way() {
    assert_eq!(kind(&["$1,200", "-$5", "($7)", "$-", "3", "−4", "1\u{a0}234", "1'234 $"]), "int64");
    assert_eq!(kind(&["5%", "-0.5 %"]), "float64");
    for values in [["$5", "€5"], ["5%", "5"], ["$5", "1e-5"], ["1", "--5"], ["1", "(05)"], ["1", "12 34"]] {
        assert_eq!(kind(&values), "text", "{values:?}");
    }
}

#[test]
fn any_printed_float_is_a_float() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let value = f64::from_bits(random.u64(..));
        let text = format!("{value:.16e}");
        assert_eq!(kind(&["1.5", &text]), "float64", "{text}");
        assert_eq!(kind(&[&format!("{:?}", 1.0 + random.f64() * 1e6)]), "float64");
    }
}
