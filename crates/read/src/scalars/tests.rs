use super::*;

fn kind(values: &[&str]) -> String {
    let mut scalars = Scalars::open();
    values.iter().for_each(|value| scalars.see(value, &ReadOptions::default()));
    scalars.kind().to_string()
}

#[test]
fn infers_only_what_every_value_proves() {
    let cases: [(&[&str], &str); 25] = [
        (&["31 Jan 2024", "Sept 1, 2024", "1-MAY-2024", "2024-02-01"], "date"),
        (&["31-Jan-24"], "text"),
        (&["1/31/2024 3:30 PM"], "timestamp"),
        (&["1/31/2024 13:30 PM"], "text"),
        (&["9:05:00", "3:30 pm"], "time"),
        (&["(1)", "2"], "text"),
        (&["(1.50)", "2"], "float64"),
        (&["T", "F"], "text"),
        (&["TRUE", "false"], "boolean"),
        (&["1", "NA"], "text"),
        (&["1,5", "2"], "float64"),
        (&["1,234"], "text"),
        (&["1.234"], "float64"),
        (&["01/02/2024"], "text"),
        (&["01/02/2024", "13/02/2024"], "date"),
        (&["13/02/2024", "02/13/2024"], "text"),
        (&["2024-02-30"], "text"),
        (&["2024-02-01", "2024-02-01 10:00"], "timestamp"),
        (&["2024-02-01T10:00:00.123456789Z"], "timestamp_ns(UTC)"),
        (&["2024-02-01T10:00:00+01:00", "2024-02-01T10:00:00"], "text"),
        (&["10:30:00"], "time"),
        (&["2024-02-01 10:00:00 UTC", "2024-02-01 10:00:00.5 -0800"], "timestamp(UTC)"),
        (&["192.168.100.200", "10.116.254.101"], "text"),
        (&["101,102", "205,310,412", "7"], "text"),
        (&["101,102", "5,310,412", "7"], "int64"),
    ];
    for (values, expected) in cases {
        assert_eq!(kind(values), expected, "{values:?}");
    }
}
