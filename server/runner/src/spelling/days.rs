//! Days, dates and times of day as people write them, turned into the API's one spelling.

use belfry_client::proto::weekday::Day;
use jiff::civil::{Date, Time};

const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const DASHES: [char; 2] = ['-', '–'];
const LEAP_YEAR: i16 = 2000;

/// Reads `mon`, `Tuesday`, `mon-fri`, `weekdays` or `weekends`.
pub fn weekdays(text: &str) -> Result<Vec<Day>, String> {
    let day = |name: &str| {
        named(&WEEKDAYS, name).ok_or_else(|| {
            let why = match name.trim().parse::<u8>() {
                Ok(_) => "; schedulers number the days differently",
                Err(_) => "",
            };
            format!("expected a day such as mon, Tuesday or mon-fri, got {text:?}{why}")
        })
    };
    let (first, last) = match (text.trim().to_lowercase().as_str(), ends(text)) {
        ("weekday" | "weekdays", _) => (1, 5),
        ("weekend" | "weekends", _) => (6, 7),
        (_, Some((first, last))) => (day(first)?, day(last)?),
        (_, None) => (day(text)?, day(text)?),
    };
    let numbers = (0..=(last + 7 - first) % 7).map(|step| (first + step - 1) % 7 + 1);
    Ok(numbers.filter_map(|number| Day::try_from(i32::from(number)).ok()).collect())
}

/// Reads a day of the month, or a range such as `1-7`.
pub fn month_days(text: &str) -> Result<Vec<u32>, String> {
    let (first, last) = ends(text).unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first @ 1..), Ok(last @ ..=31)) if first <= last => Ok((first..=last).collect()),
        _ => Err(format!("expected a day from 1 to 31, or a range such as 1-7, got {text:?}")),
    }
}

/// Reads `2027-12-25` or `2027/1/5`.
pub fn date(text: &str) -> Result<String, String> {
    let refuse = || format!("expected a year, month and day such as 2027-12-25, got {text:?}");
    let parts: Vec<_> = text.trim().split(['-', '/', '.']).collect();
    let [year, month, day] = parts[..] else { return Err(refuse()) };
    let (4, Ok(year), Ok(month), Ok(day)) = (year.len(), year.parse(), month.parse(), day.parse())
    else {
        return Err(refuse());
    };
    let date = Date::new(year, month, day).map_err(|_| format!("there is no date {text:?}"))?;
    Ok(date.to_string())
}

/// Reads a day of every year: `12-25`, `Dec 25` or `25 December`.
pub fn annual(text: &str) -> Result<String, String> {
    let refuse =
        || format!("expected a month and then a day, such as 12-25 or Dec 25, got {text:?}");
    let parts: Vec<_> = text.split(['-', ' ']).filter(|part| !part.is_empty()).collect();
    let [first, second] = parts[..] else { return Err(refuse()) };
    let (month, day) = match (named(&MONTHS, first), named(&MONTHS, second)) {
        (None, Some(month)) => (Some(month), first),
        (month, _) => (month.or(first.parse().ok()), second),
    };
    let (month, day) = month.zip(day.parse().ok()).ok_or_else(refuse)?;
    Date::new(LEAP_YEAR, month, day).map_err(|_| refuse())?;
    Ok(format!("{month:02}-{day:02}"))
}

/// Reads `9:00`, `17:30:15`, `9am` or `5:30 PM`.
pub fn time_of_day(text: &str) -> Result<String, String> {
    let tidy = text.to_uppercase().replace(char::is_whitespace, "");
    let formats = ["%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p", "%I:%M:%S%p"];
    // The parser would take "9:5" for five past.
    let in_pairs = tidy.trim_end_matches(['A', 'P', 'M']).split(':').skip(1).all(|p| p.len() == 2);
    match formats.iter().find_map(|format| Time::strptime(format, &tidy).ok()) {
        Some(time) if in_pairs => {
            Ok(time.strftime(if time.second() == 0 { "%H:%M" } else { "%T" }).to_string())
        }
        _ if tidy.starts_with("24:00") => Err(format!("a day ends at 23:59:59, not at {text:?}")),
        _ => Err(format!("expected a time of day such as 9:00, 17:30:15 or 5pm, got {text:?}")),
    }
}

/// Reads `22:00-6:00` or `9am to 5pm`.
pub fn hours(text: &str) -> Result<(String, String), String> {
    let expected = || format!("expected two times of day, such as 22:00-06:00, got {text:?}");
    let (from, to) = ends(text).ok_or_else(expected)?;
    Ok((time_of_day(from)?, time_of_day(to)?))
}

/// Sorts days and drops repeats, so that the order in which they were typed changes nothing.
pub fn in_order<T: Ord>(mut days: Vec<T>) -> Vec<T> {
    days.sort();
    days.dedup();
    days
}

fn ends(range: &str) -> Option<(&str, &str)> {
    range.split_once(DASHES).or_else(|| range.split_once(" to "))
}

/// The place, from 1, of the name that `text` is or shortens to three letters or more.
fn named(names: &[&str], text: &str) -> Option<i8> {
    let text = text.trim().to_lowercase();
    let found = (1..).zip(names).find(|(_, name)| text.len() >= 3 && name.starts_with(&text));
    found.map(|(place, _)| place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_the_same_days_agree() {
        for text in ["sat-sun", "Saturday – SUNDAY", "weekends", "Sat to Sun"] {
            assert_eq!(weekdays(text), Ok(vec![Day::Sat, Day::Sun]), "{text}");
        }
        assert_eq!(weekdays("sun-tues"), Ok(vec![Day::Sun, Day::Mon, Day::Tue]));
        assert_eq!(month_days("29-31"), Ok(vec![29, 30, 31]));
        for text in ["2027-01-05", "2027-1-5", "2027/01/05"] {
            assert_eq!(date(text).as_deref(), Ok("2027-01-05"), "{text}");
        }
        for text in ["02-29", "2-29", "--02-29", "Feb 29", "29 february", "29-Feb"] {
            assert_eq!(annual(text).as_deref(), Ok("02-29"), "{text}");
        }
    }

    #[test]
    fn spellings_of_one_time_of_day_agree() {
        for text in ["9:00", "09:00:00", "9am", "9:00 AM"] {
            assert_eq!(time_of_day(text).as_deref(), Ok("09:00"), "{text}");
        }
        assert_eq!(hours("12am to 12:30:05pm"), Ok(("00:00".into(), "12:30:05".into())));
    }

    #[test]
    fn what_could_be_read_two_ways_is_refused() {
        assert!(weekdays("1").unwrap_err().contains("number the days"));
        assert!(weekdays("t").is_err() && month_days("0").is_err() && month_days("7-1").is_err());
        for text in ["01/02/2027", "27-01-02", "2027-02-30", "12-25"] {
            assert!(date(text).is_err(), "{text}");
        }
        for text in ["25-12", "1/2", "02-30", "2027-12-25"] {
            assert!(annual(text).is_err(), "{text}");
        }
        for text in ["9", "900", "9:5", "24:00", "13pm", "9.00"] {
            assert!(time_of_day(text).is_err(), "{text}");
        }
    }
}
