//! Keeps the table in `docs/limits.md` equal to `src/limits.rs`.

use std::{env, fs, path::Path};

const HEAD: &str = "| Limit | Value |\n|---|---:|\n";

#[test]
fn the_documented_limits_are_those_in_the_code() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/limits.md");
    let page = fs::read_to_string(&path).unwrap();
    let (before, rest) = page.split_once(HEAD).expect("the page has the table's head");
    let after = rest.lines().skip_while(|line| line.starts_with('|'));
    let after: String = after.map(|line| format!("{line}\n")).collect();
    let made = format!("{before}{HEAD}{}{after}", rows(include_str!("../src/limits.rs")));
    if env::var_os("BELFRY_RECORD").is_some() {
        fs::write(&path, made).unwrap();
    } else {
        assert!(made == page, "rewrite docs/limits.md: BELFRY_RECORD=1 cargo test -p belfry-proto");
    }
}

fn rows(source: &str) -> String {
    let mut rows = String::new();
    for paragraph in source.split("\n\n") {
        if let Some(heading) = paragraph.strip_prefix("// ").filter(|text| !text.contains('\n')) {
            rows += &format!("| **{heading}** | |\n");
        }
        let mut comment = Vec::new();
        for line in paragraph.lines() {
            comment.extend(line.strip_prefix("/// "));
            if let Some(constant) = line.strip_prefix("pub const ") {
                rows += &format!("| {} | {} |\n", comment.join(" "), value(constant));
                comment.clear();
            }
        }
    }
    rows
}

/// Shows `NAME: TYPE = PRODUCT;`, where the product may be inside a `Duration`'s constructor.
fn value(constant: &str) -> String {
    let (name, expression) = constant.trim_end_matches([')', ';']).split_once(" = ").unwrap();
    let (constructor, product) = expression.split_once('(').unwrap_or(("", expression));
    let factor = |factor: &str| match factor {
        "KIB" => 1 << 10,
        "MIB" => 1 << 20,
        _ => factor.replace('_', "").parse().expect("a limit is a product of numbers"),
    };
    let number: u64 = product.split(" * ").map(factor).product();
    let units: &[(u64, &str)] = match constructor {
        "Duration::from_millis" => &[(1, " ms")],
        "Duration::from_secs" => {
            &[(31_536_000, " years"), (86_400, " d"), (3600, " h"), (60, " min"), (1, " s")]
        }
        "" if name.contains("_BYTES:") => {
            &[(1 << 30, " GiB"), (1 << 20, " MiB"), (1 << 10, " KiB"), (1, " bytes")]
        }
        "" => &[(1, "")],
        other => panic!("cannot show a limit that is made by {other}"),
    };
    let (size, unit) = units.iter().find(|(size, _)| number.is_multiple_of(*size)).unwrap();
    with_commas(number / size) + unit
}

fn with_commas(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", with_commas(thousands), number % 1000),
    }
}
